"""The site of a Ray cluster, as a command outside it sees it."""

import os
from pathlib import Path
from typing import Any

from trialtree.core.console import print_status
from trialtree.environment import home_folder
from trialtree.environment.ports import free_port
from trialtree.errors import InputError, TrialtreeError
from trialtree.sites.cluster import discovery, head_node, packing, submission
from trialtree.sites.cluster.bundle import JobBundle
from trialtree.sites.cluster.connection import Connection, Down, Unreachable
from trialtree.sites.cluster.discovery import Target
from trialtree.sites.cluster.job_spec import JobSpec
from trialtree.sites.cluster.log_protocol import JobLogReader
from trialtree.sites.order import HARDWARE_COMMANDS, Ended, Order
from trialtree.sites.site import FOLLOW_HINT, Here, Site

JOB_COMMANDS = (*HARDWARE_COMMANDS, "status", "logs", "report", "gc")
"""The commands that run on the cluster as Ray jobs. The others run here, on its store."""


class RayCluster(Site):
    """The first of some clusters that answers. If none does, this machine stands in."""

    def __init__(self, targets: list[Target]) -> None:
        self._targets = targets

    def submit(self, order: Order) -> Ended | Here:
        """Run the request as a job on the head, or leave it to run here on the cluster's store."""
        home_folder.check(order.home)
        if order.command not in JOB_COMMANDS and order.request["store"]:
            return Here()
        failures = []
        for target in self._targets:
            try:
                connection = Connection(target)
            except Unreachable as error:
                failures.append((target, error))
                if isinstance(error, Down) and not (target.chosen or target.address):
                    discovery.remember(order.home, target, down=True, seen=target.seen)
                continue
            with connection:
                discovery.remember(order.home, target)
                return _use(connection, order)
        # A cluster that may still be running matters more than one that is known to be down.
        store = _fall_back(order, *min(failures, key=lambda pair: isinstance(pair[1], Down)))
        return Here(store) if store and not (order.down or order.detach) else super().submit(order)


def _use(connection: Connection, order: Order) -> Ended | Here:
    target, request = connection.target, order.request
    message = f"Using {target.name}"
    if target.launch:
        message += " on this head" if target.address else f" at {connection.host}"
    if not target.chosen:
        message += ", which `ray up` started. Give --local to use this machine instead"
    print_status(f"{message}.")
    if order.command in JOB_COMMANDS:
        order, code = Site().pinned(order)
        return _run_job(connection, packing.pack(order, target, code), order)
    port = discovery.mlflow_port(target.launch) if target.launch else None
    if order.command == "ui" and port and not request["tracking_uri"]:
        _show_mlflow(connection, port, request["port"])
        return Ended()
    # A job without a request only reports where the cluster's store is.
    bundle = JobBundle(JobSpec(environment=packing.forwarded_environment(target)))
    if (ended := _run_job(connection, bundle, order)).status:
        return ended
    return Here(_store_of(target, order.home))


def _fall_back(order: Order, target: Target, error: Unreachable) -> str | None:
    """Return the store to use without the unreachable cluster, or raise if it is needed."""
    cause, local_sweeps = f"{str(error)[0].upper()}{str(error)[1:]}", order.home / "store/sweeps"
    store: str | None = order.request["store"]
    if order.command in HARDWARE_COMMANDS:
        if target.chosen:
            raise error
        if not isinstance(error, Down):
            raise InputError(f"{error} Give --local to run on this machine.")
        print_status(f"{cause} Running on this machine instead.")
    elif (
        not target.chosen and local_sweeps.exists() and local_sweeps.stat().st_mtime > target.seen
    ):
        print_status(
            f"{cause} Using this machine's store, where a sweep has run since the cluster was "
            "last seen."
        )
    else:
        print_status(cause)
        if not (store := store or _store_of(target, order.home)) and target.chosen:
            raise InputError(f"the store of {target.name} is not known here. Give --store.")
    return store


def _store_of(target: Target, home: Path) -> str | None:
    """Return the cluster's store if it is known, and prepare this process to read it."""
    known = discovery.recall(home).get(target.identity, {})
    store: str | None = known.get("store") or head_node.default_bucket(target.launch)
    if store:
        if known.get("endpoint"):
            os.environ.setdefault("AWS_ENDPOINT_URL", known["endpoint"])
        print_status(f"Reading its store, {store}, from this machine.")
    return store


def _show_mlflow(connection: Connection, head_port: int, port: int) -> None:
    """Print the address of the head node's MLflow, and tunnel to it if it is remote."""
    if connection.host is None:
        print(f"MLflow is at http://127.0.0.1:{head_port} on this machine.")
        return
    with connection.tunnel(free_port(port), head_port) as ssh:
        print(
            f"The head node's MLflow is at http://127.0.0.1:{port}. Press Ctrl-C to disconnect.",
            flush=True,
        )
        ssh.wait()
    raise TrialtreeError(f"the connection to {connection.target.name} was lost.")


def _run_job(connection: Connection, bundle: JobBundle, order: Order) -> Ended:
    """Submit the job, and follow it until it ends unless the order is to detach."""
    try:
        job, is_new = submission.submit(connection.client, bundle)
    except (OSError, RuntimeError) as error:
        raise TrialtreeError(f"{connection.target.name} refused the job: {error}") from None
    if not is_new:
        print_status(f"This command is running already, as the job {job}. Ctrl-C stops it.")
    elif order.command == "sweep":
        hint = FOLLOW_HINT if order.detach else "Ctrl-C stops it."
        print_status(
            f"Submitted the job {job}, which keeps running if this machine disconnects. {hint}"
        )
    if order.detach:
        return Ended()

    def remember(facts: dict[str, Any]) -> None:
        discovery.remember(order.home, connection.target, **facts)

    output = order.request.get("output")
    destination = Path(os.path.abspath(output)) if output and bundle.spec.request else None
    reader = JobLogReader(job, order.home, destination, remember, bool(order.request.get("force")))
    status = submission.follow(connection.client, job, reader, order.down)
    return Ended(status, reader.answer)
