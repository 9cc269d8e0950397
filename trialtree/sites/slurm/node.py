"""The program that keeps one node of a SLURM job in a sweep's Ray instance.

Under srun, it ends when its standard input closes, which happens even if the sweep's command is
killed. As a worker job, it drains its node when SLURM warns it. It ends only the processes that it
has started, so other jobs on the node are safe.
"""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from trialtree.environment.nodes import END_LABEL
from trialtree.errors import InputError
from trialtree.processes.own_process import kill_descendants
from trialtree.sites.slurm import client


def main(address: str, settings: dict[str, str], options: list[str] | dict[str, list[str]]) -> int:
    """Run `ray start`, and return 1 if it fails. Under srun, there are `options` for each node."""
    name, is_job = os.environ["SLURMD_NODENAME"], isinstance(options, list)
    if isinstance(options, dict):
        options = [f"--node-name={name}", *options[name]]
    else:
        options.append(f"--node-name={os.environ[client.NODE_VARIABLE]}")
        with suppress(InputError):  # The node then takes every stage until it is warned.
            if job := client.describe(client.own_job()):
                options.append(f"--labels={END_LABEL}={job.end_time}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for warning in (signal.SIGUSR1, signal.SIGUSR2):  # `--signal` may send one to every process.
        signal.signal(warning, signal.SIG_IGN)
    client.hide_tasks()
    # Unix socket paths must be short, so this can't be under a long TMPDIR.
    with tempfile.TemporaryDirectory(prefix="tt-", dir="/tmp", ignore_cleanup_errors=True) as own:
        command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"]
        command += [f"--address={address}", f"--temp-dir={own}"]
        # Port 0 is any free one. Ray's fixed ports may belong to another job.
        command += ["--min-worker-port=0", "--max-worker-port=0"]
        command += ["--dashboard-agent-listen-port=0", *options]
        with Path(own, "start.log").open("w+", errors="replace") as log:
            ray = subprocess.Popen(
                command,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            if is_job:  # On SIGTERM, Ray drains the node, and ends once it is idle.
                signal.signal(signal.SIGUSR2, lambda *_: drain(ray))
            try:
                while ray.poll() is None:
                    if select.select([] if is_job else [0], [], [], 0.5)[0]:
                        return 0
            finally:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                kill_descendants(os.getpid())
            if is_job and signal.getsignal(signal.SIGUSR2) == signal.SIG_IGN:
                return 0
            log.seek(0)
            print(f"Ray has ended on {name}:\n{log.read()}", file=sys.stderr)
            return 1


def drain(ray: subprocess.Popen[bytes]) -> None:
    """Tell Ray once that its node must leave."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    print("SLURM has warned this job that it will end.", file=sys.stderr)
    ray.terminate()


if __name__ == "__main__":
    sys.exit(main(*json.loads(sys.argv[1])))
