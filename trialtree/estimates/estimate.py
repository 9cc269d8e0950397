"""Bounds on a sweep's time, GPU-hours and disk space, from a dry run and recorded timings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trialtree.core.trial import Trial
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.estimates import cache_misses
from trialtree.estimates.dry_run import TRAINABLE_START, DryRun, Need, Walk, trains
from trialtree.execution.context import SweepContext
from trialtree.planning.plan import Plan
from trialtree.store.records import Timing
from trialtree.store.store import Store
from trialtree.store.timings import Timings

MARGIN = 1.25
"""The factor that widens each time estimate, because a machine's speed varies over time."""
SMOKE_MARGIN = 2.0
"""The wider margin for timings from a smoke run.

Such a run takes few steps, on the longest rows, with a model that hasn't learnt when to stop
generating.
"""


class Range(NamedTuple):
    """A lower and an upper bound."""

    low: float
    high: float | None
    """The upper bound, or None if none is known."""

    def times(self, factor: float) -> "Range":
        """Return the range with both bounds multiplied by `factor`."""
        return Range(self.low * factor, None if self.high is None else self.high * factor)


NOTHING = Range(0, 0)


@dataclass
class Estimate:
    """How much of a sweep is stored, and bounds on the cost of running the rest."""

    trials: int
    stored_trials: int
    stored_stages: int
    stages: Range = NOTHING
    training_stages: Range = NOTHING
    passes: Range = NOTHING
    """The examples to train on, each as often as it is seen. It needs no timings."""
    worker_seconds: Range = NOTHING
    seconds: Range = NOTHING
    gpu_hours: Range = NOTHING
    disk_bytes: Range = NOTHING
    uses_gpus: bool = False
    starts_on_default: bool = False
    """Whether some trial's first stage to run needs the sweep's own worker groups."""
    untimed: list[str] = field(default_factory=list)
    """The names of the stages to run that have no comparable timing."""
    from_smoke: bool = False
    """Whether any time is scaled up from a smoke run."""
    unseen: list[str] = field(default_factory=list)
    """The names of the stages after which the dry run could not follow some trial."""
    not_reused: list[str] = field(default_factory=list)
    """The reasons why stages that resemble stored ones must run."""
    inputs_changed: bool = False
    """Whether a file or a variable that a stored stage used has changed."""
    errors: dict[str, list[str]] = field(default_factory=dict)
    """The names of the trials whose trainable raised in the dry run, by the error."""


def estimate(
    plans: Sequence[Plan], store: Store, trials: Sequence[Trial], optional: Sequence[Trial] = ()
) -> Estimate:
    """Estimate the cost of `trials`. The `optional` trials count only towards the upper bounds."""
    records = {t.id: store.finished_trial(t.id, t.version) for t in (*trials, *optional)}
    done = [record for trial in trials if (record := records[trial.id])]
    stored = {use.key for record in done for use in record.stages}
    result = Estimate(len(trials), len(done), len(stored))
    certain = [trial for trial in trials if not records[trial.id]]
    possible = [trial for trial in optional if not records[trial.id]]
    if not certain + possible:
        return result

    inputs = {name: blob for plan in plans for name, blob in plan.blobs.items()}
    dry_run = DryRun(SweepContext.of(plans[0], store), inputs, Timings(store), done)
    if plans[0].project.trials.has_stages:  # Otherwise a call would do all the work.
        cheap = costly = dry_run.walk(certain, costly=False)
        if possible or not plans[0].sweep.spec.all_steps:  # Steps make no decisions.
            costly = dry_run.walk(certain + possible, costly=True)
    else:
        cheap = costly = Walk(cut_short={TRAINABLE_START})
    result.stored_stages = len(stored | cheap.stored)
    result.unseen = sorted(cheap.cut_short | costly.cut_short)
    result.not_reused = cache_misses.reasons(dry_run, cheap.first_needs.values())
    explained = {change for call in cheap.first_needs.values() for change in call.changes}
    result.inputs_changed = bool(explained)
    if rest := sorted({change for trial in certain for change in trial.changes} - explained):
        result.not_reused.append(f"trials: {cache_misses.abridged(rest)}")
    result.errors = costly.errors | cheap.errors

    low, high = _Totals(cheap, dry_run, high=False), _Totals(costly, dry_run, high=True)
    result.untimed = sorted(low.untimed | high.untimed)
    result.from_smoke = low.from_smoke or high.from_smoke
    counted, timed = not result.unseen, not (result.unseen or result.untimed)

    def span(a: float, b: float, bounded: bool) -> Range:
        return Range(min(a, b), max(a, b)) if bounded else Range(a, None)

    default, machine = plans[0].group_spec, plans[0].machine
    result.starts_on_default = any(
        call.request.group_spec.host(default, machine.scale) == default
        for call in cheap.first_needs.values()
    )
    result.stages = span(len(cheap.needs), len(costly.needs), counted)
    result.training_stages = span(low.training, high.training, counted)
    result.passes = span(low.passes, high.passes, counted and high.all_have_passes)
    result.disk_bytes = span(low.size, high.size, timed)
    result.worker_seconds = span(low.seconds, high.seconds, timed)
    # Graham's bound: the longest time that workers can take if none idles while a stage waits.
    # At worst, groups of different sizes take turns, and a small stage blocks a default group.
    slots = {spec: min(spec.capacity, default.capacity) for spec in high.by_spec}
    longest = sum(seconds / slots[spec] for spec, seconds in high.by_spec.items())
    longest += high.chain * (1 - 1 / max(slots.values(), default=1))
    shortest = max([low.chain, *(s / spec.capacity for spec, s in low.by_spec.items())])
    result.seconds = span(shortest, longest, timed)
    hosts = {spec.host(default, machine.scale) for spec in high.by_spec}
    hosts |= {default} if result.unseen else set()
    result.uses_gpus = any(host.gpus for host in hosts)
    if result.uses_gpus:
        used = sum(seconds * spec.workers * spec.gpus for spec, seconds in low.by_spec.items())
        held = sum(min(h.capacity, len(certain + possible)) * h.workers * h.gpus for h in hosts)
        result.gpu_hours = span(used, longest * min(held, len(machine.gpus)), timed)
        result.gpu_hours = result.gpu_hours.times(1 / 3600)
    return result


