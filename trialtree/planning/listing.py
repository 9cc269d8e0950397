"""A new record of a sweep, and the trials of earlier commands that it goes on listing."""

import time
from collections.abc import Mapping

from trialtree.core.arguments import command_line
from trialtree.core.redaction import concealed_argument, without_password
from trialtree.errors import DamageError
from trialtree.planning.looks import looks_so_far
from trialtree.planning.plan import Plan
from trialtree.store.records import SweepRecord, TrialRef
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import schema


class Listing:
    """The trials that a command's table counts. This only reads the store.

    Trials from earlier commands stay listed as long as the sweep still declares them in the same
    way, so commands with different `--only` options add up to one table.
    """

    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store = plan, store
        sweep, origin = plan.sweep, plan.origin
        self.record = SweepRecord(
            id=plan.id,
            name=sweep.name,
            profile=sweep.profile,
            share=plan.share,
            spec=sweep.spec.model_dump(mode="json", exclude_unset=True, exclude={"profiles"}),
            folder=str(sweep.folder),
            command=[without_password(concealed_argument(word)) for word in command_line()],
            notes=plan.notes,
            provenance=(origin or plan.trials[0]).provenance,
            resources={
                k: getattr(plan.group_spec, k) for k in ("workers", "cpus", "gpus", "device")
            },
            code=origin.code if origin else plan.code,
            source="",
            libraries={},
            trials=[],
            total=0,
            time=time.time(),
            user=plan.user,
        )
        if previous := self.previous_record():
            self.record.looks = looks_so_far(StoredSweep(store, previous))

    def previous_record(self) -> SweepRecord | None:
        """Return the record that this command continues, as it is in the store now."""
        record, origin = self.record, self._plan.origin
        number = record.version or (origin.version if origin else 0)
        latest = self._store.sweep(record.id)
        previous = self._store.version(record.name, number) if number else latest
        for old in filter(None, (latest, previous)):
            schema.stored(old)  # Raises before a newer version's keys can be overwritten.
        return previous

    def _is_outdated(self, old: SweepRecord, current: Mapping[str, TrialRef]) -> bool:
        """Return whether the code, data or hardware have changed since `old` was written."""
        record, origin = self.record, self._plan.origin
        if origin and old.version in (origin.version, record.version):
            return False
        data = {k: v for k, v in record.provenance.items() if k.startswith("data.")}
        changed = any(t.id in current and current[t.id].version != t.version for t in old.trials)
        changed |= any(old.provenance.get(name, value) != value for name, value in data.items())
        changed |= any(old.resources[k] != v for k, v in record.resources.items() if k != "device")
        if changed or old.code != record.code:
            return True
        try:
            return not self._plan.snapshot.agrees_with(self._store.blob(old.source).load())
        except DamageError:
            return True

    def carried_over(
        self, old: SweepRecord | None, current: Mapping[str, TrialRef]
    ) -> list[TrialRef]:
        """Return the trials of `old` that stay listed although this command does not run them."""
        record, spec = self.record, self._plan.sweep.spec
        if not old or spec.search or self._is_outdated(old, current):
            return []
        axes = list(self._plan.axes[0])
        before, now = old.spec.get("variants", {}), record.spec.get("variants", {})
        unchanged = [name for name in spec.variants if before.get(name) == now.get(name)]
        if old.spec.get("tuning") != record.spec.get("tuning"):
            return []
        return [
            trial
            for trial in old.trials
            if trial.id not in current
            and list(trial.axes) == axes
            and trial.axes["variant"] in unchanged
            and self._is_declared(trial)
            and self._plan.still_holds(trial)
        ]

    def _is_declared(self, trial: TrialRef) -> bool:
        """Return whether the sweep file still lists the trial's seed and grid values."""
        spec = self._plan.sweep.spec
        on_grid = all(trial.axes[axis] in values for axis, values in spec.grid.items())
        return on_grid and trial.axes["seed"] in spec.all_seeds
