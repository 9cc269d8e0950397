"""Tests a sweep's claims, for the report and for the rounds that add seeds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from trialtree.errors import suggest
from trialtree.report import winners
from trialtree.report.results import Results
from trialtree.report.stats.comparison import NO_SPREAD, TOO_FEW, Comparison, compare
from trialtree.report.stats.sequential import Looks, p_above, p_below, predictive_power
from trialtree.report.stats.significance import LEVEL, holm, mean_and_error
from trialtree.sweep_file.report_spec import Claim

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike

SUPPORTED, CONTRADICTED, INCONCLUSIVE = "supported", "contradicted", "inconclusive"
FUTILE = 0.1
"""The chance of a verdict below which a comparison gets no further seeds."""


def p_values(
    leads: "ArrayLike", looks: Looks, is_equality: bool = False, margin: float = 0.0
) -> dict[str, "ndarray"]:
    """Return the p-value of each verdict on a claim, given each seed's lead over one rival."""
    import numpy as np

    if is_equality:  # Two one-sided tests.
        support = np.maximum(p_above(leads, -margin, looks), p_below(leads, margin, looks))
        against = 2 * np.minimum(p_above(leads, margin, looks), p_below(leads, -margin, looks))
    else:
        support = 2 * p_above(leads, 0, looks)
        against = (1 if margin else 2) * p_below(leads, margin, looks)
    return {CONTRADICTED: np.minimum(against, 1.0), SUPPORTED: np.minimum(support, 1.0)}


@dataclass(eq=False)
class Finding:
    """What the comparison with one rival says about a claim."""

    comparison: Comparison
    sign: int
    """1 if higher values are better, and -1 if lower ones are."""
    is_equality: bool
    margin: float
    most: int = 0
    """The number of seeds that the sweep's rounds may reach."""
    corrected: float = 1.0
    """The Holm-corrected p-value of `leaning`."""

    @property
    def leads(self) -> list[float]:
        """The subject's lead over the rival with each seed."""
        return [self.sign * difference for difference in self.comparison.differences]

    @cached_property
    def p_values(self) -> dict[str, float]:
        """The p-value of each verdict. Both are 1 if there can be no test."""
        if self.comparison.obstacle:
            return {CONTRADICTED: 1.0, SUPPORTED: 1.0}
        found = p_values(self.leads, self.comparison.looks, self.is_equality, self.margin)
        return {verdict: float(p) for verdict, p in found.items()}

    @property
    def effects(self) -> dict[str, float]:
        """The mean's distance beyond each verdict's bound, in standard deviations, if any."""
        mean, error = mean_and_error(self.leads)
        if not (spread := error * math.sqrt(len(self.leads))):
            return {}
        if self.is_equality:
            room = (self.margin - abs(mean)) / spread
            return {SUPPORTED: room, CONTRADICTED: -room}
        return {SUPPORTED: mean / spread, CONTRADICTED: (self.margin - mean) / spread}

    @property
    def is_futile(self) -> bool:
        """Whether rounds remain, but a verdict in them has become too unlikely to pay for."""
        seeds, most = self.comparison.seeds, self.most
        if self.comparison.obstacle or seeds >= most:
            return False
        looks = self.comparison.looks
        ends = {
            n: looks.level(n, LEVEL / 2) for n in (looks.design[-1], most) if seeds < n <= most
        }
        return all(
            predictive_power(effect, seeds, *end) < FUTILE
            for effect in self.effects.values()
            for end in ends.items()
        )

    @property
    def leaning(self) -> str:
        """The verdict with the smaller p-value. A real lead below its margin contradicts."""
        if self.p_values[CONTRADICTED] < LEVEL:
            return CONTRADICTED
        return min(self.p_values, key=self.p_values.__getitem__)

    @property
    def verdict(self) -> str:
        """The verdict on the claim if this were its only rival."""
        return self.leaning if self.corrected < LEVEL else INCONCLUSIVE

    @property
    def needs_seeds(self) -> bool:
        """Whether it is open, and more seeds could change that."""
        obstacle = self.comparison.obstacle or self.comparison.stalled
        return self.verdict == INCONCLUSIVE and obstacle in ("", TOO_FEW, NO_SPREAD)


