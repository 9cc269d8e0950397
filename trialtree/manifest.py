"""Writes a sweep's own record: what it is, which trials it has, and the code that they ran."""

import sys
import time
from collections.abc import Iterable, Mapping
from importlib import metadata

from trialtree.blob import Blob
from trialtree.claims import Claims
from trialtree.credentials import without_password
from trialtree.plan import Plan, Trial
from trialtree.records import Listed, SweepRecord


class Manifest:
    """Trials of earlier commands stay listed while the sweep still declares them alike. So
    commands with different `--only` add up to one table."""

    def __init__(self, plan: Plan, claims: Claims) -> None:
        self._plan, self._claims, self._store = plan, claims, claims.store
        sweep, source = plan.sweep, Blob(plan.sources.texts())
        self._store.put_blobs([source])
        installed = {d.name: d.version for d in reversed(list(metadata.distributions())) if d.name}
        self.record = SweepRecord(
            id=plan.id,
            name=sweep.name,
            profile=sweep.profile,
            share=plan.share,
            spec=sweep.spec.model_dump(mode="json", exclude_unset=True, exclude={"profiles"}),
            folder=str(sweep.folder),
            command=[without_password(argument) for argument in sys.argv[1:]],
            notes=plan.notes,
            provenance=plan.trials[0].provenance,
            resources={k: v for k, v in vars(plan.slot).items() if k != "capacity"},
            code=plan.sources.fingerprint(sweep.spec.trainable.partition(":")[0]),
            source=source.name,
            libraries=dict(sorted(installed.items())),
            trials=[],
            total=0,
            time=time.time(),
        )

    def save(
        self, trials: Iterable[Trial], total: int, run_ids: Mapping[str, str | None] | None = None
    ) -> None:
        """List this command's trials, of `total` that it will have."""
        record, run_ids = self.record, run_ids or {}
        with self._claims.held(f"sweep-{record.id}"):
            old = self._store.sweep(record.id)
            known = {(t.id, t.version): t.run_id for t in old.trials} if old else {}
            ours = {
                t.id: Listed(t.id, t.version, t.axes, run_ids.get(t.id) or known.get(key))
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
            self._store.put_sweep(record)

    def conclude(self, text: str, files: Mapping[str, bytes]) -> None:
        """The next `save` keeps them."""
        blobs = {name: Blob.of_bytes(data) for name, data in files.items()}
        self._store.put_blobs(blobs.values())
        self.record.text, self.record.files = text, {name: b.name for name, b in blobs.items()}

    def _kept(self, old: SweepRecord, ours: Mapping[str, Listed]) -> list[Listed]:
        record, spec = self.record, self._plan.sweep.spec
        data = {k: v for k, v in record.provenance.items() if k.startswith("data.")}
        changed = any(t.id in ours and ours[t.id].version != t.version for t in old.trials)
        changed |= any(old.provenance.get(name, value) != value for name, value in data.items())
        if spec.search or changed or (old.code, old.resources) != (record.code, record.resources):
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

    def _declared(self, trial: Listed) -> bool:
        spec = self._plan.sweep.spec
        on_grid = all(trial.axes[axis] in values for axis, values in spec.grid.items())
        return on_grid and trial.axes["seed"] in spec.seeds
