"""Starts a private Ray instance that uses loopback only and stops when the command ends."""

import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.environment import torch_build
from trialtree.environment.machine import Machine, WorkerGroupSpec
from trialtree.errors import TrialtreeError
from trialtree.execution import signals
from trialtree.execution.ray import internals
from trialtree.execution.ray.reaper import reaped

START_ATTEMPTS = 3
OBJECT_STORE_BYTES = 200_000_000
"""The size of Ray's object store on a node. Only blob names pass through it."""
_TOKEN = secrets.token_hex(32)
"""The auth token. All starts share it, because Ray's client keeps the first one that it sees."""
_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this binds Ray to loopback.
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


@contextmanager
def private_ray(
    machine: Machine, group_spec: WorkerGroupSpec, address: str | None = None
) -> Iterator[Path]:
    """Start Ray, and yield a scratch folder that exists until Ray stops.

    Enter this context before importing `ray`. Given an IP `address` of this machine, Ray listens
    there instead of on loopback, so that the nodes of a SLURM job can join.
    """
    if group_spec.gpus and machine.gpus:
        torch_build.check_in_child()
    # Unix socket paths must be short, so this can't be under the home folder or a long TMPDIR.
    with (
        tempfile.TemporaryDirectory(prefix="tt-", dir="/tmp", ignore_cleanup_errors=True) as name,
        reaped(name),
    ):
        scratch = Path(name)
        os.environ.update(
            environment(group_spec) | _private_environment() | ({} if address else _LOOPBACK)
        )
        for other_cluster in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(other_cluster, None)
        import ray

        # Without this file, the head queries cloud metadata addresses to find out where it runs.
        (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        home = str(Path.home())
        try:
            os.environ["HOME"] = name
            try:
                signals.stop_cleanly()
                with signals.children_outlast_hangups(), internals.lean_head():
                    _start(machine, group_spec, name, address)
            finally:
                os.environ["HOME"] = home
            signals.stop_cleanly()
            yield scratch
        finally:
            ray.shutdown()


def _start(
    machine: Machine, group_spec: WorkerGroupSpec, folder: str, address: str | None
) -> None:
    """Start Ray, retrying if a busy machine or a slow disk misses Ray's 30 s start-up limit."""
    import ray

    # Ray starts a process for each CPU in advance, which is of use only if the sweep needs them.
    usable = max(group_spec.capacity * group_spec.workers * group_spec.cpus, group_spec.drivers)
    if machine.cpus > usable:
        os.environ.update(RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0")
    for _ in range(START_ATTEMPTS):
        try:
            ray.init(
                address="local",
                num_cpus=machine.cpus,
                num_gpus=len(machine.gpus),
                include_dashboard=False,
                job_config=internals.job_with_path(),
                object_store_memory=OBJECT_STORE_BYTES,
                _memory=machine.memory_bytes,
                _node_ip_address=address,
                _temp_dir=folder,
            )
            return
        except Exception as error:
            if "timed out during startup" not in str(error):
                raise
    raise TrialtreeError(
        f"Ray timed out {START_ATTEMPTS} times while starting. Is the machine overloaded?"
    )


def environment(group_spec: WorkerGroupSpec) -> dict[str, str]:
    """Return the environment variables of all a sweep's processes, locally or on a cluster."""
    # Ray must see the GPUs in any case, because a stage may ask for one.
    threads = {name: n for name, n in group_spec.variables().items() if name.endswith("THREADS")}
    return threads | {
        "RAY_DEDUP_LOGS": "0",
        "RAY_worker_niceness": "0",  # Ray adds 15, and workers then starve on a busy machine.
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
        "RAY_WARN_BLOCKING_GET_INSIDE_ASYNC": "0",  # The launcher blocks only its own threads.
        "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",  # The patch breaks libraries that capture output.
        # By default, Ray Train withdraws its request for workers every minute and makes a new one.
        "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": str(20 * 86_400),
        "RAY_TRAIN_METRICS_ENABLED": "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # Sweeps resume from the store, not from Tune.
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages avoid most page faults on large logits.
        # Otherwise the order of a set, and any sum over one, differs from worker to worker.
        "PYTHONHASHSEED": "0",
    }


def _private_environment() -> dict[str, str]:
    """Return the environment variables that keep a local Ray instance private."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        # Only a dashboard would show these, and every process would keep sending them.
        "RAY_enable_metrics_collection": "0",
        "RAY_task_events_report_interval_ms": "0",
        # Ray's processes start with another HOME, but must find the user's packages and models.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
    }
