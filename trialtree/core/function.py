"""A user's function as a setting, so that one step of a method can be swapped."""

import importlib
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from pydantic_core import core_schema

from trialtree.core.errors import InputError

PATH = r"^\w+(\.\w+)*:\w+$"


def import_from(folder: Path | str) -> None:
    """Let `find` see the modules in the working folder, and in a sweep's."""
    sys.path += [f for f in dict.fromkeys((str(Path.cwd()), str(folder))) if f not in sys.path]


def find(path: str) -> Any:
    """The object that `package.module:name` names."""
    module, _, name = path.partition(":")
    try:
        found = importlib.import_module(module)
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise InputError(f"can't import {path}: {type(error).__name__}: {error}{place}") from error
    if name and not hasattr(found, name):
        raise InputError(f"can't import {path}: {module} has no '{name}'.")
    return getattr(found, name) if name else found


class Function:
    """The function at an import path. Its code enters the key of each stage that is handed it.

    >>> Function("math:hypot")(3, 4)
    5.0
    """

    def __init__(self, path: str) -> None:
        if not re.match(PATH, path):
            raise ValueError(f"{path!r} should read package.module:function")
        self.path, self.module = path, path.partition(":")[0]

    @classmethod
    def checked(cls, value: Any) -> "Function":
        """From a setting. Raises `ValueError` unless there is something to call."""
        if isinstance(value, cls):
            return value
        function = cls(str(value))
        try:
            found = find(function.path)
        except InputError as error:
            raise ValueError(str(error)) from error
        if not callable(found):
            raise ValueError(f"{function} is not a function")
        return function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return find(self.path)(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __repr__(self) -> str:
        return self.path

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls.checked, serialization=core_schema.to_string_ser_schema(when_used="json")
        )
