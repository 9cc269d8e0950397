"""Plans a stored sweep again, under the settings and the code that it ran with."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialtree.core.config import Config, Prepared, Setup
from trialtree.core.errors import InputError
from trialtree.core.trial import Trial
from trialtree.environment.machine import Machine
from trialtree.planning import sweep_file
from trialtree.planning.code_snapshot import CodeSnapshot
from trialtree.planning.manifest import installed
from trialtree.planning.plan import Plan
from trialtree.store.sweep_reader import StoredSweep

MOST_NAMED = 8
_OF_THE_CODE = ("commit", "uncommitted_edits")


class RerunPlan(Plan):
    """The sweep's finished trials stay as they are, even where today's libraries or hardware
    would compute others. Making one has this process import the stored modules from then on."""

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
        self._finished = {
            id_: stored.trials[id_] for id_, r in stored.records.items() if r.status == "finished"
        }
        self._by_config = {_key(t.config): t for t in reversed(self._finished.values())}
        self._unlike = False
        """Whether a new trial gets other code, inputs or hardware than those of its config."""
        folder = Path(origin.folder) if Path(origin.folder).is_dir() else Path.cwd()
        spec, trainable = sweep_file.merge(origin.spec, {}), origin.spec["trainable"]
        spec.pop("folder", None)
        loaded = sweep_file.resolve(spec, folder / f"{origin.name}.yaml", origin.profile, settings)
        if loaded.spec.trainable != trainable:
            raise InputError("a stored sweep keeps its trainable. Leave out --set trainable.")
        texts = stored.store.blob(origin.source).load()
        snapshot = CodeSnapshot(trainable.partition(":")[0], texts)
        snapshot.install()
        share = share and origin.share
        super().__init__(loaded, setup, machine, only=only, share=share, snapshot=snapshot)
        if self.id == origin.id:
            self.origin = origin
            self.notes = list(dict.fromkeys([*origin.notes, *self.notes, *self._caveat()]))

    def _trial(self, axes: dict[str, Any], config: Config, ready: Prepared) -> Trial:
        trial, then = super()._trial(axes, config, ready), self._origin.provenance
        provenance = {k: then[k] for k in _OF_THE_CODE if k in then}
        provenance |= {k: v for k, v in trial.provenance.items() if k not in _OF_THE_CODE}
        if like := self._by_config.get(_key(trial.config)):
            self._refuse_other_data(like.provenance, provenance)
        if (same := self._finished.get(trial.id)) and same.config == trial.config:
            return replace(trial, version=same.version, provenance=same.provenance)
        self._unlike |= like is not None and like.version != trial.version
        return replace(trial, provenance=provenance)

    def _refuse_other_data(self, then: Mapping[str, str], now: Mapping[str, str]) -> None:
        names = [k for k in then if k.startswith("data.") and now.get(k, then[k]) != then[k]]
        if names:
            raise InputError(
                f"{self._origin.name} ran on other data: "
                f"{_some([name.removeprefix('data.') for name in names])} has changed since. Put "
                "the old data back, or run the sweep file itself, which retrains on the new."
            )

    def _caveat(self) -> Iterator[str]:
        """For the table, if it comes to hold trials that weren't computed alike."""
        old = {(trial.id, trial.version) for trial in self._finished.values()}
        new = [trial for trial in self.trials if (trial.id, trial.version) not in old]
        if not (new and old):
            return
        changes = _changes(_libraries(self._origin.provenance), _libraries(new[0].provenance))
        changes += _changes(self._origin.resources, vars(self.group_spec))
        if changes or self._unlike:
            seeds = ", ".join(dict.fromkeys(str(trial.axes["seed"]) for trial in new))
            how = ", ".join(changes) or "other inputs from the config's `prepare`"
            yield f"Trials added later (seed {seeds}) ran the same code, but with {how}."


def changed_libraries(stored: StoredSweep) -> str:
    """In words, how the installed libraries differ from the sweep's. Empty if they don't."""
    then, now = stored.record.libraries, installed()
    imported = _libraries(stored.record.provenance)
    order = sorted(then, key=lambda name: name not in imported)
    return _some(_changes({name: then[name] for name in order}, dict.fromkeys(then, "") | now))


def _key(config: dict[str, Any]) -> str:
    return json.dumps(config)


def _libraries(provenance: Mapping[str, str]) -> dict[str, str]:
    prefix = "library."
    return {k.removeprefix(prefix): v for k, v in provenance.items() if k.startswith(prefix)}


def _changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} {'missing' if now[name] == '' else now[name]} (was {old})"
        for name, old in then.items()
        if now.get(name, old) != old
    ]


def _some(items: list[str]) -> str:
    more = f" and {len(items) - MOST_NAMED} more" if len(items) > MOST_NAMED else ""
    return ", ".join(items[:MOST_NAMED]) + more
