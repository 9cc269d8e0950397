"""Settings that name a user's function, so that one step of a method can be replaced."""

import re
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic_core import core_schema

from trialtree.errors import InputError

PATH = r"^\w+(\.\w+)*:\w+$"
"""The pattern of an import path such as `package.module:function`."""


def import_from(folder: Path | str) -> None:
    """Append the working folder and `folder` to `sys.path`, so that `find` sees their modules."""
    sys.path += [f for f in dict.fromkeys((str(Path.cwd()), str(folder))) if f not in sys.path]


def find(path: str) -> Any:
    """Import and return the object at `package.module:name`, or the module if there is no name.

    Any failure to import it raises `InputError`.
    """
    module, _, name = path.partition(":")
    try:
        __import__(module)
    except (Exception, SystemExit) as error:
        missing = error.name or "" if isinstance(error, ModuleNotFoundError) else ""
        if missing.partition(".")[0] == "trainables" and not find_spec("trainables"):
            raise InputError(
                f"{path} belongs to the shipped papers, which this installation lacks. Install "
                "trialtree in place of trialtree-engine. It brings torch, and takes about 6 GB."
            ) from error
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        text = f"can't import {path}: {type(error).__name__}: {error}{place}"
        if isinstance(error, SystemExit):
            text += '. Put code that may exit, such as a parser, under `if __name__ == "__main__"`'
        raise InputError(text) from error
    found = sys.modules[module]
    sys.audit("trialtree.import", path)  # A running stage records this as one of its inputs.
    if name and not hasattr(found, name):
        raise InputError(f"can't import {path}: {module} has no '{name}'.")
    return getattr(found, name) if name else found


class Function:
    """A reference to a function by its import path, `package.module:function`.

    Use it as the type of a config field, so that a sweep file can choose the function. Then pass
    it to a stage and call it there. The function's code enters the key of each stage that
    receives it, so editing the function reruns those stages.

    >>> Function("math:hypot")(3, 4)
    5.0
    >>> from trialtree import Config
    >>> class Settings(Config):
    ...     distance: Function = Function("math:dist")
    >>> Settings(distance="math:hypot").distance(3, 4)
    5.0
    """

    def __init__(self, path: str) -> None:
        if not re.match(PATH, path):
            raise ValueError(f"{path!r} must have the form package.module:function")
        self.path, self.module = path, path.partition(":")[0]

    @classmethod
    def checked(cls, value: Any) -> "Function":
        """Convert a setting to a `Function`. Raise `ValueError` unless it names a callable."""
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
        """Import the function and call it with these arguments."""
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
