"""The Optuna study of one variant. Only the sweep's own process writes to it."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from trialtree.environment import home_folder
from trialtree.errors import InputError
from trialtree.search import study_backup
from trialtree.search.space import Params, Space, identity
from trialtree.store.store import Store
from trialtree.sweep_file.search_spec import Search

optuna.logging.set_verbosity(optuna.logging.WARNING)


def storage_url(home: Path) -> str:
    """Return the URL of the Optuna database in a home."""
    return home_folder.sqlite_uri(home / "optuna.db")


def open_storage(home: Path) -> optuna.storages.RDBStorage:
    """Open or create the Optuna database in a home. Raise `InputError` if it is unusable."""
    home_folder.writable(home)
    try:
        options = {"connect_args": {"timeout": 60}}
        return optuna.storages.RDBStorage(storage_url(home), engine_kwargs=options)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"can't use the studies in {home / 'optuna.db'}: {cause}. Move that file elsewhere, "
            "and it will be rebuilt from the store."
        ) from error


class Study:
    """An Optuna study to which only new points are added, each in a single transaction.

    Samplers draw from an in-memory copy. If they drew from the study itself, every repeated point
    would become another trial, and a killed search could leave a point with only some of its
    parameters.
    """

    def __init__(
        self,
        storage: optuna.storages.BaseStorage,
        store: Store,
        name: str,
        spec: Search,
        space: Space,
    ) -> None:
        self.name, self._storage, self._spec, self._space = name, storage, spec, space
        self._store = store
        self._study: optuna.Study | None = None
        study_backup.restore(store, storage, name)
        if name in optuna.get_all_study_names(storage):
            self._study = optuna.load_study(study_name=name, storage=storage)

    def save(self) -> None:
        """Back up the study to the store. Do nothing if the study has not been created yet."""
        if self._study:
            study_backup.save(self._store, self._study)

    def trials(self) -> list[FrozenTrial]:
        """Return the study's Optuna trials. They are not copies, so don't modify them."""
        return self._study.get_trials(deepcopy=False) if self._study else []

    def latest(self) -> list[FrozenTrial]:
        """Return each point's last Optuna trial. A retried point has several."""
        return list({identity(trial.params): trial for trial in self.trials()}.values())

    def add(self, params: Params, attributes: dict[str, Any]) -> int:
        """Add a point as a running Optuna trial, and return the trial's number."""
        if self._study is None:
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=self.name,
                directions=list(self._spec.objectives.values()),
                load_if_exists=True,
            )
            self._study.set_user_attr("metric", self._spec.metric)
            if self._spec.other_metrics:
                objectives = self._spec.objectives
                self._study.set_user_attr("metrics", list(objectives))
                self._study.set_user_attr(study_backup.DIRECTIONS, list(objectives.values()))
        trial = create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions=self._space.distributions_of(params),
            user_attrs=attributes,
        )
        trial.datetime_start = datetime.now()
        study_id = self._storage.get_study_id_from_name(self.name)
        return self._storage.get_trial(self._storage.create_new_trial(study_id, trial)).number

    def tell(self, number: int, state: TrialState, values: Sequence[float] = ()) -> None:
        """Record an Optuna trial's final state and values, unless it has already finished."""
        assert self._study
        self._study.tell(number, values or None, state, skip_if_finished=True)

    def report(self, number: int, step: int, value: float) -> None:
        """Record an Optuna trial's intermediate value at a step."""
        study_id = self._storage.get_study_id_from_name(self.name)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        self._storage.set_trial_intermediate_value(trial_id, step, value)
