"""Spends runs on an edit until it has a verdict, and keeps the series of tries in the store."""

import itertools
import math
import operator
import statistics
import time

from trialtree.commands.compare.side import Side
from trialtree.core import metric_names
from trialtree.errors import TrialtreeError
from trialtree.report.stats import edits
from trialtree.report.stats.edits import Judgement
from trialtree.report.stats.significance import ALPHA
from trialtree.store.leases import Claims, leased
from trialtree.store.records import Cost, Try
from trialtree.store.store import Store
from trialtree.values import codec

FIRST_FRESH_SEED = 10_001
IDENTICAL = Judgement("identical", 0.0, (0.0, 0.0), "The edit changes nothing that is computed.")
SEEDLESS = Judgement(
    "undecided",
    reason="The new code gives the same results at every seed, so its score may be one lucky "
    "draw. Let the seed reach its random generators.",
)


class Referee:
    """Judges `new` against `old`. The try is `entry`, which it fills in and stores."""

    def __init__(self, old: Side, new: Side, entry: Try, store: Store) -> None:
        self.old, self.new, self.entry, self._store = old, new, entry, store
        self.is_repeat = False
        """Whether the verdict is that of an earlier command."""
        self._earlier_cost = Cost()

    @property
    def seeds(self) -> list[int]:
        """The seeds at which the old code may have runs, or should get them, in that order."""
        tries = self._store.tries(self.entry.series)
        recent = [seed for each in [t for t in tries if t.seeds][-3:] for seed in each.seeds]
        listed = [*self.old.plan.sweep.spec.all_seeds[:20], *range(1, edits.OLD_RUNS + 1)]
        return list(dict.fromkeys([*listed, *recent]))

    def first_run(self) -> int:
        """Return a seed at which the old code has a run, after running it if there is none."""
        seed = next(iter(self.old.stored(self.seeds) or self.seeds))
        self.old.run([seed])
        return seed

    def judge(self) -> None:
        """Give the try its verdict. If `Stopped` is raised, the same question resumes it."""
        entry = self.entry
        if not self.recall():
            entry.seed = self.first_run()
            found = self._screen() if not entry.is_final else Judgement(None)
            self.new.run([entry.seed])
            entry.old, entry.new = self.old.identity(entry.seed), self.new.identity(entry.seed)
            if not self.recall():
                self._register(IDENTICAL if entry.old == entry.new else found)
        try:
            for n in edits.LOOKS.design:
                if self.entry.verdict is None and n > len(self.entry.differences):
                    self.is_repeat = False
                    self._take(self._confirm(self.entry.seeds[:n]))
        finally:
            if not self.is_repeat:
                self.save()

    def save(self) -> None:
        """Write the try, with all that it has cost so far."""
        self.entry.cost = self._earlier_cost + self.old.cost + self.new.cost
        self._store.put_try(self.entry)

    def recall(self) -> bool:
        """Go on with an earlier try of the same edit, if there is one."""
        wanted, question = self.entry, operator.attrgetter("metric", "sign", "is_final")
        tries = [t for t in self._store.tries(wanted.series) if question(t) == question(wanted)]
        # Its trials get other ids when a variant is renamed, though their stages are still stored.
        if seeds := [earlier.seed for earlier in tries if earlier.diff == wanted.diff][-1:]:
            self.old.run(seeds)
            self.new.run(seeds)
        for earlier in tries:
            sides, seed = ((self.old, earlier.old), (self.new, earlier.new)), earlier.seed
            if all(side.stored([seed]) and side.identity(seed) == then for side, then in sides):
                self.entry, self._earlier_cost, self.is_repeat = earlier, earlier.cost, True
                return True
        return False

    def _screen(self) -> Judgement:
        old, new, entry = self.old, self.new, self.entry
        if new.stored([entry.seed]) and new.identity(entry.seed) == old.identity(entry.seed):
            entry.score = old.score(entry.seed, entry.metric)
            return IDENTICAL
        seeds = list(dict.fromkeys([*old.stored(self.seeds), *self.seeds]))
        old.run(seeds[: edits.OLD_RUNS])
        scores = {seed: self._old_score(seed) for seed in old.stored(seeds)}
        entry.seed = edits.screening_seed(scores)
        new.run([entry.seed])
        entry.score = new.score(entry.seed, entry.metric)
        tries = self._store.tries(entry.series)
        earlier = [each.differences for each in tries if each.metric == entry.metric]
        return edits.screen(entry.sign * entry.score, scores, earlier)

    def _register(self, found: Judgement) -> None:
        """Add the try to its series. A promising one gets its level and its fresh seeds."""
        entry, store = self.entry, self._store
        self._take(found)
        with leased(store) as lease, Claims(store, lease.owner).held(f"tries-{entry.series}"):
            tries = store.tries(entry.series)
            entry.number, entry.time = 1 + (tries[-1].number if tries else 0), time.time()
            if found.verdict is None:
                tested = [each for each in tries if each.seeds and not each.is_final]
                better = sum(each.verdict == "better" for each in tested)
                entry.level = ALPHA / 2 if entry.is_final else edits.level(len(tested), better)
                used = {seed for each in tries for seed in (each.seed, *each.seeds)}
                for side in (self.old, self.new):
                    used.update(side.plan.sweep.spec.all_seeds)
                fresh = itertools.filterfalse(used.__contains__, itertools.count(FIRST_FRESH_SEED))
                entry.seeds = list(itertools.islice(fresh, edits.LOOKS.design[-1]))
            store.put_try(entry)

    def _confirm(self, seeds: list[int]) -> Judgement:
        entry, look = self.entry, edits.LOOKS.design.index(len(seeds))
        # Each change of side starts Ray again, so the side that ran last goes first.
        for side in (self.new, self.old)[:: -1 if look % 2 else 1]:
            side.run(seeds)
        old = list(map(self._old_score, seeds))
        new = [entry.sign * self.new.score(seed, entry.metric) for seed in seeds]
        entry.differences = [b - a for a, b in zip(old, new, strict=True) if math.isfinite(b)]
        entry.score = entry.sign * statistics.fmean(new)
        found = edits.confirm(old, new, entry.level)
        if found.verdict in ("better", None) and len(set(map(self._outputs, seeds))) == 1:
            return SEEDLESS
        return found

    def _outputs(self, seed: int) -> str:
        """Return a hash of the scores and curves of a run of the new code."""
        records = self.new.records(seed)
        values = [item for record in records for item in record.metrics.items()]
        values += [(point.name, point.value) for record in records for point in record.points]
        return codec.digest([repr(value) for name, value in values if self._is_score(name)])

    def _is_score(self, name: str) -> bool:
        """Return whether a metric tells of the model, as the seed or the memory in use don't."""
        is_known = metric_names.sign(name) is not None and not metric_names.is_timing(name)
        return is_known or name == self.entry.metric

    def _old_score(self, seed: int) -> float:
        if not math.isfinite(score := self.old.score(seed, self.entry.metric)):
            raise TrialtreeError(
                f"{self.old.name} gives no finite {self.entry.metric} at seed {seed}, so nothing "
                "can be measured against it. Commit the code that mends that."
            )
        return self.entry.sign * score

    def _take(self, found: Judgement) -> None:
        entry, sign = self.entry, self.entry.sign
        entry.verdict, entry.reason = found.verdict, found.reason
        entry.effect = None if found.gain is None else sign * found.gain + 0.0
        entry.interval = found.interval and sorted(sign * end + 0.0 for end in found.interval)
        if entry.score is not None and not math.isfinite(entry.score):
            entry.score = None
