"""A job's own process, on the head. It runs the command, and sends back what that gives."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trialtree.core.console import tell
from trialtree.core.errors import InputError, TrialtreeError
from trialtree.environment import head_node
from trialtree.environment.job_spec import BUNDLE, JobSpec, copy_of, current
from trialtree.remote import log_protocol, teardown

STOPPED = 130


def main() -> int:
    order = current()
    assert order, "this runs as a Ray job only"
    # Ray signals each of the job's processes, and this one waits for the command to end.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with tempfile.TemporaryDirectory(prefix="trialtree-output-") as name:
        places = {place: head_node.home() / place for place in log_protocol.RETURNED}
        places[log_protocol.OUTPUT] = Path(name)
        log_protocol.send(
            order.job, places={k: str(v) for k, v in places.items()}, copies=str(copy_of(""))
        )
        try:
            status = _run(order, places)
        except TrialtreeError as error:
            tell(f"Error: {error}")
            status = 2 if isinstance(error, InputError) else 1
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    down = order.down and status not in (2, STOPPED)
    if order.down:
        text = "goes down once no other job runs" if down else "stays up"
        tell(f"The cluster {text}.")
    log_protocol.send(order.job, status=status)
    if down:
        teardown.when_idle(order.job)
    return status


def _run(order: JobSpec, places: dict[str, Path]) -> int:
    os.environ.update(order.environment)
    store = order.store or head_node.store()
    log_protocol.send(order.job, store=store, endpoint=os.environ.get("AWS_ENDPOINT_URL"))
    if not order.arguments:
        return 0
    if order.down:
        teardown.check(store)
    order.unpack()
    arguments, began = order.arguments.copy(), time.time()
    if order.output:
        arguments.insert(1, f"--output={places[log_protocol.OUTPUT] / order.output}")
    path = [str(BUNDLE), *(str(copy_of(folder)) for folder in order.imports)]
    settings = {"TRIALTREE_HOME": str(head_node.home()), "TRIALTREE_STORE": store}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "trialtree", *arguments],
        cwd=copy_of(order.cwd),
        env=os.environ | settings | {"PYTHONPATH": os.pathsep.join(path), "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
    ) as command:
        for line in command.stdout or ():
            log_protocol.send(order.job, out=line.decode(errors="replace"))
    for place, folder in places.items():
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            if file.stat().st_mtime >= began - 1:
                log_protocol.send_file(order.job, place, folder, file)
    if command.returncode == 2:
        for path_ in sorted({p for p in order.left.values() if not os.path.exists(p)}):
            tell(f"{path_} was too large to travel, and the head lacks it.")
    if command.returncode == -signal.SIGTERM:
        return STOPPED
    if command.returncode < 0:
        cause = signal.Signals(-command.returncode).name
        raise TrialtreeError(f"the command was killed on the head ({cause}). Run it again.")
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
