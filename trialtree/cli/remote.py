"""Running a command when there is a cluster: as a job there, or here on the cluster's store."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from trialtree.commands.closing import program
from trialtree.commands.options import HOME
from trialtree.commands.plans import setup_of
from trialtree.core import redaction, stand_ins
from trialtree.core.console import abridged, print_status, size
from trialtree.core.redaction import without_password
from trialtree.environment.ports import free_port
from trialtree.errors import InputError, TrialtreeError
from trialtree.sites.cluster import discovery, head_node, submission
from trialtree.sites.cluster.bundle import MAX_BYTES, JobBundle
from trialtree.sites.cluster.connection import Connection, Down, Unreachable
from trialtree.sites.cluster.discovery import Target
from trialtree.sites.cluster.job_spec import JobSpec
from trialtree.sites.cluster.log_protocol import JobLogReader
from trialtree.sites.site import FOLLOW_HINT
from trialtree.sweep_file import schema

HARDWARE_COMMANDS = ("sweep", "plan", "keep", "doctor", "sheet")
"""The commands whose result depends on the hardware. The others need only the store."""
JOB_COMMANDS = (*HARDWARE_COMMANDS, "status", "logs", "report", "gc")
"""The commands that run on the cluster as Ray jobs. The others run here, on its store."""
FORWARDED_VARIABLES = (
    "HF_TOKEN",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
)
"""The environment variables that a job receives from this machine."""
FORWARDED_S3_VARIABLES = (
    "AWS_ENDPOINT_URL",
    "AWS_DEFAULT_REGION",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_NOT_ARGUMENTS = ("home", "tracking_uri", "output")
"""The parameters that are left out of a job's command line."""
MAX_FILES_LISTED = 5


