"""Summarises a search's results as tables, JSON and figures."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from trialtree.core.trial import label, trial_name
from trialtree.report.document import Block, Cell, Picture, Table, cells
from trialtree.report.numbers import count, number, precision
from trialtree.report.trial_notes import trial_notes
from trialtree.search import confirmation, pareto, plots, tuning_curves
from trialtree.search.branch import Branch, Candidate
from trialtree.search.doubts import doubts
from trialtree.search.importance import Effect, effects
from trialtree.search.searcher import Searcher
from trialtree.search.space import identity
from trialtree.sweep_file.direction import explain_search
from trialtree.sweep_file.titles import title_of

RunIds = Mapping[str, str | None]
"""The MLflow run id of each trial, by trial id."""
SHOWN = 5
"""The number of best points in the ranking table."""
CAPTIONS = {
    "importance.png": "The importance of each parameter.",
    "slices.png": "Sensitivity of the objective to each parameter. Each dot is a complete point.",
    "parallel.png": "Parallel coordinates of the parameters. Each line is a complete point.",
    "pareto.png": "The objectives of each complete point. The Pareto front's points are numbered.",
}


@dataclass
class Findings:
    """The results of a search, as report blocks and as JSON data."""

    blocks: list[Block] = field(default_factory=list)
    variants: dict[str, Any] = field(default_factory=dict)
    """The data that `--json` prints for each branch, by its name."""


def findings(search: Searcher, runs: RunIds | None = None) -> Findings:
    """Summarise each branch of a search: its best points, parameter effects and plots."""
    found = Findings(list(_tuning_curves(search)))
    for index, branch in enumerate(search.branches.values(), 1):
        best = search.best(branch)
        effect, method = effects(best, branch.space) if branch.space.dimensions else ({}, "")
        remarks = list(doubts(branch, best))
        found.blocks += [_tally(search, branch), *remarks]
        if branch.invalid:
            found.blocks.append(branch.invalid_note())
        if best:
            table = _front_table if search.spec.other_metrics else _ranking
            found.blocks.append(table(search, branch, runs or {}))
        if best and effect:
            found.blocks.append(_effects_table(search, branch, effect, method))
            title = f"{title_of(search.plan.sweep)}, {branch.name}"
            folder = _file_name(index, branch.name)
            drawn = plots.figures(title, search.spec, best, branch.space, effect)
            found.blocks += [Picture(f"{folder}/{n}", CAPTIONS[n], drawn[n]) for n in drawn]
        if best and search.prunes and not any(point.curve for point in best):
            found.blocks.append(
                f"Nothing could be pruned, because no trial logged the curve {search.curve}."
            )
        found.variants[branch.name] = {
            "variant": branch.variant,
            "at": branch.at,
            "study": branch.study.name,
            "default": branch.default,
            "best": _point_json(search, best[0]) if best else None,
            "points": [_point_json(search, point) for point in branch.points.values()],
            "pareto_front": [_point_json(search, p) for p in pareto.front(search.spec, best)],
            "invalid": [{"params": p.params, "error": p.error} for p in branch.invalid.values()],
            "parameters": {name: asdict(e) for name, e in effect.items()},
            "changed_nothing": [name for name, e in effect.items() if e.changed_nothing],
            "doubts": remarks,
        }
    return found


def _file_name(index: int, name: str) -> str:
    return f"{index}-{re.sub(r'[^A-Za-z0-9_.-]+', '_', name)[:100]}"


def _tally(search: Searcher, branch: Branch) -> str:
    """Return the sentences that say what a branch searched for, and how its points ended."""
    counts = Counter(point.status for point in branch.points.values())
    tally = ", ".join(f"{counts[s]} {s}" for s in ("complete", "pruned", "failed") if counts[s])
    per_point = branch.trials_per_point
    mean = f", averaged over {per_point} trials per point" if per_point > 1 else ""
    goals = " and ".join(f"{goal} {metric}" for metric, goal in search.spec.objectives.items())
    return (
        f"{title_of(search.plan.sweep)}, {branch.name}: {search.spec.sampler} search to "
        f"{goals}{mean}. Of {branch.budget} points: {tally or 'none ended'}."
    )


def _tuning_curves(search: Searcher) -> Iterator[Picture]:
    """Yield a figure of all variants for each choice of the axes that are tuned separately.

    Other samplers, and pruning, let a point's score depend on the earlier ones.
    """
    if search.prunes or search.spec.sampler not in ("random", "sobol"):
        return
    scores: dict[str, dict[str, list[float | None]]] = {}
    for branch in search.branches.values():
        drawn = (point for key, point in branch.points.items() if key != identity(branch.default))
        if len(values := [point.value for point in drawn if point.status != "stopped"]) > 1:
            scores.setdefault(trial_name(branch.at), {})[branch.variant] = values
    sign = -1 if search.spec.direction == "minimize" else 1
    for index, (at, own) in enumerate(scores.items(), 1):
        title = ", ".join(filter(None, [title_of(search.plan.sweep), at]))
        name = f"budget-{_file_name(index, at)}.png" if at else "budget.png"
        image = tuning_curves.draw(title, search.spec.metric, sign, own)
        yield Picture(name, tuning_curves.CAPTION, image)


def _point_json(search: Searcher, point: Candidate) -> dict[str, Any]:
    return {
        "number": point.number,
        "params": point.params,
        "status": point.status,
        "value": point.value,
        "values": dict(zip(search.spec.objectives, point.values, strict=False)),
        "trials": [trial.id for trial in point.trials],
        "error": point.error,
    }


def _ranking(search: Searcher, branch: Branch, runs: RunIds) -> Table:
    """Return a table of the best points, and of the config's own values if they were tried."""
    best = search.best(branch)
    shown, values = _with_default(branch, best[:SHOWN]), [point.value for point in best]
    ranks = ["-" if point.value is None else str(values.index(point.value) + 1) for point in shown]
    remarks = []
    if len(best) > SHOWN:
        remarks.append(f"The worst point scores {number(best[-1].values[0], _places(shown, 0))}.")
    if (ties := values.count(values[0])) > 1:
        remarks.append(f"{ties} points tie for the best score. The one proposed first wins.")
    return _points_table(search, branch, runs, "The best points", shown, ("rank", ranks), remarks)


