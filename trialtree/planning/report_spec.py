"""The sections of a sweep file that say how to show it. None of them changes a trial."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from trialtree.core.config import Config
from trialtree.core.errors import suggest

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

Name = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) in (int, float) else v)]
"""A variant, a value of the grid such as `similar-1` or `n=16`, or a group."""
Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


def axis_name(key: str) -> str:
    """Of a key of the grid. In a table, `metric` is taken."""
    return "config.metric" if key == "metric" else key


class Published(Config):
    """Figures from elsewhere."""

    source: str
    metric: str | None = None
    """What they measure, unless their rows or columns say."""
    rows: dict[str, dict[str, float | tuple[float, float] | None]]
    """By row, then by column. The second of two values stands in brackets."""


class Layout(Config):
    metrics: Names = ()
    """`*` matches anything, and `{name}` makes that part of a metric's name an axis."""
    brackets: str | None = None
    """A second metric for each cell, with the same placeholders or `{metric}`."""
    rows: Names = ()
    columns: Names = ()
    average: Names = ()
    """Axes of the grid that each cell is a mean over."""
    published: Published | None = None

    @property
    def parts(self) -> list[str]:
        """The axes that the metrics' placeholders make."""
        return list(dict.fromkeys(n for m in self.metrics for n in PLACEHOLDER.findall(m)))

    def check(self, key: str, grid: Iterable[str]) -> None:
        grid = [axis_name(axis) for axis in grid]
        axes = ["variant", *grid, "seed", "metric"]
        for part in self.parts:
            if part in axes:
                raise ValueError(f"{key}.metrics: {{{part}}} is an axis already. Rename it")
        named = [*self.rows, *self.columns, *self.average]
        for field in ("rows", "columns", "average"):
            known = grid if field == "average" else axes + self.parts
            for axis in getattr(self, field):
                if axis not in known:
                    raise ValueError(f"{key}.{field}: no axis '{axis}'. {suggest(axis, known)}")
                if named.count(axis) > 1:
                    raise ValueError(f"{key}: {axis} is named twice in rows, columns and average")


Detail = Annotated[
    Annotated[Layout, Tag("[key]")] | Annotated[list[str], Tag("[list]")],
    Discriminator(lambda detail: "[list]" if isinstance(detail, list) else "[key]"),
]


class Table(Layout):
    reference: Name | None = None
    """What the others are compared with. Left out, it is the first variant."""
    groups: dict[str, Annotated[list[Name], Field(min_length=1)]] = Field(default_factory=dict)
    """Points of the grid to average over, and to test the variants on."""
    best: dict[str, Literal["highest", "lowest", "none"]] = Field(default_factory=dict)
    """By metric, where its name misleads; `*` matches."""
    labels: dict[str, Name] = Field(default_factory=dict)
    """What to print for a variant, value, axis or metric."""
    details: dict[str, Detail | None] = Field(default_factory=dict)
    """More tables, by title. Each shows those of its metrics that any trial has."""

    @property
    def layouts(self) -> dict[str, Layout]:
        return {
            title: Layout(metrics=tuple(detail)) if isinstance(detail, list) else detail
            for title, detail in self.details.items()
            if detail is not None
        }


class Claim(Config):
    better: Name
    than: Names = ()
    """Left out, it is every other value of that axis."""
    metric: str | None = None
    """Left out, it is the table's first."""
    at: Name | None = None
    """A point of the grid, or a group. Left out, it is all of them."""


class Figure(Config):
    kind: Literal["curve", "sensitivity", "matrix", "reuse"]
    of: str
    """A metric for the first two kinds, and an artifact for the others."""
    x: str | None = None
    """The horizontal axis's label. For `sensitivity`, an axis of the grid."""
    y: str | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "sensitivity" and not self.x:
            raise ValueError("a sensitivity figure needs x, an axis of the grid")
        return self


def check(table: Table, grid: Mapping[str, Any]) -> None:
    """Only axes are checked. A profile or `--set` may drop any value, which the report tells."""
    table.check("table", grid)
    for title, layout in table.layouts.items():
        layout.check(f"table.details.{title}", grid)
