"""The sections of a sweep file that define its report. None of them affects a trial."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from trialtree.core import metric_names
from trialtree.core.config import Config
from trialtree.errors import suggest

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

Name = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) in (int, float) else v)]
"""The name of a variant, a group, or a value of the grid such as `similar-1` or `n=16`."""
Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
"""A list of names. A single name is accepted too."""


def axis_name(key: str) -> str:
    """Return a table's name for a key of the grid. `metric` is taken, so it is `config.metric`."""
    return "config.metric" if key == "metric" else key


class Published(Config):
    """Published results to show beside the measured ones."""

    source: str
    """Where the results come from, such as a paper and the number of its table."""
    metric: str | None = None
    """The metric that the results measure, unless their rows or columns name one."""
    rows: dict[str, dict[str, float | tuple[float, float] | None]]
    """The results by row and then by column. The second value of a pair is shown in brackets."""


class Layout(Config):
    """The metrics that a table shows, and the axes of its rows and columns."""

    metrics: Names = ()
    """The metrics to show. The default is all of them.

    `*` matches any text, and a placeholder `{name}` turns that part of the name into an axis.
    """
    brackets: str | None = None
    """A second metric to show in brackets. It may use the same placeholders, or `{metric}`."""
    rows: Names = ()
    """The axes of the rows: `variant`, `metric`, `seed`, axes of the grid, or placeholders."""
    columns: Names = ()
    """The axes of the columns. An axis that is named nowhere is added to the rows or columns."""
    average: Names = ()
    """The axes of the grid over which each cell is averaged."""
    published: Published | None = None
    """Published results to compare with."""

    @property
    def parts(self) -> list[str]:
        """The names of the placeholders in `metrics`, each of which is an axis."""
        return list(dict.fromkeys(n for m in self.metrics for n in PLACEHOLDER.findall(m)))

    def check(self, key: str, grid: Iterable[str]) -> None:
        """Raise `ValueError` for an unknown or repeated axis. `key` is where the layout is set."""
        grid = [axis_name(axis) for axis in grid]
        axes = ["variant", *grid, "seed", "metric"]
        for part in self.parts:
            if part in axes:
                raise ValueError(
                    f"{key}.metrics: {{{part}}} is already the name of an axis. Rename the "
                    "placeholder"
                )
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
"""An additional table, given as a layout or as a list of metrics."""


Composite = Annotated[dict[Name, Annotated[Names, Field(min_length=1)]], Field(min_length=1)]
"""The metric to take at each grid value or group, or several metrics to take the mean of."""


