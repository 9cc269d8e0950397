"""What a search found: as text, as JSON, and as figures."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from trialtree.core.trial import label
from trialtree.report.document import Block, Cell, Picture, Table, cells
from trialtree.report.numbers import number
from trialtree.report.trial_notes import trial_notes
from trialtree.search import plots
from trialtree.search.importance import Effect, effects
from trialtree.search.searcher import Branch, Candidate, Searcher
from trialtree.search.space import identity

RunIds = Mapping[str, str | None]
"""In MLflow, by the trial's id."""
SHOWN = 5
CAPTIONS = {
    "importance.png": "The importance of each parameter.",
    "slices.png": "Sensitivity to each parameter. Each dot is a complete point.",
    "parallel.png": "Each complete point, across all parameters.",
}


@dataclass
class Findings:
    blocks: list[Block] = field(default_factory=list)
    variants: dict[str, Any] = field(default_factory=dict)
    """For `--json`."""


def findings(search: Searcher, runs: RunIds | None = None) -> Findings:
    found, spec, sweep = Findings(), search.spec, search.plan.sweep
    for index, (variant, branch) in enumerate(search.branches.items(), 1):
        best, title = search.best(branch), f"{sweep.name} ({sweep.profile}), {variant}"
        counts = Counter(point.status for point in branch.points.values())
        tally = ", ".join(
            f"{counts[s]} {s}" for s in ("complete", "pruned", "failed") if counts[s]
        )
        mean = f", mean over {branch.trials_a_point} trials" if branch.trials_a_point > 1 else ""
        found.blocks.append(
            f"{title}: {spec.sampler} search to {spec.direction} {spec.metric}{mean}. "
            f"Of {branch.budget} points: {tally or 'none ended'}."
        )
        effect, method = effects(best, search.space)
        if best:
            found.blocks.append(_ranking(search, branch, best, runs or {}))
            found.blocks.append(_effects(effect, method, spec.metric))
            name = f"{index}-{re.sub(r'[^A-Za-z0-9_.-]+', '_', variant)}"
            figures = plots.figures(title, spec.metric, best, search.space, effect)
            found.blocks += [Picture(f"{name}/{f}", CAPTIONS[f], d) for f, d in figures.items()]
            if search.prunes and not any(point.curve for point in best):
                found.blocks.append(
                    f"Nothing could be pruned: no trial logged the curve {search.curve}."
                )
        found.variants[variant] = {
            "study": branch.study.name,
            "default": branch.default,
            "best": _about(best[0]) if best else None,
            "points": [_about(point) for point in branch.points.values()],
            "parameters": {name: asdict(e) for name, e in effect.items()},
            "changed_nothing": [name for name, e in effect.items() if e.changed_nothing],
        }
    return found


def _about(point: Candidate) -> dict[str, Any]:
    return {
        "number": point.number,
        "params": point.params,
        "status": "stopped" if point.status == "running" else point.status,
        "value": point.value,
        "trials": [trial.id for trial in point.trials],
        "error": point.error,
    }


def _ranking(search: Searcher, branch: Branch, best: list[Candidate], runs: RunIds) -> Table:
    default, rows = branch.points.get(identity(branch.default)), []
    shown = best[:SHOWN] + ([default] if default and default not in best[:SHOWN] else [])
    for point in shown:
        values = [p.value for p in best]
        rank = str(values.index(point.value) + 1) if point.value is not None else "-"
        score = Cell(point.status if point.value is None else number(point.value))
        score.values = {"": point.value}
        name = f"{point.number}{' (default)' if point is default else ''}"
        rows.append([*cells([rank, name, *map(label, point.params.values())]), score])
        for cell in rows[-1]:
            cell.runs = [run for trial in point.trials if (run := runs.get(trial.id))]
    header = ["rank", "point", *search.space.dimensions, search.spec.metric]
    worst, ties = best[-1].value or 0.0, sum(point.value == best[0].value for point in best)
    remarks = [f"The worst point scores {number(worst)}."] * (len(best) > SHOWN)
    if ties > 1:
        remarks.append(f"{ties} points tie for the best, and the one proposed first wins.")
    if not search.space.holds(branch.default):
        own = ", ".join(f"{name}={label(value)}" for name, value in branch.default.items())
        remarks.append(f"The config's own values ({own}) lie outside the space.")
    remarks.append("The best of many validation scores is optimistic: report the confirmation.")
    ended = (search.store.trial(t.id, t.version) for point in shown for t in point.trials)
    remarks += trial_notes(search.store, filter(None, ended))
    return Table("search", "The best points", header, rows, 2, remarks + search.plan.notes)


def _effects(effect: dict[str, Effect], method: str, metric: str) -> Table:
    rows = [
        [
            name,
            "-" if e.importance is None else f"{e.importance:.0%}",
            *(f"{n} of {e.pairs}" if e.pairs else "no pair" for n in counts),
        ]
        for name, e in sorted(effect.items(), key=lambda item: -(item[1].importance or 0))
        for counts in [(e.changed_outputs, e.changed_objective)]
    ]
    remarks = [
        f"Importance: {method}. The counts are of pairs of points that differ in that parameter "
        "alone; outputs are trained weights, predictions and metrics."
    ]
    if idle := [name for name, e in effect.items() if e.changed_nothing]:
        remarks.append(f"Changed nothing: {', '.join(idle)}.")
    if untested := [name for name, e in effect.items() if not e.pairs]:
        remarks.append(f"No pair shows whether these changed anything: {', '.join(untested)}.")
    elif not idle:
        remarks.append("Every parameter changed something.")
    header = ["parameter", "importance", "changed outputs", f"changed {metric}"]
    return Table("search", "Parameters", header, [cells(row) for row in rows], 1, remarks)