def _front_table(search: Searcher, branch: Branch, runs: RunIds) -> Table:
    """Return a table of the Pareto front, and of the config's own values if they were tried."""
    front = pareto.front(search.spec, branch.complete)
    shown = _with_default(branch, front)
    roles = {identity(point.params): "front" for point in front}
    if branch.has_ended:
        chosen = confirmation.roles(search, branch, front[0].params)
        roles |= {identity(params): role for role, params in chosen.items()}
    labels = [roles.get(identity(p.params), "dominated" if p.values else "-") for p in shown]
    remarks = [
        f"The front has {len(front)} of the {count(len(branch.complete), 'complete point')}. No "
        "other point is better in one objective without being worse in another."
    ]
    return _points_table(
        search, branch, runs, "The Pareto front", shown, ("role", labels), remarks
    )


def _with_default(branch: Branch, points: list[Candidate]) -> list[Candidate]:
    default = branch.points.get(identity(branch.default))
    return points + ([default] if default and default not in points else [])


def _places(points: list[Candidate], objective: int) -> int:
    scores = [point.values[objective] for point in points if point.values]
    return precision(scores, rivals=[scores])


def _points_table(
    search: Searcher,
    branch: Branch,
    runs: RunIds,
    title: str,
    points: list[Candidate],
    first_column: tuple[str, list[str]],
    remarks: list[str],
) -> Table:
    """Return a table of points. `first_column` has a heading and a label for each point."""
    names, metrics, rows = branch.space.dimensions, search.spec.objectives, []
    places = [_places(points, objective) for objective in range(len(metrics))]
    for first, point in zip(first_column[1], points, strict=True):
        mark = " (default)" if identity(point.params) == identity(branch.default) else ""
        params = [label(point.params.get(name, "-")) for name in names]
        rows.append(cells([first, f"{point.number}{mark}", *params]))
        rows[-1] += [
            Cell(point.status if value is None else number(value, digits), values={"": value})
            for value, digits in itertools.zip_longest(point.values, places)
        ]
        for cell in rows[-1]:
            cell.runs = [run for trial in point.trials if (run := runs.get(trial.id))]
    remarks = [explain_search(search.plan.sweep.spec), *remarks]
    if any(len(point.params) < len(names) for point in points):
        remarks.append("A dash marks a parameter whose condition does not hold.")
    if not branch.space.holds(branch.default):
        own = Candidate(branch.name, branch.default).name
        remarks.append(f"The config's own values ({own}) lie outside the space.")
    remarks.append(
        "The best of many validation scores is an optimistic estimate, so report the test scores "
        "of the confirmation instead."
    )
    ended = (search.store.trial(t.id, t.version) for point in points for t in point.trials)
    remarks += trial_notes(search.store, filter(None, ended))
    header = [first_column[0], "point", *names, *metrics]
    return Table("search", title, header, rows, 2, remarks + search.plan.notes)


def _effects_table(
    search: Searcher, branch: Branch, effect: dict[str, Effect], method: str
) -> Table:
    """Return a table of the parameters' effects, most important first."""
    rows, metric = [], search.spec.metric
    for name, e in sorted(effect.items(), key=lambda item: -(item[1].importance or 0)):
        importance = "-" if e.importance is None else f"{e.importance:.0%}"
        counts = [
            f"{changed} of {e.pairs}" if e.pairs else "no pair"
            for changed in (e.changed_outputs, e.changed_objective)
        ]
        rows.append([name, importance, *counts])
    remarks = [
        f"Importance is {method}. The counts refer to pairs of points that differ only in that "
        "parameter. Outputs are the trained weights, predictions and metrics."
    ]
    if search.spec.other_metrics:
        remarks.append(f"The importance is that for {metric}.")
    if branch.space.conditions:
        remarks.append("A parameter that only some points have gets no importance.")
    if ineffective := [name for name, e in effect.items() if e.changed_nothing]:
        remarks.append(f"These parameters changed nothing: {', '.join(ineffective)}.")
    if untested := [name for name, e in effect.items() if not e.pairs]:
        remarks.append(
            "No pair of points isolates these parameters, so it is unknown whether they "
            f"changed any output: {', '.join(untested)}."
        )
    elif not ineffective:
        remarks.append("Every parameter changed at least one output.")
    header = ["parameter", "importance", "changed outputs", f"changed {metric}"]
    return Table("search", "Parameters", header, [cells(row) for row in rows], 1, remarks)
