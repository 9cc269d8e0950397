"""Finds clusters from the files that `ray up` leaves behind, without using the network."""

import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from trialtree.environment import home_folder
from trialtree.errors import InputError
from trialtree.sites.cluster import head_node
from trialtree.sites.cluster.head_node import Launch

CLUSTERS_FILE = "clusters.json"
_REMEMBERED_KEYS = ("cluster_name", "provider", "auth", "auth_mode", "head_start_ray_commands")
_SERVICES = r"trialtree\.remote\.services (\d+)"


@dataclass(frozen=True)
class Target:
    """A cluster that a command could run on."""

    launch: Launch | None = None
    """The cluster's `ray up` config, if it is known."""
    address: str | None = None
    """The URL of Ray's dashboard, if it can be reached without a tunnel."""
    chosen: bool = False
    """Whether the user named this cluster with `--cluster` or `--address`."""
    seen: float = 0.0
    """The time at which the cluster was last started or used."""
    down: bool = False
    """Whether the cluster was down when last checked, with no sign of a `ray up` since."""

    @property
    def name(self) -> str:
        """The name of the cluster in messages, such as "the cluster trialtree-lab"."""
        return f"the cluster {self.launch['cluster_name'] if self.launch else self.address}"

    @property
    def identity(self) -> str:
        """The key under which a home remembers the cluster."""
        if self.launch is None:
            return str(self.address)
        provider = self.launch["provider"]
        place = provider.get("region") or provider.get("head_ip")
        return f"{provider['type']} {place} {self.launch['cluster_name']}"


def targets(home: Path, file: Path | None, address: str | None) -> list[Target]:
    """Return the clusters to try, the most likely first.

    If `address` or `file` is given, return only that cluster.
    """
    if address:
        if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", address):
            raise InputError(
                "--address must be the URL of Ray's dashboard, such as http://127.0.0.1:8265."
            )
        return [Target(address=address.rstrip("/"), chosen=True)]
    if file:
        return [Target(_read(file), chosen=True)]
    found = {target.identity: target for target in _remembered(home)}
    for target in sorted(_cached(), key=lambda target: target.seen):
        seen = max(target.seen, found.get(target.identity, target).seen)
        found[target.identity] = replace(target, seen=seen)
    return [*_this_head(), *sorted(found.values(), key=lambda target: -target.seen)]


def recall(home: Path) -> dict[str, dict[str, Any]]:
    """Return what is known about each cluster that this home has used, by identity."""
    with suppress(OSError, ValueError):
        return dict(json.loads((home / CLUSTERS_FILE).read_text()))
    return {}


def remember(home: Path, target: Target, **facts: Any) -> None:
    """Save the cluster's config and `facts` in the home.

    Ray keeps its own copy of the config in a temporary folder, which a reboot may empty.
    """
    known = recall(home)
    launch = None if target.address else target.launch
    kept = {key: launch[key] for key in _REMEMBERED_KEYS if key in launch} if launch else None
    facts = {"launch": kept, "seen": time.time(), "down": False} | facts
    known[target.identity] = known.get(target.identity, {}) | facts
    home_folder.writable(home)
    with tempfile.NamedTemporaryFile("w", dir=home, delete=False) as draft:
        json.dump(known, draft, indent=2)
    os.replace(draft.name, home / CLUSTERS_FILE)


def dashboard_port(launch: Launch) -> int:
    """Return the port of Ray's dashboard on the head."""
    return _port(launch, r"--dashboard-port[= ](\d+)") or 8265


def mlflow_port(launch: Launch) -> int | None:
    """Return the port of MLflow on the head, or None if this is not a trialtree cluster."""
    return _port(launch, _SERVICES)


def _port(launch: Launch, pattern: str) -> int | None:
    found = re.search(pattern, " ".join(launch.get("head_start_ray_commands", ())))
    return int(found[1]) if found else None


def _read(file: Path) -> Launch:
    try:
        launch = yaml.safe_load(file.expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"can't read --cluster {file}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"--cluster {file} is not valid YAML: {error}") from error
    provider = launch.get("provider") if isinstance(launch, dict) else None
    if not (isinstance(provider, dict) and "type" in provider):
        raise InputError(f"--cluster {file} is not a `ray up` config: it lacks provider.type.")
    return {"cluster_name": "default", "auth": {}} | launch


def _this_head() -> Iterator[Target]:
    """Yield the cluster whose head is this machine, if there is one."""
    with suppress(OSError, yaml.YAMLError):
        if (launch := head_node.config()) and mlflow_port(launch):
            address = f"http://127.0.0.1:{dashboard_port(launch)}"
            yield Target(launch, address, seen=head_node.config_file().stat().st_mtime)


def _cached() -> Iterator[Target]:
    """Yield the clusters whose configs `ray up` has cached in the temporary folder."""
    for path in Path(tempfile.gettempdir()).glob("ray-config-*"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            # Trust only this user's files: anyone can write to this folder, and a config names
            # the host that receives the job.
            if (stat := path.lstat()).st_uid == os.getuid():
                launch = json.loads(path.read_text())["config"]
                if mlflow_port(launch):
                    yield Target(launch, seen=stat.st_mtime)


def _remembered(home: Path) -> Iterator[Target]:
    for known in recall(home).values():
        if known.get("launch"):
            yield Target(known["launch"], seen=known["seen"], down=known["down"])