@dataclass
class Dispatch:
    """One invocation of a command, which is routed to a cluster or to this machine."""

    invocation: typer.Context
    values: dict[str, Any]
    """The values of the command's parameters, without the cluster options."""
    home: Path
    down: bool
    detach: bool

    @property
    def name(self) -> str:
        """The name of the command."""
        return str(self.invocation.command.name)

    def runs_here(self, targets: list[Target]) -> bool:
        """Try the clusters in order, and return whether the command must still run here.

        If it must, `values` may have been changed to name the cluster's store. If the command ran
        as a job, this raises `typer.Exit` with the job's exit status.
        """
        setup_of(self.home, None)
        if self.name not in JOB_COMMANDS and self.values["store"]:
            return True
        failures = []
        for target in targets:
            try:
                connection = Connection(target)
            except Unreachable as error:
                failures.append((target, error))
                if isinstance(error, Down) and not (target.chosen or target.address):
                    discovery.remember(self.home, target, down=True, seen=target.seen)
                continue
            with connection:
                discovery.remember(self.home, target)
                return self._use_cluster(connection)
        # A cluster that may still be running matters more than one that is known to be down.
        self._fall_back(*min(failures, key=lambda pair: isinstance(pair[1], Down)))
        return True

    def _use_cluster(self, connection: Connection) -> bool:
        """Use a cluster that answers, and return whether the command must still run here."""
        target = connection.target
        message = f"Using {target.name}"
        if target.launch:
            message += " on this head" if target.address else f" at {connection.host}"
        if target.chosen:
            print_status(f"{message}.")
        else:
            print_status(
                f"{message}, which `ray up` started. Give --local to use this machine instead."
            )
        if self.name in JOB_COMMANDS:
            raise typer.Exit(self._run_job(connection, self._build_bundle(target)))
        port = discovery.mlflow_port(target.launch) if target.launch else None
        if self.name == "ui" and port and not self.values["tracking_uri"]:
            self._show_mlflow(connection, port)
            return False
        # A job without arguments only reports where the cluster's store is.
        bundle = JobBundle(JobSpec(environment=_forwarded_environment(target)))
        if status := self._run_job(connection, bundle):
            raise typer.Exit(status)
        self._read_store_of(target)
        return True

    def _fall_back(self, target: Target, error: Unreachable) -> None:
        """Prepare to run without the unreachable cluster, or raise if that is not possible."""
        cause = f"{str(error)[0].upper()}{str(error)[1:]}"
        if self.name in HARDWARE_COMMANDS:
            if target.chosen:
                raise error
            if not isinstance(error, Down):
                raise InputError(f"{error} Give --local to run on this machine.")
            print_status(f"{cause} Running on this machine instead.")
            return
        local_sweeps = self.home / "store" / "sweeps"
        if (
            not target.chosen
            and local_sweeps.exists()
            and local_sweeps.stat().st_mtime > target.seen
        ):
            print_status(
                f"{cause} Using this machine's store, where a sweep has run since the cluster "
                "was last seen."
            )
            return
        print_status(cause)
        if not (self.values["store"] or self._read_store_of(target)) and target.chosen:
            raise InputError(f"the store of {target.name} is not known here. Give --store.")

    def _read_store_of(self, target: Target) -> bool:
        """Point the command at the cluster's store, and return whether that store is known."""
        known = discovery.recall(self.home).get(target.identity, {})
        if store := known.get("store") or head_node.default_bucket(target.launch):
            if known.get("endpoint"):
                os.environ.setdefault("AWS_ENDPOINT_URL", known["endpoint"])
            print_status(f"Reading its store, {store}, from this machine.")
            self.values["store"] = store
        return bool(store)

    def _show_mlflow(self, connection: Connection, head_port: int) -> None:
        """Print the address of the head node's MLflow, and tunnel to it if it is remote."""
        if connection.host is None:
            print(f"MLflow is at http://127.0.0.1:{head_port} on this machine.")
            return
        local_port = free_port(self.values["port"])
        with connection.tunnel(local_port, head_port) as ssh:
            print(
                f"The head node's MLflow is at http://127.0.0.1:{local_port}. Press Ctrl-C to "
                "disconnect.",
                flush=True,
            )
            ssh.wait()
        raise TrialtreeError(f"the connection to {connection.target.name} was lost.")

    def _run_job(self, connection: Connection, bundle: JobBundle) -> int:
        """Submit the job and return its exit status, or 0 at once with `--detach`."""
        try:
            job, is_new = submission.submit(connection.client, bundle)
        except (OSError, RuntimeError) as error:
            raise TrialtreeError(f"{connection.target.name} refused the job: {error}") from None
        if not is_new:
            print_status(f"This command is running already, as the job {job}. Ctrl-C stops it.")
        elif self.name == "sweep":
            hint = FOLLOW_HINT if self.detach else "Ctrl-C stops it."
            print_status(
                f"Submitted the job {job}, which keeps running if this machine disconnects. {hint}"
            )
        if self.detach:
            return 0

        def remember_facts(facts: dict[str, Any]) -> None:
            discovery.remember(self.home, connection.target, **facts)

        output = self.values.get("output") if bundle.spec.output else None
        destination = Path(os.path.abspath(output)) if output else None
        force = bool(self.values.get("force"))
        log_reader = JobLogReader(job, self.home, destination, remember_facts, force)
        return submission.follow(connection.client, job, log_reader, self.down)

    def _build_bundle(self, target: Target) -> JobBundle:
        """Return the job bundle: the command line, and the local files that it refers to."""
        values = self.values.copy()
        spec = JobSpec(
            down=self.down, program=program(), environment=_forwarded_environment(target)
        )
        bundle = JobBundle(spec)
        if uri := values.get("tracking_uri"):
            spec.environment["MLFLOW_TRACKING_URI"] = uri
        if output := values.get("output"):
            spec.output = Path(os.path.abspath(output)).name
        if store := values["store"]:
            redaction.refuse_credentials(store, "--store", "its value")
            spec.store = values["store"] = store if "://" in store else os.path.abspath(store)
        if name := values.get("name"):
            if Path(name).is_file():
                values["name"] = bundle.add(Path(name).resolve())
            if "data_dir" in values and (Path(name).is_file() or name in schema.shipped()):
                settings = values["settings"] or []
                values["settings"] = settings + bundle.add_sweep(name, values["profile"], settings)
        if catalog := values.get("catalog"):
            bundle.add_module(catalog)
        if (folder := values.get("data_dir")) and folder.expanduser().is_dir():
            values["data_dir"] = bundle.add(folder)
        arguments = command_line(self.invocation, values)
        spec.arguments = list(map(redaction.concealed_argument, arguments))
        spec.environment |= stand_ins.held()
        given = self.invocation.params | {
            "home": None if values["home"] == HOME else values["home"]
        }
        spec.options = "".join(
            f" --{key.replace('_', '-')} {shlex.quote(without_password(str(given[key])))}"
            for key in ("home", "cluster", "address")
            if given.get(key)
        )
        if names := [os.path.relpath(path) for path in bundle.named]:
            print_status(f"Sending {abridged(names, MAX_FILES_LISTED)} ({size(bundle.size)}).")
        for path in dict.fromkeys(bundle.origin.oversized_paths.values()):
            print_status(
                f"Note: {path} is not sent, because a job can carry at most "
                f"{MAX_BYTES // 10**6} MB. The cluster needs it at the same path, through a "
                "shared mount or the file_mounts of its config."
            )
        return bundle


def command_line(invocation: typer.Context, values: dict[str, Any]) -> list[str]:
    """Rebuild the command line, including the values that environment variables gave."""
    options, positional = [], []
    for parameter in invocation.command.params:
        key = str(parameter.name)
        value = values.get(key)
        if key in _NOT_ARGUMENTS or value is None or value == parameter.default:
            continue
        items = value if isinstance(value, list | tuple) else [value]
        texts = [str(getattr(item, "value", item)) for item in items]
        if parameter.param_type_name == "argument":
            positional += texts
        elif isinstance(value, bool):
            options += parameter.opts[:1] if value else parameter.secondary_opts[:1]
        else:
            options += [word for text in texts for word in (parameter.opts[0], text)]
    return [str(invocation.command.name), *positional, *options]


def _forwarded_environment(target: Target) -> dict[str, str]:
    """Return the credentials and settings in this environment that the job needs.

    A head node on AWS gets no AWS keys unless `AWS_ENDPOINT_URL` is set, because it has an IAM
    role, which outlasts the keys of this machine.
    """
    has_role = target.launch and target.launch["provider"]["type"] == "aws"
    names = list(FORWARDED_VARIABLES)
    if not has_role or "AWS_ENDPOINT_URL" in os.environ:
        names += FORWARDED_S3_VARIABLES
    return {name: os.environ[name] for name in names if name in os.environ}
