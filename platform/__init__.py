"""A shim that makes `python -m platform.sweep` work from the checkout.

This folder shadows the standard library's `platform` module, which torch and Ray import. So this
file loads the standard module, lets it find `sweep.py` in this folder, and replaces itself with
that module in `sys.modules`.
"""

import importlib.util
import os
import sys

_spec = importlib.util.spec_from_file_location(
    "platform",
    os.path.join(os.path.dirname(os.__file__), "platform.py"),
    submodule_search_locations=[os.path.dirname(__file__)],
)
assert _spec and _spec.loader
sys.modules["platform"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["platform"])
