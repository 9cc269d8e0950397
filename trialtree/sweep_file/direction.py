"""Which way a metric is better. Searches and tables both ask here, so that they agree."""

from typing import Literal, NamedTuple

from trialtree.core import metric_names, splits
from trialtree.sweep_file.report_spec import Table
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.search_spec import Search

_VERBS = {"maximize": "maximises", "minimize": "minimises"}


class Direction(NamedTuple):
    """The way in which a metric is better, and how that is known."""

    sign: int
    """1 if higher is better, -1 if lower is, and 0 if neither is or nothing says."""
    source: Literal["search.direction", "table.best", "name", "unknown"]

    @property
    def goal(self) -> Literal["maximize", "minimize"]:
        """The direction as a search states it. A stored search that had none has maximised."""
        return "minimize" if self.sign < 0 else "maximize"


def in_table(table: Table, metric: str) -> Direction:
    """Return the direction that `table.best` or else the name gives."""
    names = [metric, *table.parts_of(metric)]
    if declared := [sign for name in names if (sign := table.declared_sign(name)) is not None]:
        return Direction(declared[0], "table.best")
    sign = next(filter(None, map(metric_names.sign, [*table.parts_of(metric), metric])), None)
    return Direction(sign, "name") if sign else Direction(0, "unknown")


def of_search(spec: SweepFile) -> Direction:
    """Return the direction that the search states, or else the one that its table would use."""
    assert spec.search
    metric = spec.search.metric
    if "direction" in spec.search.model_fields_set:
        return Direction(1 if spec.search.direction == "maximize" else -1, "search.direction")
    for name in (metric, splits.on_test(metric)):
        found = in_table(spec.table, name)
        if found.sign and found.source == "table.best":
            return found
    return in_table(spec.table.model_copy(update={"best": {}}), metric)


def directed_search(spec: SweepFile) -> Search:
    """Return the sweep's search with the directions of its metric and pruning curve filled in."""
    assert spec.search
    search, goal, rule = spec.search, of_search(spec).goal, spec.search.pruning
    if rule and rule.curve and rule.curve != search.metric and rule.direction is None:
        curve = in_table(spec.table, rule.curve)
        # A direction that equals the search's stays unset, because it is part of a study's name.
        if curve.sign and curve.goal != goal:
            rule = rule.model_copy(update={"direction": curve.goal})
    return search.model_copy(update={"direction": goal, "pruning": rule})


def explain_search(spec: SweepFile) -> str:
    """Return a sentence that says which way the search optimises its metric, and why."""
    assert spec.search
    found, metric = of_search(spec), spec.search.metric
    reason = {
        "search.direction": "as search.direction says.",
        "table.best": "as table.best says.",
        "name": "judging by its name.",
    }[found.source]
    if metric_names.sign(metric) == -found.sign:
        reason += " Its name suggests the opposite."
    others = [f"{_VERBS[goal]} {name}" for name, goal in spec.search.other_metrics.items()]
    if others:
        reason += f" It also {' and '.join(others)}."
    return f"The search {_VERBS[found.goal]} {metric}, {reason}"
