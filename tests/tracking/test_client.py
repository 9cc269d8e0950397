import json
import os
import sys
from unittest import mock

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from tests.harness import command, plan_of
from trialtree.planning.manifest import Manifest
from trialtree.store.leases import Claims
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store
from trialtree.tracking.client import Tracker, connect, embedded_uri


@pytest.fixture
def track(toy, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    home = toy.parent

    def end(score, *settings, error=None):
        plan = plan_of(toy, home, *settings)
        sweep = Manifest(plan, Claims(Store(home / "store"), "us")).record
        tracker, trial = (
            Tracker(embedded_uri(home), home, sweep, Store(home / "store")),
            plan.trials[0],
        )
        tracker.connect()
        tracker.open()
        record = TrialRecord(trial.axes, {}, {}, "failed" if error else "finished", error)
        record.points, record.metrics = [MetricPoint("s", 3, 0.5, 1.0)], {"s": score}
        tracker.start(trial)
        tracker.end(trial, record)
        return MlflowClient(embedded_uri(home)).get_run(tracker.run_id(trial))

    return end


@pytest.mark.slow
def test_a_retried_trial_keeps_its_run_and_a_changed_one_replaces_it(track, tmp_path):
    failed, retried = track(None, error="boom"), track(0.25)
    assert (failed.info.status, retried.info.status) == ("FAILED", "FINISHED")
    assert failed.info.run_id == retried.info.run_id and "error" not in retried.data.tags
    assert retried.data.metrics == {"s": 0.25}
    assert track(0.25).info.status == "FINISHED"  # As if only the store had been lost.

    changed = track(0.75, "variants.one.factor=5")
    client, experiment = MlflowClient(embedded_uri(tmp_path)), [changed.info.experiment_id]
    [active] = client.search_runs(experiment, "params.seed = '1'")
    [hidden] = client.search_runs(experiment, run_view_type=ViewType.DELETED_ONLY)
    assert (active.data.metrics, active.data.params["factor"]) == ({"s": 0.75}, "5")
    assert (hidden.info.run_id, hidden.data.metrics) == (retried.info.run_id, {"s": 0.25})


@pytest.mark.slow
def test_similar_names_stay_apart_and_artifacts_follow_a_moved_home(toy, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    plan, metrics = plan_of(toy, toy.parent), {"a (%)": 1, "a [%]": 2, "P@1": 3, "P_1": 4}

    def end(home, trial):
        sweep = Manifest(plan, Claims(Store(home / "store"), "us")).record
        tracker = Tracker(embedded_uri(home), home, sweep, Store(home / "store"))
        tracker.connect()
        tracker.open()
        tracker.end(trial, TrialRecord(trial.axes, {}, {}, "finished", metrics=metrics))
        return tracker.run_id(trial)

    old, new = toy.parent / "old home", toy.parent / "new home"
    first = end(old, plan.trials[0])
    old.rename(new)
    second, client = end(new, plan.trials[1]), MlflowClient(embedded_uri(new))
    assert not old.exists()
    for run_id in (first, second):
        assert "config.json" in [file.path for file in client.list_artifacts(run_id)]
        data = client.get_run(run_id).data
        renamed = json.loads(data.tags["trialtree.renamed"])
        assert {renamed.get(name, name): value for name, value in data.metrics.items()} == metrics
        assert data.metrics["P_1"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(("name", "uri"), [("sweep", "databricks"), ("ui", "databricks://dev")])
def test_databricks_is_refused_before_anything_is_written(toy, name, uri):
    home, arguments = toy.parent / "home", [toy] if name == "sweep" else []
    variables = {"MLFLOW_TRACKING_URI": uri, "DATABRICKS_CONFIG_FILE": os.devnull}
    done = command(name, *arguments, "--home", home, env=variables)
    assert done.returncode == 2 and "Databricks can't be the tracking server" in done.stderr
    assert not home.exists()


@pytest.mark.slow
def test_a_database_whose_creation_is_cut_off_is_created_again(tmp_path):
    uri = embedded_uri(tmp_path)
    cut_off = mock.patch("alembic.command.upgrade", side_effect=KeyboardInterrupt)
    with cut_off, pytest.raises(KeyboardInterrupt):
        connect(uri, tmp_path)
    assert not (tmp_path / "mlflow.db").exists()
    assert [e.name for e in connect(uri, tmp_path).search_experiments()] == ["Default"]
