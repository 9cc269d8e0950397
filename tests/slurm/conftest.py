"""These tests need no SLURM: its commands are scripts here. `make slurm` uses the real ones."""

import os
import signal
import time

import pytest

from trialtree.sites.slurm import allocation


class Commands:
    """Stand-ins for SLURM's commands, which note their arguments and print a given text."""

    def __init__(self, folder):
        self.folder = folder

    def prints(self, name, text="", status=0):
        (self.folder / f"{name}.text").write_text(text)
        script = self.folder / name
        if not script.exists():
            notes = 'echo "$@" >> "$0.calls"; env > "$0.env"'
            script.write_text(f'#!/bin/sh\n{notes}; cat "$0.text"; exit {status}\n')
            script.chmod(0o755)

    def job(self, state="RUNNING", left=3600, preempted=None, requeue=1, exit_code="0:0"):
        self.prints(
            "scontrol",
            f"JobId=7 JobName=a JobState=FAILED\n   JobState={state} Reason=None\n"
            f"   Requeue={requeue} Restarts=0 BatchFlag=1 ExitCode={exit_code}\n"
            f"   EndTime={int(time.time() + left)} PreemptTime={preempted}\n"
            "   WorkDir=/a JobState=FAILED\n",
        )

    def calls(self, name):
        file = self.folder / f"{name}.calls"
        return file.read_text().splitlines() if file.exists() else []


@pytest.fixture
def slurm(tmp_path):
    (folder := tmp_path / "bin").mkdir()
    before, handler = dict(os.environ), signal.getsignal(signal.SIGUSR2)
    os.environ["PATH"] = f"{folder}:{before['PATH']}"
    for name in [name for name in before if name.startswith(("SLURM", "TRIALTREE_LOCAL"))]:
        del os.environ[name]
    yield Commands(folder)
    allocation._survey.cache_clear()
    signal.signal(signal.SIGUSR2, handler)
    os.environ.clear()
    os.environ.update(before)
