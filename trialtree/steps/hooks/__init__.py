"""Records what a step's Python programs log to W&B, Trainer or Lightning, in the step's journal.

This package runs in the step's own interpreter, where trialtree may not be installed. So it uses
only the standard library of Python 3.8. `sitecustomize` executes this file.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

LOADER_VARIABLE = "TRIALTREE_HOOKS"
"""The path of this file."""
JOURNAL_VARIABLE = "TRIALTREE_JOURNAL"
WANDB_VARIABLE = "TRIALTREE_WANDB_DIR"
"""The folder for W&B's runs, unless the user has chosen one."""
PACKAGE = "trialtree_hooks"
_HOOKS = {
    "wandb": "for_wandb",
    "transformers.trainer": "for_trainer",
    "lightning.pytorch.callbacks.model_checkpoint": "for_lightning",
    "pytorch_lightning.callbacks.model_checkpoint": "for_lightning",
}
"""The module whose `hook` is called after the import of each library."""
variables = {JOURNAL_VARIABLE: "", WANDB_VARIABLE: ""}
"""Their values when the program started. It may clear them before it imports a library."""


class _Finder:
    """Hooks each library once it has been imported, so a program pays only for those it uses."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _HOOKS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is None or spec.origin is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # A loader may serve several modules.
                importlib.import_module(f"{PACKAGE}.{_HOOKS[name]}").hook(module)

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def _install() -> None:
    spec = importlib.util.spec_from_file_location(PACKAGE, __file__)
    assert spec and spec.loader
    sys.modules[PACKAGE] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    package.variables.update({name: os.environ[name] for name in package.variables})
    sys.meta_path.insert(0, package._Finder())


if __name__ == "__main__":
    _install()
