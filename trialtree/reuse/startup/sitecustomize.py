"""Starts tracing in a Python program that a stage has started. Python imports it by itself."""

import os
import sys


def _start() -> None:
    import trialtree_tracer

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    own = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401  The one that this module hides, if there is one.
    except ImportError:
        sys.modules["sitecustomize"] = own
    if os.path.exists(hooks := os.environ.get("TRIALTREE_HOOKS", "")):
        with open(hooks, "rb") as file:
            exec(compile(file.read(), hooks, "exec"), {"__name__": "__main__", "__file__": hooks})
    if os.path.exists(os.environ.get(trialtree_tracer.LOG_VARIABLE, "")):
        trialtree_tracer.trace_program(os.environ[trialtree_tracer.LOG_VARIABLE])


if __name__ == "sitecustomize":
    _start()
