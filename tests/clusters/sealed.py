"""Runs a scenario in network, PID and mount namespaces, with a /tmp and a home of its own.

Nothing can leave them, no other command finds their cluster, and their processes end with them.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = Path("/tmp")
"""The scenario's folder, as seen from inside the namespaces."""
UNSHARE = ["unshare", "--mount", "--net", "--pid", "--uts", "--mount-proc", "--kill-child"]
if os.getuid():
    UNSHARE.append("--map-root-user")
_BEGAN = time.monotonic()


def possible():
    """Return whether this user can create the namespaces."""
    try:
        return subprocess.run([*UNSHARE, "ip", "link", "set", "lo", "up"]).returncode == 0
    except FileNotFoundError:
        return False


def run(module, folder, *arguments):
    command = [*UNSHARE, sys.executable, "-m", module, *arguments]
    kept = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
    return subprocess.run(command, cwd=ROOT, env=kept | {"SEALED": str(folder)}).returncode


def main(module, scenario):
    if "SEALED" not in os.environ:
        if not possible():
            sys.exit("This needs `unshare`, `ip`, and the right to make namespaces.")
        folder = tempfile.mkdtemp(prefix="trialtree-")
        status = run(module, folder, *sys.argv[1:])
        if status:
            sys.exit(f"Failed. The logs are in {folder}")
        sh("rm", "-rf", folder)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # PID 1 ignores it by default.
    # A shell's background jobs ignore Ctrl-C, and the scenario's commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    new_tmp(Path(os.environ["SEALED"]), ROOT)
    os.chdir(ROOT)
    sh("ip", "link", "set", "lo", "up")
    (WORK / "home").mkdir()
    os.environ.update(
        HOME=str(WORK / "home"),
        PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin",
        PYTHONPATH=str(ROOT),
        OMP_NUM_THREADS="1",
        RAY_worker_niceness="0",  # Otherwise workers starve on a busy machine.
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled:",
        MLFLOW_DISABLE_TELEMETRY="true",
        AWS_EC2_METADATA_DISABLED="true",
    )
    scenario(*sys.argv[1:])
    say("Passed.")


def new_tmp(folder, *kept):
    """Mount `folder` over /tmp, keeping Python and the paths in `kept` visible."""
    folder.chmod(0o1777)
    for path in map(Path, (*kept, sys.base_prefix, sys.prefix)):
        if path.is_relative_to("/tmp"):
            (inside := folder / path.relative_to("/tmp")).mkdir(parents=True, exist_ok=True)
            sh("mount", "--bind", path, inside)
    sh("mount", "--rbind", folder, "/tmp")


def sh(*command, **options):
    return subprocess.run([*map(str, command)], check=True, **options)


def say(text):
    print(f"[{time.monotonic() - _BEGAN:4.0f} s] {text}", flush=True)


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return value


class Command:
    """A `trialtree` command that runs in the background and writes its output to files."""

    def __init__(self, *arguments, module="trialtree", cwd=ROOT, prefix=()):
        self.files = [Path(tempfile.mkstemp(suffix, dir=WORK)[1]) for suffix in (".out", ".err")]
        with self.files[0].open("w") as out, self.files[1].open("w") as err:
            self.process = subprocess.Popen(
                [*prefix, sys.executable, "-m", module, *map(str, arguments)],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def out(self):
        return self.files[0].read_text()

    @property
    def err(self):
        return self.files[1].read_text()

    @property
    def json(self):
        return json.loads(self.out)

    def until(self, condition):
        until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.err
        return self

    def ends(self, status=0):
        assert self.process.wait(900) == status, f"{self.process.returncode}\n{self.err}"
        return self


def scores(summary):
    return {json.dumps(trial["axes"]): trial["metrics"] for trial in summary["trials"]}


def headline(summary):
    return [trial["metrics"]["test/score"] for trial in summary["trials"]]
