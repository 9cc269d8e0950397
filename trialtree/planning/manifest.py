"""The manifest, which records a sweep's definition, its trials and their code in the store."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import metadata

from trialtree.core.trial import Trial
from trialtree.errors import DamageError
from trialtree.planning.listing import Listing
from trialtree.planning.plan import Plan
from trialtree.store.leases import Claims
from trialtree.store.records import SweepRecord, TrialRef
from trialtree.values import codec
from trialtree.values.blob import Blob


def installed() -> dict[str, str]:
    """Return the version of every installed library, as this process would import it."""
    headers = [distribution.metadata for distribution in metadata.distributions()]
    found = {header["Name"]: header["Version"] for header in reversed(headers) if "Name" in header}
    return dict(sorted(found.items()))


class Manifest:
    """The writer of a sweep's record.

    A command that would drop a finished trial from the record's `Listing` starts a new version,
    and leaves the previous one unchanged.
    """

    def __init__(self, plan: Plan, claims: Claims) -> None:
        self._plan, self._claims, self._store = plan, claims, claims.store
        self._sources: dict[str, dict[str, str]] = {}
        self._seen: set[tuple[str, str]] = set()
        self._listing = Listing(plan, self._store)
        self.record = self._listing.record
        self.record.libraries = plan.origin.libraries if plan.origin else installed()

    def save(
        self, trials: Iterable[Trial], total: int, run_ids: Mapping[str, str | None] | None = None
    ) -> None:
        """Write the record, with this command's `trials` and the earlier ones that still apply.

        `total` is the number of trials that this command will have in the end. `run_ids` gives the
        MLflow run of each trial, by trial id.
        """
        record, run_ids = self.record, run_ids or {}
        with self._claims.held(f"sweep-{codec.digest(record.name)[:16]}"):
            old = self._listing.previous_record()
            known = {(t.id, t.version): t.run_id for t in old.trials} if old else {}
            current = {}
            for trial in trials:
                run_id = run_ids.get(trial.id) or known.get((trial.id, trial.version))
                current[trial.id] = TrialRef(trial.id, trial.version, trial.axes, run_id)
            kept = self._listing.carried_over(old, current)
            variants = list(self._plan.sweep.spec.variants)
            record.trials = sorted(
                [*kept, *current.values()], key=lambda t: variants.index(t.axes["variant"])
            )
            record.source = self._store_source()
            record.total, record.time = total + len(kept), time.time()
            if old:
                record.mlflow = record.mlflow or old.mlflow
                # A command that runs beside this one may have recorded a look.
                record.looks += [look for look in old.looks if look not in record.looks]
                if kept:
                    record.notes = list(dict.fromkeys(record.notes + old.notes))
            if old and old.version and not self._drops_finished_trial(old):
                record.version = old.version
            else:
                record.version = self._store.next_version(record.name)
            self._store.put_sweep(record)

    def conclude(self, text: str, files: Mapping[str, bytes]) -> None:
        """Add the sweep's final text and files to the record. The next `save` writes it."""
        blobs = {name: Blob.of_bytes(data) for name, data in files.items()}
        self._store.put_blobs(blobs.values())
        self.record.text, self.record.files = text, {name: b.name for name, b in blobs.items()}

    def _store_source(self) -> str:
        """Store the snapshot and the code that trials found as they ran, and return the blob."""
        names = set()
        for key in {(trial.id, trial.version) for trial in self.record.trials} - self._seen:
            if (record := self._store.trial(*key)) and record.status == "finished":
                self._seen.add(key)
                names.update(record.sources)
        for name in sorted(names):
            with suppress(DamageError):
                self._sources |= self._store.blob(name).load()
        source = Blob(dict(sorted((self._plan.snapshot.texts() | self._sources).items())))
        self._store.put_blobs([source])
        return source.name

    def _drops_finished_trial(self, old: SweepRecord) -> bool:
        """Return whether the new record omits a finished trial that `old` lists."""
        record = self.record
        now = {trial.id: trial.version for trial in record.trials}
        lost = [trial for trial in old.trials if now.get(trial.id) != trial.version]
        if record.spec.get("search") and (old.spec, old.code) == (record.spec, record.code):
            # A resumed search lists its other trials again, unless `--only` excludes them.
            axes = self._plan.axes
            lost = [
                trial
                for trial in lost
                if trial.id in now
                or not any(planned.items() <= trial.axes.items() for planned in axes)
            ]
        return any(self._store.finished_trial(trial.id, trial.version) for trial in lost)
