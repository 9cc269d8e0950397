"""Runs the trials and stages of in-process sweeps in one thread, which alone is supervised.

Supervision is permanent and inherited. On pytest's main thread, it would extend to every command
that a later test starts, which must be free to have supervisors of its own, or strace.
"""

import contextvars
import functools
import queue
import threading
from concurrent.futures import Future

from trialtree.execution import stage_runner, trial_runner
from trialtree.reuse import supervision

_calls = queue.SimpleQueue()


def _serve():
    while True:
        future, call = _calls.get()
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        del future, call


_thread = threading.Thread(target=_serve, daemon=True)


def _in_the_thread(function):
    @functools.wraps(function)
    def wrapped(sweep_context, *arguments):
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or sweep_context.project.tree:  # Steps have their own supervisors.
            return function(sweep_context, *arguments)
        context, future = contextvars.copy_context(), Future()
        _calls.put((future, lambda: context.run(function, sweep_context, *arguments)))
        return future.result()

    # Tracebacks and recordings would otherwise take this frame for the user's code.
    wrapped.__code__ = wrapped.__code__.replace(co_filename=function.__code__.co_filename)
    return wrapped


def install():
    supervision.ALL_THREADS = False
    _thread.start()
    trial_runner._place = _in_the_thread(trial_runner._place)
    stage_runner._place = _in_the_thread(stage_runner._place)
