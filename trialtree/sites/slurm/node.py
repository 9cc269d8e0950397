"""The program that keeps one node of a SLURM job in a sweep's Ray instance.

It ends when its standard input closes, which happens even if the sweep's command is killed. It
ends only the processes that it has started, so other jobs on the node are safe.
"""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from trialtree.processes.own_process import kill_descendants
from trialtree.sites.slurm import client


def main(address: str, settings: dict[str, str], options: dict[str, list[str]]) -> int:
    """Run `ray start` with this node's `options`. Return 1 if Ray ends before the sweep does."""
    name = os.environ["SLURMD_NODENAME"]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for warning in (signal.SIGUSR1, signal.SIGUSR2):  # `--signal` may send one to every process.
        signal.signal(warning, signal.SIG_IGN)
    client.hide_tasks()
    # Unix socket paths must be short, so this can't be under a long TMPDIR.
    with tempfile.TemporaryDirectory(prefix="tt-", dir="/tmp", ignore_cleanup_errors=True) as own:
        command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"]
        command += [f"--address={address}", f"--temp-dir={own}", f"--node-name={name}"]
        # Port 0 is any free one. Ray's fixed ports may belong to another job.
        command += ["--min-worker-port=0", "--max-worker-port=0"]
        command += ["--dashboard-agent-listen-port=0", *options[name]]
        with Path(own, "start.log").open("w+", errors="replace") as log:
            ray = subprocess.Popen(
                command,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            try:
                while ray.poll() is None:
                    if select.select([0], [], [], 0.5)[0]:
                        return 0
            finally:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                kill_descendants(os.getpid())
            log.seek(0)
            print(f"Ray has ended on {name}:\n{log.read()}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main(*json.loads(sys.argv[1])))