class Table(Layout):
    """The `table` section of a sweep file: the main table, and settings for the whole report."""

    reference: Name | None = None
    """The variant or grid value to compare the others with. The default is the first variant."""
    groups: dict[str, Annotated[list[Name], Field(min_length=1)]] = Field(default_factory=dict)
    """Named lists of grid values. Each group is averaged, and the variants are tested on it."""
    composites: dict[str, Composite] = Field(default_factory=dict)
    """Further metrics by name, each of which stands for the grid values' own metrics."""
    best: dict[str, Literal["highest", "lowest", "none"]] = Field(default_factory=dict)
    """Which value is best, for metrics whose name suggests the wrong one. Keys may use `*`."""
    labels: dict[str, Name] = Field(default_factory=dict)
    """The text to print for a variant, value, axis or metric."""
    latex: dict[Name, str] = Field(default_factory=dict)
    """The LaTeX source that replaces a label in LaTeX tables. It is not escaped."""
    details: dict[str, Detail | None] = Field(default_factory=dict)
    """Additional tables, by title. Each shows those of its metrics that any trial has."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for name in self.composites:
            if {1, -1} <= {self.stated_sign(part) for part in self.parts_of(name)}:
                raise ValueError(
                    f"composites.{name} has metrics that are better when higher and when lower, "
                    "so their mean would rank nothing. Report them separately"
                )
        return self

    def parts_of(self, metric: str) -> list[str]:
        """Return every metric that a composite stands for. An ordinary one is its own part."""
        places = self.composites.get(metric, {"": (metric,)})
        return list(dict.fromkeys(part for parts in places.values() for part in parts))

    def declared_sign(self, metric: str) -> int | None:
        """Return 1, -1 or 0 if `best` says that higher, lower or neither is better."""
        patterns = (best for pattern, best in self.best.items() if fnmatchcase(metric, pattern))
        best = self.best.get(metric) or next(patterns, None)
        return {"highest": 1, "lowest": -1, "none": 0}[best] if best else None

    def stated_sign(self, metric: str) -> int | None:
        """Return the sign that `best` or else the name gives a metric, if either does."""
        declared = self.declared_sign(metric)
        return metric_names.sign(metric) if declared is None else declared

    @property
    def layouts(self) -> dict[str, Layout]:
        """The layout of each table in `details`, by title, except those removed with null."""
        return {
            title: Layout(metrics=tuple(detail)) if isinstance(detail, list) else detail
            for title, detail in self.details.items()
            if detail is not None
        }


class Claim(Config):
    """A claim that one variant or grid value beats or equals others. The report tests it."""

    better: Name | None = None
    """The variant or grid value that is claimed to be better."""
    than: Names = ()
    """What it is claimed to beat. The default is every other value of the same axis."""
    equal: Names = ()
    """The variants or grid values that are claimed to be within `margin` of the first of them."""
    margin: Annotated[float, Field(gt=0)] | None = None
    """The smallest difference that matters, in the metric's units."""
    metric: str | None = None
    """The metric to compare. The default is the table's first metric."""
    at: Name | None = None
    """The grid value or group on which to compare. The default is the whole grid."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if not self.equal and self.better is None:
            raise ValueError("better is missing. Give `better`, or `equal` with a `margin`")
        if self.equal and (self.better is not None or self.than):
            raise ValueError("`equal` can't be combined with `better` or `than`")
        if self.equal and (len(self.equal) < 2 or self.margin is None):
            raise ValueError(
                "`equal` needs two names and the smallest difference that matters, as in "
                "`{equal: [full, no_dropout], margin: 0.5}`"
            )
        return self

    @property
    def subject(self) -> str:
        """The variant or grid value that is compared with the others."""
        return self.equal[0] if self.better is None else self.better

    @property
    def names(self) -> tuple[str, ...]:
        """The subject, and then the rivals that the claim names."""
        return self.subject, *self.rivals

    @property
    def rivals(self) -> tuple[str, ...]:
        """What the subject is compared with. If it is empty, that is all other values."""
        return self.equal[1:] or self.than


class Figure(Config):
    """A figure in the report."""

    kind: Literal["curve", "sensitivity", "matrix", "reuse"]
    """What to draw.

    `curve` plots a logged metric by step, and `sensitivity` a final metric over an axis of the
    grid. `matrix` is a heat map of an artifact with rows of numbers. `reuse` shows an artifact
    with rows of names, each in the colour of the row that first had it.
    """
    of: str
    """A metric for `curve` and `sensitivity`, or a JSON artifact for `matrix` and `reuse`."""
    x: str | None = None
    """The label of the horizontal axis. For `sensitivity`, it must be an axis of the grid."""
    y: str | None = None
    """The label of the vertical axis."""

    @model_validator(mode="after")
    def _sensitivity_has_x(self) -> Self:
        if self.kind == "sensitivity" and not self.x:
            raise ValueError("a sensitivity figure needs x, an axis of the grid")
        return self


def check(table: Table, grid: Mapping[str, Any]) -> None:
    """Raise `ValueError` if the table or any of its details has an unknown or repeated axis.

    Values are not checked, because a profile or `--set` may drop any. The report notes those.
    """
    table.check("table", grid)
    for title, layout in table.layouts.items():
        layout.check(f"table.details.{title}", grid)
