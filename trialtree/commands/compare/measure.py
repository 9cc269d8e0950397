"""Chooses the metric by which an edit is judged, and refuses sides that can't be compared."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from trialtree.core import metric_names, splits
from trialtree.errors import InputError, suggest
from trialtree.sweep_file import direction
from trialtree.sweep_file.report_spec import PLACEHOLDER
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.scoring_spec import Scoring

_ADVICE = "so the two sides would not be comparable. Commit that change by itself first."


def rules(spec: SweepFile) -> list[dict[str, object]]:
    """Return the keys by which a sweep file reads scores from its steps."""
    keys = set(Scoring.model_fields)
    own = (step.model_dump(mode="json", include=keys) for step in spec.all_steps.values())
    return [rule for rule in own if any(rule.values())]


def check_scoring(old: SweepFile, new: SweepFile) -> None:
    """Raise `InputError` if the two sweep files read their scores by different rules."""
    if rules(old) != rules(new):
        raise InputError(f"the edit changes how scores are read from the steps, {_ADVICE}")


def chosen(
    old: SweepFile, new: SweepFile, names: Sequence[str], given: str | None
) -> tuple[str, int]:
    """Return the metric among `names`, and 1 if it is better when higher or else -1."""
    if given and splits.is_test(given):
        raise InputError(f"--metric {given} is a test metric. Only --final looks at test data.")
    if given and given not in names:
        raise InputError(f"--metric: the old code gives no {given}. {suggest(given, names)}")
    before, metric = (given or _preferred(spec, names) for spec in (old, new))
    if before != metric:
        raise InputError(f"the edit changes the metric from {before} to {metric}, {_ADVICE}")
    signs = {_sign(spec, metric) for spec in (old, new)} - {0}
    if len(signs) > 1:
        raise InputError(f"the edit changes which way {metric} is better, {_ADVICE}")
    if not signs:
        raise InputError(
            f"the name {metric} does not say which way is better. Add `table: {{best: "
            f"{{{metric}: highest}}}}` to the sweep file, or `lowest`."
        )
    return metric, signs.pop()


def _preferred(spec: SweepFile, names: Sequence[str]) -> str:
    """Return the metric of the search, or the table's first, on validation data."""
    # As in a search, a name that gives no split may be that of a test metric.
    usable = list(filter(splits.is_validation, names))
    listed = [spec.search.metric] if spec.search else spec.table.metrics
    for pattern in (PLACEHOLDER.sub("*", each) for each in listed):
        for name in usable:
            if any(fnmatchcase(each, pattern) for each in (name, splits.on_test(name))):
                return name
    # The metric of an earlier step would miss every edit to a later one.
    earlier = tuple(f"{step}/" for step in list(spec.all_steps)[:-1])
    scores = [n for n in usable if not (metric_names.is_bookkeeping(n) or n.startswith(earlier))]
    if listed or not scores:
        raise InputError(
            f"no name of a metric{f' that matches {listed[0]}' if listed else ''} says that it is "
            "the result on validation data, as valid/accuracy would. Name such a metric with "
            f"--metric. {suggest('', names)}"
        )
    return scores[0]


def _sign(spec: SweepFile, metric: str) -> int:
    """Return the direction that a sweep file or the name gives a metric, or 0 for none."""
    if spec.search and spec.search.metric == metric:
        found = [direction.of_search(spec)]
    else:
        found = [direction.in_table(spec.table, name) for name in (metric, splits.on_test(metric))]
        found.sort(key=lambda each: each.source != "table.best")
    return next((each.sign for each in found if each.source != "unknown"), 0)
