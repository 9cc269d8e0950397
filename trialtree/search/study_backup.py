"""Backs up Optuna studies to the store, so that they survive the loss of their database."""

from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from trialtree.core import codec
from trialtree.store.store import Store

FOLDER = "studies"


def save(store: Store, study: optuna.Study) -> None:
    """Write a study and all its trials to the store, replacing any earlier backup."""
    backup = {
        "name": study.study_name,
        "direction": study.direction.name.lower(),
        "attributes": study.user_attrs,
        "trials": [_trial_to_dict(trial) for trial in study.get_trials(deepcopy=False)],
    }
    store.write(_path(study.study_name), backup)


def restore(store: Store, storage: BaseStorage, name: str | None = None) -> None:
    """Add the backed-up points that the database lacks, for the named study or for all studies."""
    for path in [_path(name)] if name else [entry.name for entry in store.files.list(FOLDER)]:
        if backup := store.read(path, dict[str, Any]):
            study = optuna.create_study(
                storage=storage,
                study_name=backup["name"],
                direction=backup["direction"],
                load_if_exists=True,
            )
            for key in backup["attributes"].keys() - study.user_attrs.keys():
                study.set_user_attr(key, backup["attributes"][key])
            trials = [_trial_from_dict(data) for data in backup["trials"]]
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
        "value": trial.value,
        "params": trial.params,
        "distributions": {n: distribution_to_json(d) for n, d in trial.distributions.items()},
        "attributes": trial.user_attrs,
        "curve": list(trial.intermediate_values.items()),
        "times": [time and time.isoformat() for time in times],
    }


def _trial_from_dict(data: dict[str, Any]) -> FrozenTrial:
    trial = create_trial(
        state=TrialState[data["state"]],
        value=data["value"],
        params=data["params"],
        distributions={n: json_to_distribution(d) for n, d in data["distributions"].items()},
        user_attrs=data["attributes"],
        intermediate_values=dict(data["curve"]),
    )
    trial.datetime_start, trial.datetime_complete = (
        datetime.fromisoformat(time) if time else None for time in data["times"]
    )
    return trial
