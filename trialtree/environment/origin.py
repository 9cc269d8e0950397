"""What is known of a project whose files are copies, which another machine has sent."""

import json
import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

VARIABLE = "TRIALTREE_ORIGIN"
"""The environment variable that names a file with an `Origin`, as JSON."""


@dataclass
class Origin:
    """The sender's repository and paths."""

    commit: dict[str, str] = field(default_factory=dict)
    """The git state of the trainable's repository, which this machine has no copy of."""
    bundled_paths: dict[str, str] = field(default_factory=dict)
    """The bundled file that each setting names, for settings that are absolute paths."""
    oversized_paths: dict[str, str] = field(default_factory=dict)
    """The same mapping as `bundled_paths`, for files and folders that were too large to bundle."""

    def relocated(self, value: Any) -> Any:
        """Return the settings in `value`, with each path replaced by its location on this node."""
        if isinstance(value, dict):
            return {key: self.relocated(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.relocated(item) for item in value]
        if isinstance(value, str) and value in self.bundled_paths:
            return str(copy_of(self.bundled_paths[value]))
        if isinstance(value, str) and value.partition("=")[2] in self.bundled_paths:
            option, _, path = value.partition("=")
            return f"{option}={self.relocated(path)}"
        if isinstance(value, str) and "{config:" in value:
            return re.sub(r"(?<=\{config:)[^{}]+", lambda path: self.relocated(path[0]), value)
        if (
            isinstance(value, str)
            and value in self.oversized_paths
            and os.path.exists(self.oversized_paths[value])
        ):
            return self.oversized_paths[value]
        return value


@cache
def _read(file: str) -> Origin:
    return Origin(**json.loads(Path(file).read_bytes()))


def current() -> Origin | None:
    """Return the project's origin, or None if its files are the originals."""
    return _read(file) if (file := os.environ.get(VARIABLE)) else None


def copy_of(path: Path | str) -> Path:
    """Return where this node keeps its copy of an absolute path of the submitting machine."""
    return Path.home() / ".trialtree" / "files" / str(path).lstrip("/")
