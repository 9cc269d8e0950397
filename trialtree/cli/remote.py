"""What a command does when there is a cluster: run there, or here on the cluster's store."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from trialtree.cli.options import HOME, program, setup_of
from trialtree.core import redaction
from trialtree.core.console import size, tell
from trialtree.core.errors import InputError, TrialtreeError
from trialtree.core.redaction import without_password
from trialtree.environment import head_node
from trialtree.environment.job_spec import JobSpec
from trialtree.environment.ports import free_port
from trialtree.planning import sweep_file
from trialtree.remote import discovery, submission
from trialtree.remote.bundle import MOST_BYTES, JobBundle
from trialtree.remote.connection import Connection, Down, Unreachable
from trialtree.remote.discovery import Target
from trialtree.remote.log_protocol import JobLogReader

NEED_NODES = ("sweep", "plan", "doctor", "sheet")
"""What these do depends on the hardware. The other commands need only the store."""
AS_JOBS = (*NEED_NODES, "status", "report", "gc")
LENT = (
    "HF_TOKEN",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
)
LENT_FOR_S3 = (
    "AWS_ENDPOINT_URL",
    "AWS_DEFAULT_REGION",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_NOT_ARGUMENTS = ("home", "tracking_uri", "output")
MOST_NAMED = 5


@dataclass
class Dispatch:
    invocation: typer.Context
    values: dict[str, Any]
    """The command's own parameters."""
    home: Path
    down: bool
    detach: bool

    @property
    def name(self) -> str:
        return str(self.invocation.command.name)

    def runs_here(self, targets: list[Target]) -> bool:
        """If so, `values` may now name the cluster's store."""
        setup_of(self.home, None)
        if self.name not in AS_JOBS and self.values["store_uri"]:
            return True
        faults = []
        for target in targets:
            try:
                connection = Connection(target)
            except Unreachable as fault:
                faults.append((target, fault))
                if isinstance(fault, Down) and not (target.chosen or target.address):
                    discovery.remember(self.home, target, down=True, seen=target.seen)
                continue
            with connection:
                discovery.remember(self.home, target)
                return self._use(connection)
        self._do_without(*min(faults, key=lambda pair: isinstance(pair[1], Down)))
        return True

    def _use(self, connection: Connection) -> bool:
        target = connection.target
        place = "on this head" if target.launch and target.address else f"at {connection.host}"
        found = f"Using {target.name}{f' {place}' if target.launch else ''}"
        tell(
            f"{found}." if target.chosen else f"{found}, which `ray up` started (or give --local)."
        )
        if self.name in AS_JOBS:
            raise typer.Exit(self._run(connection, self._parcel(target)))
        port = target.launch and discovery.mlflow_port(target.launch)
        if self.name == "ui" and port and not self.values["tracking_uri"]:
            self._show_mlflow(connection, port)
            return False
        if status := self._run(connection, JobBundle(JobSpec(environment=_lent(target)))):
            raise typer.Exit(status)
        self._read_store_of(target)
        return True

    def _do_without(self, target: Target, fault: Unreachable) -> None:
        cause = f"{str(fault)[0].upper()}{str(fault)[1:]}"
        if self.name in NEED_NODES:
            if target.chosen:
                raise fault
            if not isinstance(fault, Down):
                raise InputError(f"{fault} Give --local to run on this machine.")
            tell(f"{cause} This runs on this machine.")
            return
        own = self.home / "store" / "sweeps"
        if not target.chosen and own.exists() and own.stat().st_mtime > target.seen:
            tell(f"{cause} Using this machine's store, where a sweep has run since.")
            return
        tell(cause)
        if not (self.values["store_uri"] or self._read_store_of(target)) and target.chosen:
            raise InputError(f"the store of {target.name} is not known here. Give --store.")

    def _read_store_of(self, target: Target) -> bool:
        known = discovery.recall(self.home).get(target.identity, {})
        if store := known.get("store") or head_node.default_bucket(target.launch):
            if known.get("endpoint"):
                os.environ.setdefault("AWS_ENDPOINT_URL", known["endpoint"])
            tell(f"Reading its store, {store}, from this machine.")
            self.values["store_uri"] = store
        return bool(store)

    def _show_mlflow(self, connection: Connection, there: int) -> None:
        if connection.host is None:
            print(f"MLflow is at http://127.0.0.1:{there} on this machine.")
            return
        with connection.tunnel(here := free_port(self.values["port"]), there) as ssh:
            print(
                f"The head's MLflow is at http://127.0.0.1:{here}. Ctrl-C ends this.", flush=True
            )
            ssh.wait()
        raise TrialtreeError(f"the connection to {connection.target.name} was lost.")

    def _run(self, connection: Connection, bundle: JobBundle) -> int:
        try:
            job, new = submission.submit(connection.client, bundle)
        except (OSError, RuntimeError) as error:
            raise TrialtreeError(f"{connection.target.name} refused the job: {error}") from None
        if not new:
            tell(f"This command is running already, as the job {job}. Ctrl-C stops it.")
        elif self.name == "sweep":
            ends = submission.GOES_ON if self.detach else "Ctrl-C stops it."
            tell(f"Submitted the job {job}, which goes on without this machine. {ends}")
        if self.detach:
            return 0

        def greeted(facts: dict[str, Any]) -> None:
            discovery.remember(self.home, connection.target, **facts)

        output = self.values.get("output") if bundle.order.output else None
        answer = JobLogReader(job, self.home, output and Path(os.path.abspath(output)), greeted)
        return submission.follow(connection.client, job, answer, self.down)

    def _parcel(self, target: Target) -> JobBundle:
        values = self.values.copy()
        order = JobSpec(down=self.down, program=program(), environment=_lent(target))
        bundle = JobBundle(order)
        if uri := values.get("tracking_uri"):
            order.environment["MLFLOW_TRACKING_URI"] = uri
        if output := values.get("output"):
            order.output = Path(os.path.abspath(output)).name
        if store := values["store_uri"]:
            redaction.refuse(store, "--store", "its value")
            order.store = values["store_uri"] = store if "://" in store else os.path.abspath(store)
        if name := values.get("name"):
            if Path(name).is_file():
                values["name"] = bundle.add(Path(name).resolve())
            if "data_dir" in values and (Path(name).is_file() or name in sweep_file.shipped()):
                settings = values["settings"] or []
                values["settings"] = settings + bundle.add_sweep(name, values["profile"], settings)
        if catalog := values.get("catalog"):
            bundle.add_module(catalog)
        if (folder := values.get("data_dir")) and folder.expanduser().is_dir():
            values["data_dir"] = bundle.add(folder)
        order.arguments = self._arguments(values)
        given = self.invocation.params | {"home": values["home"] != HOME and values["home"]}
        order.reach = "".join(
            f" --{key.replace('_', '-')} {shlex.quote(without_password(str(given[key])))}"
            for key in ("home", "cluster", "address", "tracking_uri")
            if given.get(key)
        )
        if names := [os.path.relpath(path) for path in bundle.named]:
            more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
            tell(f"Sending {', '.join(names[:MOST_NAMED])}{more} ({size(bundle.size)}).")
        for path in dict.fromkeys(order.left.values()):
            tell(
                f"Note: a job takes {MOST_BYTES // 10**6} MB, so {path} stays here. The cluster "
                "needs it at the same path, by a shared mount or its config's file_mounts."
            )
        return bundle

    def _arguments(self, values: dict[str, Any]) -> list[str]:
        """The command line again, with what the environment gave."""
        options, positional = [], []
        for parameter in self.invocation.command.params:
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
        return [self.name, *positional, *options]


def _lent(target: Target) -> dict[str, str]:
    """A head on AWS has a role, which outlasts whatever keys this machine holds."""
    has_role = target.launch and target.launch["provider"]["type"] == "aws"
    names = LENT if has_role and "AWS_ENDPOINT_URL" not in os.environ else LENT + LENT_FOR_S3
    return {name: os.environ[name] for name in names if name in os.environ}
