"""The entry point of a job on the head node. It runs the command and sends back its output."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trialtree.core.console import print_status
from trialtree.environment import origin
from trialtree.environment.origin import copy_of
from trialtree.errors import InputError, TrialtreeError
from trialtree.sites.cluster import head_node, log_protocol, teardown
from trialtree.sites.cluster.job_spec import BUNDLE, ORIGIN_FILE, JobSpec, current
from trialtree.sites.site import STOPPED


def main() -> int:
    """Run the job's command, shut down the cluster if requested, and return the exit status.

    The cluster stays up if the command had bad input or was stopped.
    """
    job_spec = current()
    assert job_spec, "this module must be run as a Ray job"
    # To stop a job, Ray signals all its processes. This one must wait for the command to end.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with tempfile.TemporaryDirectory(prefix="trialtree-output-") as name:
        places = {place: head_node.home() / place for place in log_protocol.RETURNED_FOLDERS}
        places[log_protocol.OUTPUT] = Path(name, "output")
        places[log_protocol.OUTPUT].mkdir()
        log_protocol.send(
            job_spec.job, places={k: str(v) for k, v in places.items()}, copies=str(copy_of(""))
        )
        try:
            status = _run(job_spec, places, Path(name))
        except TrialtreeError as error:
            print_status(f"Error: {error}")
            status = 2 if isinstance(error, InputError) else 1
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    down = job_spec.down and status not in (2, STOPPED)
    if job_spec.down:
        text = "will shut down once no other job is running" if down else "stays up"
        print_status(f"The cluster {text}.")
    log_protocol.send(job_spec.job, status=status)
    if down:
        teardown.when_idle(job_spec.job)
    return status


def _run(job_spec: JobSpec, places: dict[str, Path], folder: Path) -> int:
    """Run the command, send its answer and the new files in `places`, and return its status."""
    os.environ.update(job_spec.environment)
    store = job_spec.request.get("store") or head_node.store()
    log_protocol.send(job_spec.job, store=store, endpoint=os.environ.get("AWS_ENDPOINT_URL"))
    if not job_spec.request:
        return 0
    if job_spec.down:
        teardown.check(store)
    job_spec.unpack()
    os.environ[origin.VARIABLE] = str(BUNDLE / ORIGIN_FILE)
    start_time, home = time.time(), str(head_node.home())
    request = job_spec.request | {"home": home, "store": store}
    if output := request.get("output"):
        request["output"] = str(places[log_protocol.OUTPUT] / output)
    (request_file := folder / "request").write_text(json.dumps(request))
    (answer := folder / "answer").touch()
    path = [str(BUNDLE), *(str(copy_of(name)) for name in job_spec.imports)]
    settings = {"TRIALTREE_HOME": home, "TRIALTREE_STORE": store}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "trialtree.commands", request_file, answer, *job_spec.words],
        cwd=copy_of(job_spec.cwd),
        env=os.environ | settings | {"PYTHONPATH": os.pathsep.join(path), "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
    ) as command:
        for line in command.stdout or ():
            log_protocol.send(job_spec.job, out=line.decode(errors="replace"))
    log_protocol.send(job_spec.job, answer=answer.read_text())
    for place, root in places.items():
        for file in sorted(filter(Path.is_file, root.rglob("*"))):
            if file.stat().st_mtime >= start_time - 1:
                log_protocol.send_file(job_spec.job, place, root, file)
    if command.returncode == 2 and (sent := origin.current()):
        for missing in sorted({p for p in sent.oversized_paths.values() if not os.path.exists(p)}):
            print_status(f"{missing} was too large to send with the job, and is not on the head.")
    if command.returncode == -signal.SIGTERM:
        return STOPPED
    if command.returncode < 0:
        cause = signal.Signals(-command.returncode).name
        raise TrialtreeError(f"the command was killed on the head ({cause}). Run it again.")
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
