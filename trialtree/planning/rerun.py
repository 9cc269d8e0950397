"""Planning a stored sweep again, with the settings and the code that it ran with."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialtree.core.config import Setup
from trialtree.core.console import abridged
from trialtree.core.trial import Trial
from trialtree.environment.machine import Machine
from trialtree.errors import InputError
from trialtree.planning.manifest import installed
from trialtree.planning.plan import Plan
from trialtree.reuse.inputs import Checker
from trialtree.store.records import TrialRef
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import schema
from trialtree.sweep_file.nested import merge

MAX_LISTED = 8
_LIBRARIES = ("library ", "installed ")
_COMMIT_KEYS = ("commit", "uncommitted_edits")


class RerunPlan(Plan):
    """A plan that continues a stored sweep with its stored code.

    Finished trials are kept, even if the current libraries or hardware would give other results.
    """

    def __init__(
        self,
        stored: StoredSweep,
        settings: Sequence[str],
        setup: Setup,
        machine: Machine,
        *,
        only: Sequence[str] = (),
        share: bool = True,
    ) -> None:
        origin = self._origin = stored.record
        before = schema.stored(origin)  # A key of a newer version is not the user's mistake.
        self._finished = {
            trial_id: stored.trials[trial_id]
            for trial_id, record in stored.records.items()
            if record.status == "finished" and record.observed
        }
        self._records = stored.records
        self._by_config = {_config_key(t.config): t for t in reversed(self._finished.values())}
        self._versions_differ = False
        """Whether a new trial's code, inputs or hardware differ from those of old trials."""
        folder = Path(origin.folder) if Path(origin.folder).is_dir() else Path.cwd()
        spec = merge(origin.spec, {})
        spec.pop("folder", None)
        loaded = schema.resolve(spec, folder / f"{origin.name}.yaml", origin.profile, settings)
        if loaded.spec.trainable != before.trainable:
            raise InputError(
                "the trainable of a stored sweep can't be changed. Leave out --set trainable."
            )
        if loaded.spec.step_identities != before.step_identities:
            raise InputError(
                "the steps of a stored sweep can't be changed. Run the sweep file itself instead."
            )
        texts = stored.store.blob(origin.source).load()
        share = share and origin.share
        super().__init__(
            loaded,
            setup,
            machine,
            only=only,
            share=share,
            store=stored.store,
            stored_code=texts,
            continues=origin,
        )
        if self.id == origin.id:
            self.origin = origin
            self._check_same_inputs()
            self.notes = list(dict.fromkeys([*origin.notes, *self.notes, *self._caveat()]))

    def _versioned(self, trial: Trial, checker: Checker) -> Trial:
        """Return a trial with the stored commit. A finished trial also keeps its version."""
        trial = super()._versioned(trial, checker)
        before = self._origin.provenance
        provenance = {k: before[k] for k in _COMMIT_KEYS if k in before}
        provenance |= {k: v for k, v in trial.provenance.items() if k not in _COMMIT_KEYS}
        if sibling := self._by_config.get(_config_key(trial.config)):
            self._check_same_data(sibling.provenance, provenance)
        if (finished := self._finished.get(trial.id)) and finished.config == trial.config:
            keys = [use.key for use in self._records[trial.id].stages]
            if self._retired.isdisjoint(keys):
                return replace(trial, version=finished.version, provenance=finished.provenance)
        if sibling and sibling.version != trial.version:
            as_sibling = replace(trial, id=sibling.id, version=trial.first_version)
            current = super()._versioned(as_sibling, checker)
            self._versions_differ |= not current.changes and current.version != sibling.version
        return replace(trial, provenance=provenance)

    def still_holds(self, trial: TrialRef) -> bool:
        """Return True whatever has changed since, unless an earlier release stored the trial."""
        record = self.store.trial(trial.id, trial.version) if self.store else None
        return record is None or bool(record.observed)

    def _check_same_inputs(self) -> None:
        """Raise `InputError` if new trials would read other files than the finished ones did."""
        if all(trial.id in self._finished for trial in self.trials):
            return
        with self.project.trials.entered():
            checker = replace(self.project.trials.checker(), remembered={})
            records = (self._records[trial_id] for trial_id in self._finished)
            changed = {entry for record in records for entry in checker.changed(record.inputs)}
            kept = (entry for entry in sorted(changed) if not entry.startswith(_LIBRARIES))
            causes = list(map(checker.explain, kept))
        if causes:
            raise InputError(
                f"trials can't be added to {self._origin.name}, because "
                f"{abridged(causes, MAX_LISTED)} since it ran. Restore that, or run the sweep "
                "file itself to use the new inputs."
            )

    def _check_same_data(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Raise `InputError` if any data hash differs between two trials' provenance."""
        names = [
            k for k in before if k.startswith("data.") and after.get(k, before[k]) != before[k]
        ]
        if names:
            changed = abridged([name.removeprefix("data.") for name in names], MAX_LISTED)
            raise InputError(
                f"{self._origin.name} ran on different data: {changed} has changed since. Restore "
                "the old data, or run the sweep file itself to retrain on the new data."
            )

    def _caveat(self) -> Iterator[str]:
        """Yield a note if the table will mix trials that ran under different conditions."""
        old = {(trial.id, trial.version) for trial in self._finished.values()}
        new = [trial for trial in self.trials if (trial.id, trial.version) not in old]
        if not (new and old):
            return
        changes = _changes(_libraries(self._origin.provenance), _libraries(new[0].provenance))
        changes += _changes(self._origin.resources, vars(self.group_spec))
        if changes or self._versions_differ:
            seeds = ", ".join(dict.fromkeys(str(trial.axes["seed"]) for trial in new))
            how = ", ".join(changes) or "different inputs from the config's `prepare`"
            yield f"Trials added later (seed {seeds}) ran the same code, but with {how}."


def changed_libraries(stored: StoredSweep) -> str:
    """Describe how the installed libraries differ from the sweep's, or return "" if they don't."""
    before, after = stored.record.libraries, installed()
    imported = _libraries(stored.record.provenance)
    order = sorted(before, key=lambda name: name not in imported)
    changes = _changes({name: before[name] for name in order}, dict.fromkeys(before, "") | after)
    return abridged(changes, MAX_LISTED)


def _config_key(config: dict[str, Any]) -> str:
    return json.dumps(config)


def _libraries(provenance: Mapping[str, str]) -> dict[str, str]:
    prefix = "library."
    return {k.removeprefix(prefix): v for k, v in provenance.items() if k.startswith(prefix)}


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Describe each value that has changed, as in `torch 2.14 (was 2.13)`."""
    return [
        f"{name} {'missing' if after[name] == '' else after[name]} (was {old})"
        for name, old in before.items()
        if after.get(name, old) != old
    ]
