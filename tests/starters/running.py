import json
import subprocess
import sys


def received(command):
    """Run a script that prints what it has parsed as JSON, and return that."""
    done = subprocess.run([sys.executable, *command[1:]], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
