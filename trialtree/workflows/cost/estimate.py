"""From walks and recorded timings to ranges of time, GPU-hours, disk and price."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trialtree.core.trial import Trial
from trialtree.execution.context import SweepContext
from trialtree.planning.plan import Plan
from trialtree.store.records import Timing
from trialtree.store.store import Store
from trialtree.store.timings import Timings
from trialtree.workflows.cost import cache_misses
from trialtree.workflows.cost.dry_run import DryRun, Need, Walk

MARGIN = 1.25
"""For machines, whose pace varies from hour to hour."""
SMOKE_MARGIN = 2.0
"""A smoke run has few steps, on the longest rows, with a model that hasn't learnt to stop."""


class Range(NamedTuple):
    low: float
    high: float | None
    """None where no bound is known."""

    def times(self, factor: float) -> "Range":
        return Range(self.low * factor, None if self.high is None else self.high * factor)


NOTHING = Range(0, 0)


@dataclass
class Estimate:
    trials: int
    stored_trials: int
    stored_stages: int
    stages: Range = NOTHING
    training_stages: Range = NOTHING
    worker_seconds: Range = NOTHING
    seconds: Range = NOTHING
    gpu_hours: Range = NOTHING
    disk_bytes: Range = NOTHING
    untimed: list[str] = field(default_factory=list)
    """Stages to run, of which nothing comparable has been timed."""
    from_smoke: bool = False
    unseen: list[str] = field(default_factory=list)
    """Stages beyond which trials could not be followed."""
    not_reused: list[str] = field(default_factory=list)


def estimate(
    plans: Sequence[Plan], store: Store, trials: Sequence[Trial], perhaps: Sequence[Trial] = ()
) -> Estimate:
    """The cost of `trials`. Those under `perhaps` count towards the high ends alone."""
    records = {t.id: store.finished_trial(t.id, t.version) for t in (*trials, *perhaps)}
    done = [record for trial in trials if (record := records[trial.id])]
    stored = {use.key for record in done for use in record.stages}
    result = Estimate(len(trials), len(done), len(stored))
    certain, possible = ([t for t in some if not records[t.id]] for some in (trials, perhaps))
    if not certain + possible:
        return result

    inputs = {name: blob for plan in plans for name, blob in plan.blobs.items()}
    rehearsal = DryRun(SweepContext.of(plans[0], store), inputs, Timings(store), done)
    if rehearsal.has_stages:
        thrifty = rehearsal.walk(certain, costly=False)
        costly = rehearsal.walk(certain + possible, costly=True)
    else:
        thrifty = costly = Walk(cut_short={"the trainable's start"})
    result.stored_stages = len(stored | thrifty.stored)
    result.unseen = sorted(thrifty.cut_short | costly.cut_short)
    result.not_reused = cache_misses.reasons(rehearsal, thrifty.first_needs.values())

    rates = _Rates(rehearsal)
    low, high = _Totals(thrifty, rates, high=False), _Totals(costly, rates, high=True)
    result.untimed, result.from_smoke = sorted(rates.untimed), rates.from_smoke
    counted, timed = not result.unseen, not (result.unseen or result.untimed)

    def span(a: float, b: float, bounded: bool) -> Range:
        return Range(min(a, b) if bounded else a, max(a, b) if bounded else None)

    group_spec = plans[0].group_spec
    result.stages = span(len(thrifty.needs), len(costly.needs), counted)
    result.training_stages = span(low.training, high.training, counted)
    result.disk_bytes = span(low.size, high.size, timed)
    result.worker_seconds = span(low.seconds, high.seconds, timed)
    # Graham's bound: workers that never idle while a stage waits are done by then.
    longest = high.seconds / group_spec.capacity + high.chain * (1 - 1 / group_spec.capacity)
    result.seconds = span(max(low.seconds / group_spec.capacity, low.chain), longest, timed)
    if group_spec.gpus:
        groups = min(group_spec.capacity, len(certain + possible))
        result.gpu_hours = span(low.seconds, longest * groups, timed)
        result.gpu_hours = result.gpu_hours.times(group_spec.workers * group_spec.gpus / 3600)
    return result


class _Rates:
    """The timings that compare with a need. Those of real stages displace a smoke run's."""

    def __init__(self, rehearsal: DryRun) -> None:
        self._rehearsal = rehearsal
        self.untimed: set[str] = set()
        self.from_smoke = False

    def of(self, need: Need) -> list[Timing]:
        alike = [t for t in self._rehearsal.timings(need.stage.path) if t.kind == need.load.kind]
        # Without a sketch, nothing says how much longer the real stage is than the short one.
        timings = [t for t in alike if not t.smoke] or (alike if need.sketched else [])
        if not timings:
            self.untimed.add(need.stage.name)
        self.from_smoke |= any(timing.smoke for timing in timings)
        return timings


class _Totals:
    def __init__(self, walk: Walk, rates: _Rates, *, high: bool) -> None:
        kinds: dict[str, list[str]] = defaultdict(list)
        for key, need in walk.needs.items():
            kinds[need.load.kind].append(key)
        seconds, self.size = dict.fromkeys(walk.needs, 0.0), 0
        for keys in kinds.values():
            if not (timings := rates.of(walk.needs[keys[0]])):
                continue
            works = [walk.needs[key].load.work for key in keys]
            mean = sum(works) / len(works)
            # One timing stands for the kind: a fast or a slow one, but no outlier.
            timings.sort(key=lambda timing: _seconds(timing, mean))
            chosen = timings[-1 - len(timings) // 10 if high else len(timings) // 10]
            margin = SMOKE_MARGIN if chosen.smoke else MARGIN
            for key, work in zip(keys, works, strict=True):
                seconds[key] = _seconds(chosen, work) * (margin if high else 1 / margin)
            self.size += len(keys) * (max if high else min)(timing.size for timing in timings)
        self.seconds = sum(seconds.values())
        self.chain = max((sum(map(seconds.__getitem__, set(c))) for c in walk.chains), default=0.0)
        self.training = sum(need.stage.on == "group" for need in walk.needs.values())


def _seconds(timing: Timing, work: float) -> float:
    growing = timing.seconds - timing.setup_seconds
    return timing.setup_seconds + growing * (work / timing.work if timing.work else 1.0)
