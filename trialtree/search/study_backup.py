"""Studies as records in the store, so that they outlive the machine that held their database."""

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
    copy = {
        "name": study.study_name,
        "direction": study.direction.name.lower(),
        "attributes": study.user_attrs,
        "trials": [_plain(trial) for trial in study.get_trials(deepcopy=False)],
    }
    store.write(_path(study.study_name), copy)


def restore(store: Store, storage: BaseStorage, name: str | None = None) -> None:
    """Add to the database the points that only the store has, of one study or of all."""
    for path in [_path(name)] if name else [entry.name for entry in store.files.list(FOLDER)]:
        if copy := store.read(path, dict[str, Any]):
            study = optuna.create_study(
                storage=storage,
                study_name=copy["name"],
                direction=copy["direction"],
                load_if_exists=True,
            )
            for key in copy["attributes"].keys() - study.user_attrs.keys():
                study.set_user_attr(key, copy["attributes"][key])
            trials = [_trial(plain) for plain in copy["trials"]]
            known = {_point(trial) for trial in study.get_trials(deepcopy=False)}
            study.add_trials(trial for trial in trials if _point(trial) not in known)


def _path(name: str) -> str:
    return f"{FOLDER}/{codec.digest(name)[:16]}.json"


def _point(trial: FrozenTrial) -> str:
    return codec.digest(sorted(trial.params.items()))


def _plain(trial: FrozenTrial) -> dict[str, Any]:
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


def _trial(plain: dict[str, Any]) -> FrozenTrial:
    trial = create_trial(
        state=TrialState[plain["state"]],
        value=plain["value"],
        params=plain["params"],
        distributions={n: json_to_distribution(d) for n, d in plain["distributions"].items()},
        user_attrs=plain["attributes"],
        intermediate_values=dict(plain["curve"]),
    )
    trial.datetime_start, trial.datetime_complete = (
        datetime.fromisoformat(time) if time else None for time in plain["times"]
    )
    return trial
