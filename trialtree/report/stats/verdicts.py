"""Verdicts on the claims that a sweep file declares."""

from trialtree.core.errors import suggest
from trialtree.planning.report_spec import Claim
from trialtree.report.document import Cell, Table
from trialtree.report.numbers import number
from trialtree.report.results import Results, run_ids
from trialtree.report.stats.comparison import RULE, Comparison, compare, correct
from trialtree.report.stats.significance import ALPHA

Evidence = dict[str, Comparison | str]
"""By rival: the comparison, or why there is none."""


def verdicts(results: Results) -> Table | None:
    """All the claims' comparisons are one family for Holm's correction."""
    claims = {text: claim for text, claim in results.spec.claims.items() if claim}
    if not claims:
        return None
    first = next((metric.key for metric in results.metrics(results.table)), "")
    family: dict[tuple[object, ...], Comparison] = {}
    evidence = {t: _gather(results, c, c.metric or first, family) for t, c in claims.items()}
    correct(family.values())
    rows = [
        [Cell(text), *_judge(results, claim, claim.metric or first, evidence[text])]
        for text, claim in claims.items()
    ]
    notes = [
        f"At p < {ALPHA}, supported is ahead of every rival, and contradicted is behind one. "
        f"Paired t-tests, with Holm's correction over all these comparisons. {RULE}"
    ]
    if (profile := results.sweep.record.profile) != "paper":
        notes.append(f"The verdicts are about this {profile} run, not about any published result.")
    return Table("claims", "Claims", ["claim", "verdict", "evidence"], rows, 1, notes)


def _gather(
    results: Results, claim: Claim, metric: str, family: dict[tuple[object, ...], Comparison]
) -> Evidence:
    axis, value = results.find(claim.better) or ("variant", None)
    if value not in results.axes[axis]:
        return {"": results.unknown(claim.better)}
    if metric not in results.returned:
        hint = f" {suggest(metric, results.returned)}" if results.returned else ""
        return {"": f"No trial has {metric or 'a metric'}.{hint}"}
    if not results.sign(metric):
        return {"": f"table.best says that no value of {metric} is best."}
    scope = results.at(claim.at) if claim.at else results.runs
    if not (runs := [run for run in scope if run.place[axis] == value]):
        at = claim.at or ""
        return {"": f"{at} has not run." if at in results.table.groups else results.unknown(at)}
    evidence: Evidence = {}
    others = [f"{axis}={other}" for other in results.declared[axis] if other != value]
    for name in claim.than or others:
        its_axis, rival = results.find(name) or (axis, name)
        shown = results.heading({its_axis: rival})
        if its_axis != axis or rival == value:
            evidence[shown] = f"{name} is no other value of {axis}."
        elif rival not in results.axes[axis]:
            evidence[shown] = results.unknown(name if claim.than else shown)
        else:
            key = (axis, rival, metric, *(tuple(run.place.values()) for run in runs))
            evidence[shown] = family.setdefault(key, compare(results, runs, axis, rival, metric))
    return evidence or {"": f"{axis} has no other value."}


def _judge(results: Results, claim: Claim, metric: str, evidence: Evidence) -> list[Cell]:
    compared = {rival: c for rival, c in evidence.items() if isinstance(c, Comparison)}
    leads = [(c.mean or 0.0) * results.sign(metric) for c in compared.values() if c.significant]
    verdict = "inconclusive"
    if any(lead < 0 for lead in leads):
        verdict = "contradicted"
    elif len(leads) == len(evidence):
        verdict = "supported"
    sentences = [why for why in evidence.values() if isinstance(why, str)]
    if compared:
        obstacles = {c.obstacle for c in compared.values()}
        common = obstacles.pop() if len(obstacles) == 1 else ""
        parts = [_against(rival, c, common) for rival, c in compared.items()]
        size = next(iter(compared.values())).size
        lead = f"{common.capitalize()}. " if common else ""
        sentences.insert(0, f"{lead}{results.shown(metric)} over {size}: {'; '.join(parts)}.")
    runs = run_ids(run for c in compared.values() for run in c.runs)
    return [Cell(verdict, bold=verdict != "inconclusive", runs=runs), Cell(" ".join(sentences))]


def _against(rival: str, c: Comparison, common: str) -> str:
    difference = "no value" if c.mean is None else number(c.mean, c.places, "+")
    remark = c.obstacle or f"p = {c.corrected:.2g}"
    return f"{difference} against {rival}" + ("" if common else f" ({remark})")
