"""The keys of a step that say how its scores are read. Changing them runs no step again."""

import re
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import field_validator

from trialtree.core import splits
from trialtree.core.config import Config


class Scoring(Config):
    """How a step's scores are read from its folder, its printed output and what it has logged."""

    metrics: tuple[str, ...] = ()
    """Regular expressions for printed lines. Each named group is a metric, except `step` and
    `run`."""
    results: tuple[str, ...] = ()
    """Globs for the JSON, JSON Lines or CSV files in the step's folder that hold scores."""
    select: str | None = None
    """The metric at whose best step each curve's value is taken."""
    runs: Literal["mean", "median", "min", "max", "first", "last"] | None = None
    """How the scores of several folds or runs are combined."""

    @field_validator("metrics", "results", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("metrics")
    @classmethod
    def _check_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                names = re.compile(pattern).groupindex.keys() - {"step", "run"}
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
            if not names:
                raise ValueError(
                    f"{pattern!r} names no metric. Give it a named group, as in "
                    r"'accuracy: (?P<val_accuracy>\S+)'"
                )
        return patterns

    @field_validator("results")
    @classmethod
    def _check_globs(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        globs = tuple(glob.removeprefix("{out}/") for glob in globs)
        for glob in globs:
            if glob.startswith(("/", "~", "{")) or ".." in PurePosixPath(glob).parts:
                raise ValueError(f"{glob} must be a path within the step's own folder")
        return globs

    @field_validator("select")
    @classmethod
    def _check_select(cls, name: str | None) -> str | None:
        if name and splits.is_test(name):
            raise ValueError(
                f"{name} is a test metric, and choosing by it would inflate the test scores. "
                "Select by a validation metric"
            )
        return name
