"""Writes a sweep's own record: what it is, which trials it has, and the code that they ran."""

import sys
import time
from collections.abc import Iterable, Mapping
from importlib import metadata

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.errors import DamageError
from trialtree.core.redaction import without_password
from trialtree.core.trial import Trial
from trialtree.planning.plan import Plan
from trialtree.store.leases import Claims
from trialtree.store.records import SweepRecord, TrialRef


def installed() -> dict[str, str]:
    """The version of every library, as this process would import it."""
    found = {d.name: d.version for d in reversed(list(metadata.distributions())) if d.name}
    return dict(sorted(found.items()))


class Manifest:
    """Trials of earlier commands stay listed while the sweep still declares them alike. So
    commands with different `--only` add up to one table. A command that would unlist a finished
    trial starts a new version of the sweep, and so leaves the last one as it was."""

    def __init__(self, plan: Plan, claims: Claims) -> None:
        self._plan, self._claims, self._store = plan, claims, claims.store
        sweep, origin = plan.sweep, plan.origin
        module = sweep.spec.trainable.partition(":")[0]
        self.record = SweepRecord(
            id=plan.id,
            name=sweep.name,
            profile=sweep.profile,
            share=plan.share,
            spec=sweep.spec.model_dump(mode="json", exclude_unset=True, exclude={"profiles"}),
            folder=str(sweep.folder),
            command=[without_password(argument) for argument in sys.argv[1:]],
            notes=plan.notes,
            provenance=(origin or plan.trials[0]).provenance,
            resources={k: v for k, v in vars(plan.group_spec).items() if k != "capacity"},
            code=origin.code if origin else plan.snapshot.fingerprint(module),
            source=self._kept_source(),
            libraries=origin.libraries if origin else installed(),
            trials=[],
            total=0,
            time=time.time(),
        )

    def save(
        self, trials: Iterable[Trial], total: int, run_ids: Mapping[str, str | None] | None = None
    ) -> None:
        """List this command's trials, of `total` that it will have."""
        record, run_ids = self.record, run_ids or {}
        record.source = self._kept_source()  # A search's points may have brought in modules.
        with self._claims.held(f"sweep-{codec.digest(record.name)[:16]}"):
            old = self._earlier()
            known = {(t.id, t.version): t.run_id for t in old.trials} if old else {}
            ours = {
                t.id: TrialRef(t.id, t.version, t.axes, run_ids.get(t.id) or known.get(key))
                for t in trials
                for key in [(t.id, t.version)]
            }
            kept = self._kept(old, ours) if old else []
            variants = list(self._plan.sweep.spec.variants)
            record.trials = sorted(
                [*kept, *ours.values()], key=lambda t: variants.index(t.axes["variant"])
            )
            record.total, record.time = total + len(kept), time.time()
            if old:
                record.mlflow = record.mlflow or old.mlflow
                if kept:
                    record.notes = list(dict.fromkeys(record.notes + old.notes))
            if old and old.version and not self._unlists(old):
                record.version = old.version
            else:
                record.version = self._store.next_version(record.name)
            self._store.put_sweep(record)

    def conclude(self, text: str, files: Mapping[str, bytes]) -> None:
        """The next `save` keeps them."""
        blobs = {name: Blob.of_bytes(data) for name, data in files.items()}
        self._store.put_blobs(blobs.values())
        self.record.text, self.record.files = text, {name: b.name for name, b in blobs.items()}

    def _kept_source(self) -> str:
        source = Blob(self._plan.snapshot.texts())
        self._store.put_blobs([source])
        return source.name

    def _earlier(self) -> SweepRecord | None:
        """The record that this command goes on from, as it stands now."""
        record, origin = self.record, self._plan.origin
        if number := record.version or (origin and origin.version):
            return self._store.version(record.name, number)
        return self._store.sweep(record.id)

    def _unlists(self, old: SweepRecord) -> bool:
        record = self.record
        now = {trial.id: trial.version for trial in record.trials}
        lost = [trial for trial in old.trials if now.get(trial.id) != trial.version]
        if record.spec.get("search") and (old.code, old.spec) == (record.code, record.spec):
            # It lists the rest as it goes, unless `--only` leaves them out.
            axes = self._plan.axes
            lost = [
                trial
                for trial in lost
                if trial.id in now or not any(own.items() <= trial.axes.items() for own in axes)
            ]
        return any(self._store.finished_trial(trial.id, trial.version) for trial in lost)

    def _outdates(self, old: SweepRecord, ours: Mapping[str, TrialRef]) -> bool:
        """Whether the code, data or hardware have changed."""
        record, origin = self.record, self._plan.origin
        if origin and old.version in (origin.version, record.version):
            return False
        data = {k: v for k, v in record.provenance.items() if k.startswith("data.")}
        changed = any(t.id in ours and ours[t.id].version != t.version for t in old.trials)
        changed |= any(old.provenance.get(name, value) != value for name, value in data.items())
        if changed or (old.code, old.resources) != (record.code, record.resources):
            return True
        try:
            return not self._plan.snapshot.agrees_with(self._store.blob(old.source).load())
        except DamageError:
            return True

    def _kept(self, old: SweepRecord, ours: Mapping[str, TrialRef]) -> list[TrialRef]:
        record, spec = self.record, self._plan.sweep.spec
        if spec.search or self._outdates(old, ours):
            return []
        axes, before = list(self._plan.axes[0]), old.spec.get("variants", {})
        now = record.spec.get("variants", {})
        return [
            trial
            for trial in old.trials
            if trial.id not in ours and list(trial.axes) == axes
            for variant in [trial.axes["variant"]]
            if variant in spec.variants and before.get(variant) == now.get(variant)
            if self._declared(trial)
        ]

    def _declared(self, trial: TrialRef) -> bool:
        spec = self._plan.sweep.spec
        on_grid = all(trial.axes[axis] in values for axis, values in spec.grid.items())
        return on_grid and trial.axes["seed"] in spec.seeds
