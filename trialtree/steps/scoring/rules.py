"""Turns what a step has reported into one score for each metric, and says by which rule."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from trialtree.core import metric_names, splits
from trialtree.errors import InputError, suggest
from trialtree.report.numbers import listed
from trialtree.steps.scoring import curves
from trialtree.steps.scoring.curves import Curve, NoScore
from trialtree.steps.scoring.points import Point
from trialtree.steps.scoring.sources import FINAL, Reported
from trialtree.sweep_file.scoring_spec import Scoring

_COMBINE: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": lambda values: math.fsum(values) / len(values),
    "median": statistics.median,
    "min": min,
    "max": max,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}
_TRAINING_LOSS = re.compile(r"(^|/)loss(_step)?$")


@dataclass
class Scores:
    """A step's scores. One that is missing is NaN."""

    values: dict[str, float] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    """The points of its curves."""
    notes: list[str] = field(default_factory=list)
    """Why scores are missing, and which rules gave the others."""
    unsettled: list[str] = field(default_factory=list)
    """The notes on metrics that get a score once the sweep file says which value is meant."""
    read_keys: set[str] = field(default_factory=set)
    """The keys of `wandb.config` that the script has read, with `*` for all of them."""


def score(reported: Reported, scoring: Scoring, sign: int) -> Scores:
    """Return a step's scores. `sign` is 1 if the metric in `select` is better when higher."""
    scorer, found = _Scorer(reported, scoring, sign), Scores(read_keys=reported.read_keys)
    found.notes += reported.notes
    problems: dict[str, list[str]] = defaultdict(list)
    for name in scorer.names:
        sources = [source for source in reported.sources if name in reported.sources[source]]
        logs = [source for source in sources if source not in FINAL]
        if source := next(iter(logs or [s for s in sources if scorer.is_curve(s, name)]), None):
            found.points += reported.sources[source][name]
        try:
            found.values[name] = scorer.value(name)
        except NoScore as problem:
            found.values[name] = math.nan
            if not metric_names.is_bookkeeping(name):
                problems[str(problem)].append(name)
    for text, names in problems.items():
        verb = "has no score, because it has" if len(names) == 1 else "have no score: each has"
        found.unsettled.append(f"{listed(names)} {verb} {text}.")
    found.notes += found.unsettled
    for rule, names in scorer.rules.items():
        scored = dict.fromkeys(name for name in names if not metric_names.is_bookkeeping(name))
        if names := sorted(scored, key=lambda name: not splits.is_validation(name)):
            found.notes.append(f"{rule} is the score of {listed(names)}.")
    return found


