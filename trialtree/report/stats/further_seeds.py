"""Estimates the seeds that would decide open claims, and advises one way to add them."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from trialtree.core.console import duration
from trialtree.report.combined import CombinedSweep
from trialtree.report.numbers import count
from trialtree.report.results import Results, Run
from trialtree.report.stats import sequential
from trialtree.report.stats.claims import CONTRADICTED, SUPPORTED, Finding, Judgement
from trialtree.report.stats.significance import LEVEL
from trialtree.sweep_file.seeds_spec import MAX_SEEDS, MIN_SEEDS, Rounds

POWER = 0.8
FIRST_MAX = 12
"""The `max` that is advised while there are too few seeds for an estimate."""
AFFORDABLE = 30
"""The most seeds that are advised for one claim if fewer would decide another."""


class Advice(NamedTuple):
    """The rounds with which a sweep could go on, and their cost."""

    purpose: str
    """What they are for and their greatest cost, as the start of a sentence."""
    option: str
    """The option of `trialtree sweep` that adds them, as it is typed in a shell."""
    search_option: str
    """The same for the search that the sweep confirms, if there is one."""


def estimate(judgement: Judgement, family: int) -> list[str]:
    """Say what deciding an open claim would take, if `family` comparisons are open in all."""
    findings = judgement.open
    if not _is_estimable(findings):
        return []
    if (total := _seeds_for(findings, family)) is None:
        fix = [] if findings[0].margin else ["A `margin` may show that it does not matter."]
        return [f"A difference this unclear would take over {MAX_SEEDS} seeds to decide.", *fix]
    more = total - min(finding.comparison.seeds for finding in findings)
    return [f"Deciding it would take about {count(more, 'more seed')}, {total} in all."]


def advice(results: Results, judgements: Sequence[Judgement]) -> Advice | None:
    """Return the rounds that would decide open claims, or None if the sweep needs no others."""
    claims = [judgement.open for judgement in judgements if judgement.open]
    findings = {finding for claim in claims for finding in claim}
    seeds, limit = results.spec.all_seeds, max(results.rounds, default=0)
    has_more = any(f.comparison.seeds < limit and not f.is_futile for f in findings)
    has_more |= not limit and len(results.axes["seed"]) < len(seeds)
    if has_more or isinstance(results.sweep, CombinedSweep):
        return None
    needs = [_seeds_for(c, len(findings)) if _is_estimable(c) else FIRST_MAX for c in claims]
    if not (possible := [max(need, len(seeds) + 1) for need in needs if need]):
        return None
    if (most := max((n for n in possible if n <= AFFORDABLE), default=min(possible))) > MAX_SEEDS:
        return None
    setting, least = f"seeds.max={most}", min(results.rounds, default=MIN_SEEDS)
    if not results.rounds:
        first = "" if Rounds(max=most).seeds[: len(seeds)] == seeds else f", first: {list(seeds)}"
        setting = f"seeds={{max: {most}{first}}}"
    cost = _cost(results.whole, [run for f in findings for run in f.comparison.runs], least, most)
    fresh = f"search.confirm_seeds={{min: {least}, max: {most}}}"
    purpose = f"To add seeds for {count(len(claims), 'open claim')} (at most {cost})"
    return Advice(purpose, *(f"--set {shlex.quote(each)}" for each in (setting, fresh)))


def _is_estimable(findings: Sequence[Finding]) -> bool:
    return not any(finding.comparison.obstacle for finding in findings)


def _seeds_for(findings: Sequence[Finding], family: int) -> int | None:
    """Return the seeds that would decide a claim, or None if rounds can't have so many.

    The observed means and spreads are taken to be the true ones. One rival can contradict a claim,
    but all must support it.
    """

    def needed(finding: Finding, verdict: str) -> int:
        c, effect = finding.comparison, finding.effects[verdict]
        enough = (
            n
            for n in range(c.seeds + 1, MAX_SEEDS + 1)
            if not c.looks.is_early(n)
            and sequential.power(effect, n, c.looks.level(n, LEVEL / 2 / family)) >= POWER
        )
        return next(enough, MAX_SEEDS + 1)

    support = max(needed(finding, SUPPORTED) for finding in findings)
    total = min(support, *(needed(finding, CONTRADICTED) for finding in findings))
    return total if total <= MAX_SEEDS else None


def _cost(results: Results, compared: Sequence[Run], least: int, most: int) -> str:
    """Describe the trials and time that give `compared` the most seeds, and the rest the least."""

    def point(run: Run) -> tuple[str, ...]:
        return tuple(value for axis, value in run.place.items() if axis != "seed")

    runs, points = (
        [r for r in results.runs if r.record.status == "finished"],
        {*map(point, compared)},
    )
    have = Counter(map(point, runs))
    missing = {p: max((most if p in points else least) - n, 0) for p, n in have.items()}
    seeds_of: dict[str, set[str]] = {}
    seconds: dict[str, float] = {}
    for run in runs:
        for use in run.record.stages:
            seeds_of.setdefault(use.key, set()).add(run.place["seed"])
            further = use.seconds * missing[point(run)] / have[point(run)]
            seconds[use.key] = max(seconds.get(use.key, 0.0), further)
    # A stage that several seeds used does not depend on the seed, so new seeds reuse it too.
    total = sum(time for key, time in seconds.items() if len(seeds_of[key]) == 1)
    trials, size = count(sum(missing.values()), "trial"), results.sweep.record.resources
    if gpus := size.get("gpus", 0) * size.get("workers", 1):
        return f"{trials}, about {total * gpus / 3600:,.2f} GPU-hours"
    return trials + (f", about {duration(total)} of worker time" if total else "")
