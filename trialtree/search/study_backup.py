"""Backs up Optuna studies to the store, so that they survive the loss of their database."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from trialtree.store.store import Store
from trialtree.values import codec

FOLDER = "studies"
DIRECTIONS = "directions"
"""The attribute of a study with several objectives that holds the direction of each."""
Direction = Literal["minimize", "maximize"]


@dataclass
class _Backup:
    name: str
    direction: Direction
    attributes: dict[str, Any]
    trials: list[dict[str, Any]]


def save(store: Store, study: optuna.Study) -> None:
    """Write a study and all its trials to the store, replacing any earlier backup."""
    path = _path(study.study_name)
    store.read(path, _Backup)  # Raises before a newer version's backup can be overwritten.
    trials = [_trial_to_dict(trial) for trial in study.get_trials(deepcopy=False)]
    direction: Direction = "maximize" if study.directions[0].name == "MAXIMIZE" else "minimize"
    store.write(path, _Backup(study.study_name, direction, study.user_attrs, trials))


def restore(store: Store, storage: BaseStorage, name: str | None = None) -> None:
    """Add the backed-up points that the database lacks, for the named study or for all studies."""
    backups = [store.read(_path(name), _Backup)] if name else store.read_all(FOLDER, _Backup)
    for backup in filter(None, backups):
        study = optuna.create_study(
            storage=storage,
            study_name=backup.name,
            directions=backup.attributes.get(DIRECTIONS, [backup.direction]),
            load_if_exists=True,
        )
        for key in backup.attributes.keys() - study.user_attrs.keys():
            study.set_user_attr(key, backup.attributes[key])
        trials = [_trial_from_dict(data) for data in backup.trials]
        known = {_point_key(trial) for trial in study.get_trials(deepcopy=False)}
        study.add_trials(trial for trial in trials if _point_key(trial) not in known)


def _path(name: str) -> str:
    return f"{FOLDER}/{codec.digest(name)[:16]}.json"


def _point_key(trial: FrozenTrial) -> str:
    return codec.digest(sorted(trial.params.items()))


def _trial_to_dict(trial: FrozenTrial) -> dict[str, Any]:
    times = (trial.datetime_start, trial.datetime_complete)
    return {
        "state": trial.state.name,
        "value": trial.values[0] if trial.values else None,
        "other_values": trial.values[1:] if trial.values else [],
        "params": trial.params,
        "distributions": {n: distribution_to_json(d) for n, d in trial.distributions.items()},
        "attributes": trial.user_attrs,
        "curve": list(trial.intermediate_values.items()),
        "times": [time and time.isoformat() for time in times],
    }


def _trial_from_dict(data: dict[str, Any]) -> FrozenTrial:
    trial = create_trial(
        state=TrialState[data["state"]],
        values=None if data["value"] is None else [data["value"], *data.get("other_values", ())],
        params=data["params"],
        distributions={n: json_to_distribution(d) for n, d in data["distributions"].items()},
        user_attrs=data["attributes"],
        intermediate_values=dict(data["curve"]),
    )
    trial.datetime_start, trial.datetime_complete = (
        datetime.fromisoformat(time) if time else None for time in data["times"]
    )
    return trial
