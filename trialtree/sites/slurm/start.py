"""The site of a command inside a SLURM job, which starts Ray on all the job's nodes.

Ray's head is in the command's process, and trains nothing. srun adds each node, without SSH.
"""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from trialtree.environment.machine import Machine
from trialtree.errors import InputError, TrialtreeError
from trialtree.execution.context import SweepContext
from trialtree.reuse import submitted
from trialtree.reuse.revision import Revision
from trialtree.sites.budget import Limits
from trialtree.sites.notice import LOST_NODE
from trialtree.sites.private_ray import OBJECT_STORE_BYTES, environment, private_ray
from trialtree.sites.probe import check_workers
from trialtree.sites.site import Site, Watch
from trialtree.sites.slurm import client
from trialtree.sites.slurm.allocation import Allocation, of_job
from trialtree.sites.slurm.requeue import JobWatch

JOIN_SECONDS = 600
"""How long the nodes may take to join. A shared file system can make Python slow to start."""
LEAVE_SECONDS = 15
NO_PRESTART = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
"""The settings that keep a node from starting a process for each of its CPUs in advance."""


class SlurmJob(Site):
    """The SLURM job that this process is part of."""

    gives_notice = True

    def hardware(self) -> Machine:
        """Return the job's share of its nodes."""
        return of_job(super().hardware())

    def revision(self, sweep: str, name: str | None) -> Revision:
        """Return the named revision, or else the files as they were when they were submitted.

        A comparison is refused after a further edit, which nobody has asked about.
        """
        found, sent = super().revision(sweep, name), submitted.current()
        if not sent or sent.sweep != sweep:
            return found
        base = sent.edit.partition(" ")[0]
        if name and base and super().revision(sweep, base).edit() != sent.edit:
            raise InputError(
                "the working tree has changed since this comparison was submitted. Submit it "
                "again, and leave the tracked files alone until it has ended."
            )
        return found if name else sent.revision()

    def ray(self, sweep_context: SweepContext, limits: Limits) -> AbstractContextManager[Path]:
        """Start Ray on all the job's nodes, or privately if this is its only one."""
        if isinstance(allocation := sweep_context.machine, Allocation):
            return slurm_ray(sweep_context, allocation, lambda: limits.notice.give(LOST_NODE))
        return super().ray(sweep_context, limits)

    def watch(self, home: Path, limits: Limits) -> Watch:
        """Give notice before SLURM ends the job, and then requeue it."""
        return JobWatch(home, limits)

    def is_shared(self, home: Path) -> bool:
        """Return true, because the next job may run on another node."""
        return True


@contextmanager
def slurm_ray(
    sweep_context: SweepContext, allocation: Allocation, on_loss: Callable[[], None]
) -> Iterator[Path]:
    """Start Ray on the job's nodes, check them, and yield a scratch folder on this machine.

    A thread calls `on_loss` if Ray ends on any node. Enter this context before importing `ray`.
    """
    group_spec = sweep_context.group_spec
    with private_ray(Machine(0, ()), group_spec, allocation.address) as scratch:
        import ray

        settings = environment(group_spec) | NO_PRESTART
        options = {entry.name: node_options(entry.node) for entry in allocation.node_types}
        orders = json.dumps([ray.get_runtime_context().gcs_address, settings, options])
        step = subprocess.Popen(
            client.on_every_node("trialtree.sites.slurm.node", orders),
            env=client.environment(),  # It holds Ray's token, which a command line would show.
            stdin=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the command, which then ends the step.
        )
        leaving = threading.Event()

        def watch() -> None:
            step.wait()
            if not leaving.is_set():
                on_loss()

        try:
            _wait_for(len(options), step)
            threading.Thread(target=watch, daemon=True).start()
            check_workers(sweep_context)
            yield scratch
        finally:
            leaving.set()
            assert step.stdin
            step.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                step.wait(LEAVE_SECONDS)
            step.terminate()


def node_options(node: Machine) -> list[str]:
    """Return the options that give Ray the job's part of a node. Ray itself would see it all."""
    return [
        f"--num-cpus={node.cpus}",
        f"--num-gpus={len(node.gpus)}",
        *([f"--memory={node.memory_bytes}"] if node.memory_bytes else []),
        f"--object-store-memory={OBJECT_STORE_BYTES}",
    ]


def _wait_for(count: int, step: subprocess.Popen[bytes]) -> None:
    """Wait until this many nodes have joined the head."""
    import ray

    deadline = time.monotonic() + JOIN_SECONDS
    while (joined := sum(node["Alive"] for node in ray.nodes()) - 1) < count:
        if step.poll() is not None or time.monotonic() > deadline:
            raise TrialtreeError(
                f"Ray has started on only {joined} of the job's {count} nodes. The sweep's log "
                "has their messages. The nodes must be able to reach this machine on any port."
            )
        time.sleep(0.5)
