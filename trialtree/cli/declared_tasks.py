"""The tasks that a sweep file declares, for the commands that look at data without training."""

from typing import Any

from trialtree.core.config import Config
from trialtree.core.validation import checked
from trialtree.errors import InputError
from trialtree.sweep_file.nested import merge
from trialtree.sweep_file.schema import LoadedSweep


def tasks(sweep: LoadedSweep, declaration: type[Config]) -> dict[str, Config]:
    """Return the tasks under `config.tasks` and those that the variants add, by name.

    If a variant declares a task differently from an earlier variant, its version is named
    `name@variant`.
    """
    found: dict[str, Config] = {}
    for variant, changes in sweep.spec.variants.items():
        where = sweep.where(variant)
        declared: Any = merge(sweep.spec.config, changes or {}).get("tasks") or {}
        if not isinstance(declared, dict):
            raise InputError(f"{where}: config.tasks should map each task's name to its settings.")
        for name, settings in declared.items():
            task = checked(declaration, settings or {}, where, f"config.tasks.{name}")
            if found.setdefault(name, task) != task:
                found[f"{name}@{variant}"] = task
    return found
