"""Prepares a library as soon as it is imported, so that no process has to import it early."""

import random
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

after: dict[str, list[Callable[[Any], None]]] = defaultdict(list)
"""The functions to call with each library once its import has finished, by its module's name."""


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in after else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_prepare(module: ModuleType) -> None:
            state = random.getstate()  # A result must not depend on which stage imports first.
            execute(module)
            random.setstate(state)
            for prepare in after[name]:
                prepare(module)

        spec.loader.exec_module = execute_and_prepare
        return spec


sys.meta_path.insert(0, _Finder())
