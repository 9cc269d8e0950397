"""The table of verdicts on a sweep's claims, in full or with one short line for each claim."""

from collections.abc import Iterator

from trialtree.report.document import Cell, Table
from trialtree.report.numbers import count, listed, number
from trialtree.report.results import Results, run_ids
from trialtree.report.stats import further_seeds
from trialtree.report.stats.claims import CONTRADICTED, INCONCLUSIVE, Finding, Judgement, judge
from trialtree.report.stats.comparison import RULE, name_of_test
from trialtree.report.stats.earlier_versions import EarlierVersions
from trialtree.report.stats.significance import ALPHA, LEVEL
from trialtree.sweep_file.titles import profile_of


def verdicts(results: Results, *, brief: bool = False) -> Table | None:
    """Return the table of verdicts, or None if the sweep has no claims."""
    if not (judgements := judge(results)):
        return None
    family = len({finding for judgement in judgements.values() for finding in judgement.open})
    rows, earlier = [], EarlierVersions(results.sweep)
    for text, judgement in judgements.items():
        comparisons = [finding.comparison for finding in judgement.findings.values()]
        evidence = _gist(judgement) if brief else _evidence(results, judgement)
        evidence += _doubts(judgement)
        if versions := earlier.testing(comparisons):
            evidence.append(f"{count(versions, 'earlier version')} of the sweep tested it too.")
        if judgement.open and all(finding.is_futile for finding in judgement.open):
            evidence.append(f"A verdict within {results.rounds[-1]} seeds has become unlikely.")
        if judgement.open and not brief:
            evidence += further_seeds.estimate(judgement, family)
        runs = run_ids(run for comparison in comparisons for run in comparison.runs)
        verdict = Cell(judgement.verdict, bold=judgement.verdict != INCONCLUSIVE, runs=runs)
        rows.append([Cell(text), verdict, Cell(" ".join(evidence))])
    found = list(judgements.values())
    notes = [] if brief else _method(results, found)
    if not brief or any(judgement.verdict != INCONCLUSIVE for judgement in found):
        notes.append(_scope(results))
    return Table("claims", "Claims", ["claim", "verdict", "evidence"], rows, 1, notes)


def _gist(judgement: Judgement) -> list[str]:
    """Describe only the comparison on which a claim's verdict turns."""
    if not (findings := judgement.findings):
        return list(judgement.problems)

    def weakness(rival: str) -> tuple[bool, float]:
        return findings[rival].verdict == CONTRADICTED, findings[rival].corrected

    rival = max(findings, key=weakness)
    c = findings[rival].comparison
    remark = c.obstacle or f"{_strength(findings[rival])}, {count(c.seeds, 'seed')}"
    if c.looks.later and not c.obstacle:
        remark += f", allowing for {count(len(c.looks.within(c.seeds)) - 1, 'earlier look')}"
    return [f"{_distance(rival, findings[rival])} ({remark}).", *judgement.problems]


def _evidence(results: Results, judgement: Judgement) -> list[str]:
    """Return the sentences that describe a claim's comparisons."""
    if not (findings := judgement.findings):
        return list(judgement.problems)
    obstacles = {finding.comparison.obstacle for finding in findings.values()}
    common = obstacles.pop() if len(obstacles) == 1 else ""
    by_size: dict[str, list[str]] = {}
    for rival, finding in findings.items():
        remark = finding.comparison.obstacle or _strength(finding)
        part = _distance(rival, finding) + ("" if common else f" ({remark})")
        by_size.setdefault(finding.comparison.size, []).append(part)
    metric = results.shown(judgement.metric)
    if margin := next(iter(findings.values())).margin:
        metric += f" (margin {margin:g})"
    return [
        *([f"{common.capitalize()}."] if common else []),
        *(f"{metric} over {size}: {'; '.join(parts)}." for size, parts in by_size.items()),
        *judgement.problems,
    ]


def _strength(finding: Finding) -> str:
    """Give the p-value, unless the rule for early rounds has kept every look from counting."""
    c = finding.comparison
    if c.looks.is_early(c.seeds) and min(finding.p_values.values()) == 1:
        return "too unclear for an early verdict"
    return f"p = {finding.corrected:.2g}"


def _distance(rival: str, finding: Finding) -> str:
    """Give a difference in words, because the table of differences may subtract the other way."""
    if (mean := finding.comparison.mean) is None:
        return f"no value against {rival}"
    size = number(abs(mean), finding.comparison.places)
    return f"{size} {'below' if mean < 0 else 'above'} {rival}" if mean else f"level with {rival}"


def _doubts(judgement: Judgement) -> Iterator[str]:
    """Yield a sentence for the seeds that a mean would hide, and for those that it leaves out."""
    for rival, finding in judgement.findings.items():
        c = finding.comparison
        if seeds := c.outliers:
            subject = "seed {} lies" if len(seeds) == 1 else "seeds {} lie"
            yield f"Against {rival}, {subject.format(listed(seeds))} far from the others."
        if c.stalled:
            yield f"The further seeds against {rival} are incomplete: {c.stalled}."


def _method(results: Results, judgements: list[Judgement]) -> list[str]:
    findings = [finding for judgement in judgements for finding in judgement.findings.values()]
    notes = [
        f"A claim is supported if it holds against every alternative (p < {LEVEL}), and "
        "contradicted if the opposite holds against any. The p-values are from paired "
        f"{name_of_test(f.comparison for f in findings)} on the mean difference of each seed, "
        "with Holm's correction across all comparisons in this table. The error rate stays "
        f"within {ALPHA:.0%} if seeds are added. {RULE}"
    ]
    if any(finding.is_equality for finding in findings):
        notes.append("Equality is supported if two one-sided tests put it within the margin.")
    if any(finding.margin and not finding.is_equality for finding in findings):
        notes.append("A lead that is shown to be smaller than its margin contradicts a claim.")
    if advice := further_seeds.advice(results, judgements):
        noun, option = "sweep", advice.option
        if results.spec.tuning:
            noun, option = "search", advice.search_option
        notes.append(
            f"{advice.purpose}, run the {noun} again with {option}. Estimates of seeds "
            f"are for a power of {further_seeds.POWER:.0%} if the differences and spreads so far "
            "are the true ones, so they are rough."
        )
    return notes


def _scope(results: Results) -> str:
    if (profile := profile_of(results.sweep.record)) in ("", "paper"):
        if results.spec.tuning:
            return (
                "The verdicts hold for this test set and these settings. They allow for other "
                "seeds, not for other data or another search's winners."
            )
        return "The verdicts hold for this test set. They allow for other seeds, not other data."
    return f"The verdicts hold for the test set of this {profile} run, not for a published result."
