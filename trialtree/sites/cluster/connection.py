"""Connects to a cluster's head node through SSH, which is its only open port."""

import json
import logging
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from trialtree.environment.ports import free_port
from trialtree.errors import InputError
from trialtree.execution.ray import internals
from trialtree.sites.cluster.discovery import Target, dashboard_port
from trialtree.sites.cluster.head_node import Launch, is_cloud

CONNECT_SECONDS = 15
_READY = "trialtree's tunnel is open"


class Unreachable(InputError):
    """The cluster may be running, but doesn't answer."""


class Down(Unreachable):
    """The cluster is known not to be running."""


class Connection(ExitStack):
    """A Ray Jobs client for a cluster, through an SSH tunnel if it needs one.

    Creating it raises `Unreachable` or `Down` if the cluster doesn't answer.
    """

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target, self.host = target, None
        launch = target.launch
        if launch and launch.get("auth_mode"):
            os.environ["RAY_AUTH_MODE"] = launch["auth_mode"]
        elif _has_token():
            os.environ.setdefault("RAY_AUTH_MODE", "token")
        for other_cluster in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(other_cluster, None)
        address = target.address
        try:
            if launch and not address:
                self.host = _head_address(target, launch)
                port = free_port()
                self.enter_context(self.tunnel(port, dashboard_port(launch)))
                address = f"http://127.0.0.1:{port}"
            self.client = self._client(str(address))
        except BaseException:
            self.close()
            raise

    @contextmanager
    def tunnel(self, local_port: int, remote_port: int) -> Iterator["subprocess.Popen[str]"]:
        """Forward a local port to a port on the head, and yield the ssh process.

        The tunnel ends with this process, even if it is killed, because ssh's standard input then
        closes.
        """
        assert self.target.launch and self.host
        command = _ssh_command(
            self.target.launch, self.host, f"127.0.0.1:{local_port}:127.0.0.1:{remote_port}"
        )
        with tempfile.TemporaryFile("w+") as errors:
            try:
                ssh = subprocess.Popen(
                    [*command, f'echo "{_READY}"; cat >/dev/null'],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    text=True,
                    # The tunnel must survive Ctrl-C, to carry the request that stops the job.
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise InputError(
                    f"can't reach {self.target.name}: ssh is not installed."
                ) from None
            with ssh:
                try:
                    if not any(_READY in line for line in ssh.stdout or ()):
                        errors.seek(0)
                        cause = errors.read().strip().rpartition("\n")[2].rstrip(".")
                        raise Unreachable(f"{self.target.name} does not answer ({cause}).")
                    yield ssh
                finally:
                    ssh.terminate()

    def _client(self, address: str) -> Any:
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        for module in ("dashboard_sdk", "job.sdk"):
            logging.getLogger(f"ray.dashboard.modules.{module}").setLevel(logging.ERROR)
        target, parts = self.target, urlsplit(address)
        try:
            port = parts.port or (443 if parts.scheme == "https" else 80)
            socket.create_connection((parts.hostname, port), CONNECT_SECONDS).close()
            return JobSubmissionClient(address)
        except AuthenticationError:
            raise Unreachable(
                f"{target.name} requires a token, but ~/.ray/auth_token (or RAY_AUTH_TOKEN) is "
                "missing or holds a different one. Copy that file from the head."
            ) from None
        except (OSError, RuntimeError, ValueError, KeyError):
            # A cloud head without Ray is being set up or is broken. It still costs money, so it
            # doesn't count as down.
            error_type = Unreachable if self.host and is_cloud(target.launch) else Down
            where = self.host or address
            raise error_type(
                f"{target.name} is not running: Ray does not answer at {where}."
            ) from None


def _has_token() -> bool:
    named = os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
    return bool(named) or (Path.home() / ".ray" / "auth_token").exists()


def _head_address(target: Target, launch: Launch) -> str:
    """Return the address of the cluster's head, from its config or from its cloud provider."""
    settings = launch["provider"]
    if target.down:
        raise Down(f"{target.name} was down when last checked (use --cluster to check again).")
    if settings["type"] == "local" and "head_ip" in settings:
        state = internals.lab_state_file(launch["cluster_name"])
        nodes = json.loads(state.read_text()) if state.exists() and not target.chosen else {}
        if nodes.get(settings["head_ip"], {}).get("teardown_complete"):
            raise Down(f"{target.name} is not running.")
        return str(settings.get("external_head_ip") or settings["head_ip"])
    from ray.autoscaler.sdk import bootstrap_config
    from ray.autoscaler.tags import NODE_KIND_HEAD, TAG_RAY_NODE_KIND

    try:
        with redirect_stdout(sys.stderr):
            provider = internals.node_provider(launch)
            heads = provider.non_terminated_nodes({TAG_RAY_NODE_KIND: NODE_KIND_HEAD})
            if heads and "ssh_private_key" not in launch["auth"]:
                launch["auth"] = bootstrap_config(launch)["auth"]  # The same as `ray attach` does.
    except Exception as error:
        # Show only the error code if there is one, because the message may quote an access key.
        cause = (getattr(error, "response", None) or {}).get("Error", {}).get("Code") or error
        raise Unreachable(f"can't look up {target.name} on {settings['type']}: {cause}.") from None
    if not heads:
        raise Down(f"{target.name} is not running.")
    internal = settings.get("use_internal_ips") and not settings.get("use_external_head_ip")
    return str(provider.internal_ip(heads[0]) if internal else provider.external_ip(heads[0]))


def _ssh_command(launch: Launch, host: str, forward: str) -> list[str]:
    auth = launch["auth"]
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": CONNECT_SECONDS,
        "ControlPath": "none",
        "ExitOnForwardFailure": "yes",
        "ServerAliveInterval": 15,
        "StrictHostKeyChecking": "accept-new",
        # Clouds reuse addresses, so a remembered host key would soon be wrong.
        "UserKnownHostsFile": os.devnull if is_cloud(launch) else None,
        "ProxyCommand": auth.get("ssh_proxy_command"),
        "User": auth.get("ssh_user"),
    }
    command = ["ssh", "-T", "-L", forward]
    if key := auth.get("ssh_private_key"):
        command += ["-i", os.path.expanduser(key), "-oIdentitiesOnly=yes"]
    return [*command, *(f"-o{k}={v}" for k, v in options.items() if v), "--", host]