@dataclass(frozen=True)
class Judgement:
    """The evidence on one claim."""

    metric: str
    findings: dict[str, Finding]
    """The finding against each rival that can be compared, by the rival's heading."""
    problems: list[str]
    """A sentence for each part of the claim that can't be compared."""

    @property
    def verdict(self) -> str:
        """Contradicted if any rival contradicts the claim, and supported if all support it."""
        verdicts = {finding.verdict for finding in self.findings.values()}
        if CONTRADICTED in verdicts:
            return CONTRADICTED
        return SUPPORTED if verdicts == {SUPPORTED} and not self.problems else INCONCLUSIVE

    @property
    def open(self) -> list[Finding]:
        """The findings whose further seeds could decide the claim."""
        findings = self.findings.values() if self.verdict == INCONCLUSIVE else []
        return [finding for finding in findings if finding.needs_seeds]


def judge(results: Results) -> dict[str, Judgement]:
    """Return the evidence on each claim, by its wording.

    The comparisons of all claims form one family for Holm's correction. With listed seeds, those
    that can't be tested are left out, because they would only weaken the others. With rounds they
    stay in, because they may be tested later.
    """
    first = next((metric.key for metric in winners.tested_metrics(results)), "")
    family: dict[tuple[object, ...], Finding] = {}
    judgements = {
        text: _gather(results, claim, claim.metric or first, family)
        for text, claim in _claims(results).items()
    }
    tested = [f for f in family.values() if results.rounds or not f.comparison.obstacle]
    for finding, p in holm({f: f.p_values[f.leaning] for f in tested}).items():
        finding.corrected = p
    return judgements


def _claims(results: Results) -> dict[str, Claim]:
    """Return the declared claims. Without any, rounds decide whether the reference is best."""
    claims = {text: claim for text, claim in results.spec.claims.items() if claim}
    if claims or not results.rounds:
        return claims
    first = results.compared, next(iter(results.declared[results.compared]))
    axis, reference = results.find(results.table.reference or "") or first
    return winners.gain_claims(results) or {
        f"{results.heading({axis: reference})} beats {results.heading({axis: other})}": Claim(
            better=f"{axis}={reference}", than=(f"{axis}={other}",)
        )
        for other in results.declared[axis]
        if other != reference
    }


def _gather(
    results: Results, claim: Claim, metric: str, family: dict[tuple[object, ...], Finding]
) -> Judgement:
    """Compare a claim's subject with each rival, and add new findings to `family`."""

    def untestable(problem: str) -> Judgement:
        return Judgement(metric, {}, [problem])

    if problem := winners.obstacle(results, claim):
        return untestable(problem)
    results, claim = winners.restated(results, claim)
    axis, value = results.find(claim.subject) or ("variant", None)
    if value not in results.axes[axis]:
        return untestable(results.unknown(claim.subject))
    if metric not in results.returned:
        hint = f" {suggest(metric, results.returned)}" if results.returned else ""
        return untestable(f"No trial has {metric or 'a metric'}.{hint}")
    if not (sign := 1 if claim.equal else results.sign(metric)):
        declared = f"table.best says that no value of {metric} is best."
        return untestable(next(iter(results.undirected([metric])), declared))
    scope = results.at(claim.at) if claim.at else results.runs
    if not (runs := [run for run in scope if run.place[axis] == value]):
        at = claim.at or ""
        is_group = at in results.table.groups
        return untestable(f"{at} has not run." if is_group else results.unknown(at))
    findings, problems = {}, []
    others = [f"{axis}={other}" for other in results.declared[axis] if other != value]
    for name in claim.rivals or others:
        rival_axis, rival = results.find(name) or (axis, name)
        shown = results.heading({rival_axis: rival})
        if rival_axis != axis or rival == value:
            problems.append(f"{name} is not another value of {axis}.")
        elif rival not in results.axes[axis]:
            problems.append(results.unknown(name if claim.rivals else shown))
        else:
            kind = bool(claim.equal), claim.margin or 0.0
            key = (axis, rival, metric, kind, *(tuple(run.place.values()) for run in runs))
            if key not in family:
                comparison = compare(results, runs, axis, rival, metric)
                family[key] = Finding(comparison, sign, *kind, max(results.rounds, default=0))
            findings[shown] = family[key]
    if not (findings or problems):
        return untestable(f"{axis} has no other value.")
    return Judgement(metric, findings, problems)