def _timings(dry_run: DryRun, need: Need) -> list[Timing]:
    """Return the timings comparable to `need`, using a smoke run's only if no others exist."""
    comparable = [t for t in dry_run.timings(need.stage.path) if t.kind == need.workload.kind]
    # Without a sketch, nothing says how much longer the real stage is than the short one.
    return [t for t in comparable if not t.smoke] or (comparable if need.sketched else [])


class _Totals:
    """The time and disk space of a walk's stages, as upper bounds if `high` or as lower bounds."""

    def __init__(self, walk: Walk, dry_run: DryRun, *, high: bool) -> None:
        kinds: dict[str, list[str]] = defaultdict(list)
        for key, need in walk.needs.items():
            kinds[need.workload.kind].append(key)
        seconds, self.size = dict.fromkeys(walk.needs, 0.0), 0
        self.untimed, self.from_smoke = set[str](), False
        for keys in kinds.values():
            if not (timings := _timings(dry_run, walk.needs[keys[0]])):
                self.untimed.add(walk.needs[keys[0]].stage.name)
                continue
            self.from_smoke |= any(timing.smoke for timing in timings)
            works = [walk.needs[key].workload.work for key in keys]
            mean = sum(works) / len(works)
            # Use the 90th or the 10th percentile, so that an outlier doesn't set the bound.
            timings.sort(key=lambda timing: timing.scaled_to(mean))
            tenth = len(timings) // 10
            chosen = timings[-1 - tenth] if high else timings[tenth]
            margin = SMOKE_MARGIN if chosen.smoke else MARGIN
            for key, work in zip(keys, works, strict=True):
                seconds[key] = chosen.scaled_to(work) * (margin if high else 1 / margin)
            sizes = [timing.size for timing in timings]
            self.size += len(keys) * (max(sizes) if high else min(sizes))
        self.seconds = sum(seconds.values())
        self.by_spec: dict[WorkerGroupSpec, float] = defaultdict(float)
        """The seconds of the stages of each size."""
        for key, need in walk.needs.items():
            self.by_spec[need.group_spec] += seconds[key]
        self.chain = max(
            (sum(seconds[key] for key in set(chain)) for chain in walk.chains), default=0.0
        )
        """The seconds that the slowest trial's stages take, one after another."""
        training = [n for n in walk.needs.values() if trains(n.stage)]
        self.training = len(training)
        self.passes = sum(need.passes or 0 for need in walk.needs.values())
        self.all_have_passes = all(need.passes is not None for need in training)
