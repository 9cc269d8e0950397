"""Starts the real `trialtree` command many times, and imports its libraries only once.

The arguments are modules to import. Each line of input is a command, which runs in a forked
process, and whose exit status is printed.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import sys
import tempfile
import threading
import traceback

from trialtree import cli


def become(arguments, folder, environment, streams):
    """Make this process what a shell would have started."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Tests may run in the background.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(streams):
        os.dup2(opened := os.open(path, os.O_RDWR | os.O_APPEND), number)
        os.close(opened)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["trialtree", *arguments]
    sys.orig_argv = [sys.executable, "-m", *sys.argv]
    sys.path[1:1] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    tempfile.tempdir = None
    importlib.invalidate_caches()


def run():
    """Run the command and end as Python does, but without the slow teardown of every module."""
    status = 1
    try:
        cli.main()
    except SystemExit as end:
        status = end.code
    except BaseException:
        traceback.print_exc()
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    answers = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)
    gc.disable()
    for name in sys.argv[1:]:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    sys.stdout.flush()
    atexit._clear()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            answers.close()
            become(**json.loads(line))
            run()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=answers, flush=True)
