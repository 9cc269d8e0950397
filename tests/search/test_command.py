"""Searches run from the command line, with real Ray, Optuna and MLflow."""

import json
import shutil
from collections import Counter
from pathlib import Path

import optuna
import pytest
from mlflow import MlflowClient

from tests.harness import command, eventually, started, sweep

pytestmark = pytest.mark.slow


def study_in(home):
    url = f"sqlite:///{home}/optuna.db"
    names = optuna.get_all_study_names(url)
    return optuna.load_study(study_name=names[0], storage=url).trials if names else []


def runs_in(home):
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    found = client.search_runs([client.get_experiment_by_name("hill").experiment_id])
    [parent] = [run for run in found if "mlflow.parentRunId" not in run.data.tags]
    return client, parent, [run for run in found if run is not parent]


def test_a_search_killed_halfway_ends_with_each_point_and_trial_once(hill, calls):
    home, options = hill.parent, ["--set", "config.gate=4", "--set", "seeds=[1, 2]"]
    with started("sweep", hill, "--home", home, *options):
        eventually(lambda: any(trial.state.name == "COMPLETE" for trial in study_in(home)))
        eventually(lambda: any(line.startswith("climb 4") for line in calls()))
        second = command("sweep", hill, "--home", home, *options)
        assert second.returncode == 2 and "already being searched" in second.stderr
    assert {trial.state.name for trial in study_in(home)} == {"COMPLETE", "RUNNING"}

    (home / "open").touch()
    result = sweep(hill, home, *options)
    trials = study_in(home)
    assert len({tuple(t.params.values()) for t in trials}) == len(trials) == 8
    assert {trial.state.name for trial in trials} == {"COMPLETE"}
    client, parent, children = runs_in(home)
    assert sorted(run.info.run_id for run in children) == sorted(
        trial["mlflow_run_id"] for trial in result["trials"]
    )
    assert len(children) == 16 and {run.info.status for run in [parent, *children]} == {"FINISHED"}
    assert not any("test" in name for run in children for name in run.data.metrics)
    assert "Confirmation on fresh seeds (3, 4, 5)" in parent.data.tags["mlflow.note.content"]
    assert len(client.list_artifacts(parent.info.run_id, "1-default")) == 3
    assert result["search"]["variants"]["default"]["best"]["params"]["x"] == 3

    elsewhere = shutil.copy(result["search"]["sweep_file"], Path(home, "logs"))
    winner = sweep(elsewhere, home)
    assert winner["trials"] == result["confirmation"]["trials"]
    assert winner["stages"]["executed"] == sweep(hill, home, *options)["stages"]["executed"] == 0


@pytest.mark.faults
def test_pruning_frees_the_one_worker_and_a_limit_stops_resumably(hill, calls):
    """The trial with x = 9 never finishes, so the search can continue only by pruning it."""
    settings = {
        "search.space": "{x: [2, 3, 9, 1]}",
        "search.sampler": "grid",
        "search.pruning": "{curve: climb/valid_height, after_points: 1, keep: 100}",
        "search.pruning.direction": "maximize",
        "search.confirm_seeds": 0,
        "config.endless": 9,
        "resources.cpus": 2,
    }
    home = hill.parent
    options = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    # Store one point first, so that the pruner has a baseline when the others start.
    sweep(hill, home, *options, "--set", "search.trials=1", "--smoke")
    stopped = sweep(hill, home, *options, "--max-time", "0.001s", status=3)
    assert stopped["stopped_by"] == "--max-time" and stopped["search"]["sweep_file"] is None
    assert {trial["status"] for trial in stopped["trials"]} == {"finished", "stopped"}

    result = sweep(hill, home, *options)
    states = {trial.params["x"]: trial.state.name for trial in study_in(home)}
    assert states == {2: "COMPLETE", 3: "COMPLETE", 9: "PRUNED", 1: "PRUNED"}
    assert Counter(trial["status"] for trial in result["trials"]) == {"finished": 2, "pruned": 2}
    shown = {
        run.data.params["x"]: (run.info.status, run.data.tags["trialtree.status"])
        for run in runs_in(home)[2]
    }
    assert shown["9"] == shown["1"] == ("KILLED", "pruned")
    assert shown["3"] == ("FINISHED", "finished")
    assert json.loads(command("plan", hill, "--home", home, "--json", *options).stdout)["stages"][
        "to_run"
    ] == {"low": 0, "high": 0}
