"""A process that attaches a supervisor to itself."""

import subprocess
import sys

import pytest

from tests.harness import ROOT
from trialtree.reuse import supervision

NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]
PROGRAM = """
import os, threading, time
from pathlib import Path
from trialtree.reuse import supervision

last = Path("/proc/sys/kernel/ns_last_pid")
last.write_text("500")
if os.fork():
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
last.write_text("100")
thread = threading.Thread(target=(done := threading.Event()).wait)
thread.start()
supervision.attach()
done.set()
thread.join()
time.sleep(0.5)
print(thread.native_id < os.getpid(), supervision.order("ping"))
"""


def test_a_process_outlives_a_thread_whose_id_is_lower_than_its_own():
    probe = ["sh", "-c", f"{' '.join(NAMESPACE)} sh -c 'echo 9 > /proc/sys/kernel/ns_last_pid'"]
    if subprocess.run(probe, capture_output=True).returncode or not supervision.is_available():
        pytest.skip("needs the supervisor, and a PID namespace whose ids it can choose")
    command = [*NAMESPACE, sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "True True\n"), done.stderr
