"""The site of a command in a small SLURM job, whose workers are jobs that come and go."""

import ipaddress
import json
import os
import shlex
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from trialtree.environment.machine import Machine
from trialtree.execution import signals
from trialtree.execution.context import SweepContext
from trialtree.execution.ray import internals
from trialtree.sites.budget import Limits
from trialtree.sites.private_ray import private_ray
from trialtree.sites.slurm import client
from trialtree.sites.slurm.slurm_file import SlurmFile
from trialtree.sites.slurm.start import NO_PRESTART, SlurmJob, node_options
from trialtree.sites.slurm.worker_jobs import WorkerJobs

UPDATE_SECONDS = 2.0
"""The interval of the autoscaler, which asks for at most one more job each time."""
_DIED = 2
"""Ray's `UNEXPECTED_TERMINATION`."""
_SETTINGS = {
    "RAY_enable_autoscaler_v2": "1",
    "RAY_AUTOSCALER_PENDING_NODE_IDLE_TIMEOUT_S": "60",  # It then cancels a spare waiting job.
    "RAY_AUTOSCALER_RECONCILE_ALLOCATE_STATUS_TIMEOUT_S": str(10**8),  # Jobs may wait for days.
    "RAY_NODE_TYPE_NAME": "head",
    client.NODE_VARIABLE: "head",
}


class Coordinator(SlurmJob):
    """A job that runs the command, Ray's head and its autoscaler, but no stage."""

    def __init__(self, file: Path) -> None:
        """`file` holds the `SlurmFile` with which the job was submitted."""
        self._file, self._config = file, SlurmFile.model_validate_json(file.read_bytes())
        os.environ.update(_SETTINGS)  # Ray reads them on import, which a trainable may cause.

    def hardware(self) -> Machine:
        """Return the hardware of all the worker jobs that there may be."""
        return self._config.hardware()

    @contextmanager
    def ray(self, sweep_context: SweepContext, limits: Limits) -> Iterator[Path]:
        """Start Ray's head, and keep as many worker jobs as its autoscaler wants."""
        name = f"{self._file.stem}.{client.job_id()}"
        script = self._file.with_name(name) / "worker.sh"
        script.parent.mkdir(exist_ok=True)
        jobs, held_before = WorkerJobs(self._config, name, script), limits.gpu_hours_held
        jobs.open()
        try:
            with private_ray(Machine(0, ()), sweep_context.group_spec, _address()) as scratch:
                import ray

                from trialtree.sites.slurm.provider import launch_config

                script.write_bytes(self._script(ray.get_runtime_context().gcs_address))
                launch, done = launch_config(self._config, scratch.name), threading.Event()
                internals.node_provider(launch).jobs = jobs
                autoscale = internals.autoscaler(launch, scratch)

                def run() -> None:
                    try:
                        while not done.wait(UPDATE_SECONDS):
                            autoscale()
                            jobs.update(
                                {n["NodeName"]: n["DeathReason"] == _DIED for n in ray.nodes()}
                            )
                            limits.gpu_hours_held = held_before + jobs.gpu_hours
                    except Exception as error:
                        limits.notice.error = error

                thread = threading.Thread(target=run, daemon=True)
                thread.start()
                try:
                    yield scratch
                finally:
                    done.set()
                    # If SLURM's SIGTERM has ended Ray too, the autoscaler hangs.
                    thread.join(UPDATE_SECONDS if signals.received.is_set() else None)
        finally:
            jobs.close()
            limits.gpu_hours_held = held_before + jobs.gpu_hours

    def _script(self, address: str) -> bytes:
        """Return the worker jobs' script. Ray's token reaches them through the environment."""
        settings = NO_PRESTART | {"RAY_NODE_TYPE_NAME": "worker"}
        settings["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"] = str(self._config.signal_delay_s / 2)
        orders = json.dumps([address, settings, node_options(self._config.node())])
        command = [sys.executable, "-P", "-m", "trialtree.sites.slurm.node", orders]
        return self._config.script(f"unset {client.FILE_VARIABLE}", f"exec {shlex.join(command)}")


def _address() -> str:
    """Return the address at which other nodes reach this one. Debian maps its name to loopback."""
    found = [socket.gethostbyname(socket.gethostname())]
    for addresses in psutil.net_if_addrs().values():
        found += [entry.address for entry in addresses if entry.family == socket.AF_INET]
    return min(found, key=lambda address: ipaddress.ip_address(address).is_loopback)