class _Scorer:
    def __init__(self, reported: Reported, scoring: Scoring, sign: int) -> None:
        self._reported, self._runs, self._select = reported, scoring.runs, scoring.select
        self._sign = sign
        self._curves = {
            (source, name): curves.runs_of(points)
            for source, series in reported.sources.items()
            for name, points in series.items()
        }
        self.names = list(dict.fromkeys(name for _, name in self._curves))
        if self._select and self._select not in self.names:
            hint = suggest(self._select, self.names)
            raise InputError(f"`select: {self._select}` names none of its metrics. {hint}")
        self._has_runs = any(len(runs) > 1 for runs in self._curves.values())
        self.rules: dict[str, list[str]] = defaultdict(list)
        """The metrics that each rule has scored, by its description."""

    def is_curve(self, source: str, name: str) -> bool:
        return any(len(run.steps) > 1 for run in self._curves[source, name])

    def value(self, name: str) -> float:
        source, how = self._source(name), self._runs
        if problem := self._reported.problems.get((source, name)):
            raise NoScore(problem)
        if is_aside := metric_names.is_bookkeeping(name):
            how = how if how in ("first", "last") else "last"
        runs = self._separate_values(source, name) or self._curves[source, name]
        wanted = {"first": [0], "last": [len(runs) - 1]}.get(how or "", range(len(runs)))
        scored = [self._in_run(source, name, runs, index, how) for index in wanted]
        values = [value for value, _ in scored]
        if not (how or curves.agree(values)):
            raise NoScore(
                "values from several runs or folds. Add `runs: mean` to the step, or `runs: "
                "first` or `runs: last` if only one is meant"
            )
        rule = scored[-1][1]
        if len(runs) > 1 and how and not is_aside:
            rule = f"the {how} of {len(runs)} runs" + (rule and f", each by {rule},")
        if rule:
            self.rules[rule].append(name)
        return _combined(values, how or "last")

    def _source(self, name: str) -> str:
        """Return the first source of a metric. With `select`, a curve overrides a final value."""
        sources = [source for source in self._reported.sources if (source, name) in self._curves]
        with_curves = [source for source in sources if self.is_curve(source, name)]
        return with_curves[0] if self._select and with_curves else sources[0]

    def _separate_values(self, source: str, name: str) -> list[Curve]:
        """Return each value as a run, if `runs` can mean nothing else and they have no steps."""
        points = self._reported.sources[source][name]
        if self._runs is None or self._has_runs or self._select or _is_training(name):
            return []
        if any(point.numbered or point.epoch is not None for point in points):
            return []
        return [Curve([0], [[point.value]], numbered=False) for point in points]

    def _in_run(
        self, source: str, name: str, runs: list[Curve], index: int, how: str | None
    ) -> tuple[float, str]:
        """Return a metric's score in one run, and the rule that gave it if it had a choice."""
        curve = runs[index]
        if splits.is_training(name) and _is_training(name) and how != "first":
            how = "last"  # Its batches are often logged under their epoch.
        if len(curve.steps) == 1:
            return curve.at(0, how), ""
        summary = self._reported.journal.defined(name, "rule") if source == "wandb" else None
        if summary and not self._select and (rule := _summary_rule(summary, name)):
            values = [curve.at(i, how) for i in range(len(curve.steps))]
            if rule in ("min", "max"):
                values = [value for value in values if not math.isnan(value)] or values
            return _combined(values, rule), f"the curve's {rule}, as `define_metric` asks,"
        guide, chosen, rule = self._guide(source, runs, index)
        if guide is None or chosen is None:
            return curve.at(-1, how), "the last value"
        is_aside = _is_training(name) or metric_names.is_bookkeeping(name)
        if (own := curve.index_like(guide, chosen, is_aside)) is not None:
            return curve.at(own, how), rule
        if is_aside:
            return math.nan, ""
        where = rule.removeprefix("the value ")
        raise NoScore(f"no value {where}. Report it at the same steps, and name them in patterns")

    def _guide(
        self, source: str, runs: list[Curve], index: int
    ) -> tuple[Curve | None, int | None, str]:
        """Return the curve that decides for one of a metric's runs, its step, and the rule."""
        guides: Sequence[tuple[Curve, int | None]] = self._reported.trainers
        rule = "the value at the checkpoint that the script kept"
        if self._select:
            guides = [
                (run, None) for run in self._curves[self._source(self._select), self._select]
            ]
            rule = f"the value where {self._select} is {'high' if self._sign > 0 else 'low'}est"
        elif source in ("trainer", "state"):
            guides = [own for own in guides if own[0].run == runs[index].run]
        if not self._select and all(chosen is None for _, chosen in guides):
            return None, None, ""
        if self._runs in ("first", "last"):
            index = 0 if self._runs == "first" else -1
        elif len(guides) not in (1, len(runs)):
            raise NoScore(
                "runs that can't be paired with those that chose a step. Add `runs: last`"
            )
        guide, chosen = guides[index if len(guides) > 1 else 0]
        if self._select and len(guide.steps) == 1:
            return None, None, ""
        return guide, guide.best(self._sign, self._runs) if self._select else chosen, rule


def _combined(values: Sequence[float], how: str) -> float:
    """Combine values. A run that has diverged leaves no score, unless another one is meant."""
    if how not in ("first", "last") and not all(map(math.isfinite, values)):
        return math.nan
    return _COMBINE[how](values)


def _summary_rule(summary: str, name: str) -> str | None:
    """Return the rule that `define_metric` names. Of `min,max`, the better end counts."""
    rules = [rule for rule in re.findall(r"\w+", summary) if rule in _COMBINE]
    better = {1: "max", -1: "min"}.get(metric_names.sign(name) or 0)
    if len(rules) > 1:
        return better if better in rules else None
    return rules[0] if rules and rules != ["last"] else None


def _is_training(name: str) -> bool:
    is_held_out = splits.is_validation(name) or splits.is_test(name)
    return not is_held_out and (splits.is_training(name) or bool(_TRAINING_LOSS.search(name)))
