"""A private Ray that starts and stops with the command and talks to loopback only."""

import os
import secrets
import signal
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.core.errors import TrialtreeError
from trialtree.environment.machine import Machine, WorkerGroupSpec

STARTS = 3
_TOKEN = secrets.token_hex(32)
"""One for the whole command: Ray's client keeps the first that it sees."""


@contextmanager
def private_ray(machine: Machine, group_spec: WorkerGroupSpec) -> Iterator[Path]:
    """Run Ray, and yield a scratch folder that lasts as long. Enter before importing `ray`."""
    # Unix sockets have short paths, so this can't lie under the home folder or a long TMPDIR.
    with tempfile.TemporaryDirectory(prefix="tt-", dir="/tmp", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        os.environ.update(environment(group_spec) | _private())
        for other_cluster in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(other_cluster, None)
        import ray

        # A head that lacks this file asks the clouds' metadata addresses where it runs.
        (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        home = str(Path.home())
        try:
            os.environ["HOME"] = name
            try:
                _start(machine, group_spec, name)
            finally:
                os.environ["HOME"] = home
            # Set after Ray's own, so that a job scheduler's stop is as clean as Ctrl-C.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            yield scratch
        finally:
            ray.shutdown()


def _start(machine: Machine, group_spec: WorkerGroupSpec, folder: str) -> None:
    """Ray gives its node 30 s to come up, which a busy machine or a slow disk may miss."""
    import ray

    for _ in range(STARTS):
        try:
            ray.init(
                address="local",
                num_cpus=machine.cpus,
                num_gpus=len(machine.gpus) if group_spec.gpus else 0,
                include_dashboard=False,
                object_store_memory=200_000_000,  # Only names of blobs pass through Ray.
                _temp_dir=folder,
            )
            return
        except Exception as error:
            if "timed out during startup" not in str(error):
                raise
    raise TrialtreeError(
        f"Ray timed out {STARTS} times while starting. Is the machine overloaded?"
    )


def environment(group_spec: WorkerGroupSpec) -> dict[str, str]:
    """Of all a sweep's processes, on a cluster too."""
    return {
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
        "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",  # It breaks libraries that capture what they print.
        "RAY_TRAIN_METRICS_ENABLED": "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # Resuming is the store's work.
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages spare torch most page faults on large logits.
        # Otherwise the order of a set, and any sum over one, differs from worker to worker.
        "PYTHONHASHSEED": "0",
        **{
            f"{library}_NUM_THREADS": str(group_spec.cpus)
            for library in ("OMP", "MKL", "OPENBLAS")
        },
        # DeepSpeed takes any GPU that it can see.
        **({} if group_spec.gpus else {"CUDA_VISIBLE_DEVICES": ""}),
    }


def _private() -> dict[str, str]:
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this binds Ray to loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        # Ray's processes start with another HOME, but must find the user's packages and models.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
    }
