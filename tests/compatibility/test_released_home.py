"""What a release stored opens whole in the current code, and its JSON keeps its keys."""

import json
import urllib.request

import optuna
import pytest

import trialtree
from tests.harness import eventually, mlflow_answers, started, sweep
from tests.store.test_checkpoints import blob_files, opened
from trialtree import Blob
from trialtree.environment.ports import free_port
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

DMEA = "dmea_ablations"


def then_and_now(old, name):
    """Return what a command printed under the release, and what it prints today."""
    return old.ran[name]["printed"], old.run(*old.ran[name]["words"], "--json").json


def sweeps(old):
    return {name: ran["printed"] for name, ran in old.ran.items() if ran["words"][0] == "sweep"}


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(key_paths(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(key_paths(item, f"{path}[]") for item in value))
    return {path}


def scores(summary):
    return {trial["id"]: (trial["status"], trial["metrics"]) for trial in summary["trials"]}


def test_every_result_and_file_of_every_trial_loads(old):
    store = Store(old.home / "store")
    for name, printed in sweeps(old).items():
        records = StoredSweep.find(store, name).records
        assert {key: (r.status, r.metrics) for key, r in records.items()} == scores(printed)
        for record in records.values():
            assert all(store.blob(blob).read() for blob in record.artifacts.values())
            if record.status == "finished":
                assert record.stages and all(store.stage(use.key) for use in record.stages)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["status", "versions", "gc", "plan", "list"])
def test_a_command_prints_the_released_keys(old, name):
    then, now = then_and_now(old, name)
    assert key_paths(then) <= key_paths(now)


@pytest.mark.slow
def test_a_report_has_the_same_numbers(old):
    def tables(report):
        return [(t["columns"], t["rows"]) for t in report["tables"] if t["kind"] == "results"]

    for name in (name for name in old.ran if name.startswith("report ")):
        then, now = map(tables, then_and_now(old, name))
        if name == "report search":  # The main table has only the winner, which was the last row.
            [(_, [*_, winner])], [(_, [row])] = then, now
            assert row[1:4] == winner[1:4]
            continue
        if name == "report line":  # Nothing says which way `close` is better, so no row is best.
            [(columns, rows)] = then
            for row in rows:
                row[columns.index("close note")] = None
        assert then and now == then


@pytest.mark.slow
def test_a_report_draws_the_stored_curves(old, tmp_path):
    old.run("report", DMEA, "--output", tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text()


def test_a_checkpoint_opens_and_its_blobs_serve_the_next_one(old):
    store = Store(old.home / "store")
    [folder] = (old.home / "store/checkpoints").iterdir()
    checkpoint = opened(store, key=folder.name)
    state = checkpoint.load()
    assert (state["steps"], state["best"].load(), state["last"].load()) == (4, "best", "first")
    checkpoint.save(state | {"last": Blob("second")})
    assert blob_files(old.home / "store") == ["best", "second"]
    assert opened(store, key=folder.name).load()["best"].load() == "best"


def test_the_study_has_its_points(old):
    storage = f"sqlite:///{old.home}/optuna.db"
    study = optuna.load_study(study_name=None, storage=storage)
    trials = old.ran["search"]["printed"]["trials"]
    assert sorted(point.value for point in study.trials) == sorted(
        trial["metrics"]["valid/score"] for trial in trials
    )


@pytest.mark.slow
def test_the_model_repeats_its_predictions_and_exports(old):
    from trainables.lifelong.loader import load

    for name in ("rescore", "generate"):
        then, now = then_and_now(old, name)
        assert now == then
    stored = StoredSweep.find(Store(old.home / "store"), DMEA)
    [files] = (record.artifacts for record in stored.records.values())
    inputs = [row["context"] for row in stored.store.blob(files["examples/test/res.json"]).load()]
    predictions = stored.store.blob(files["predictions/test/res.txt"]).load().splitlines()
    assert len(set(predictions)) > 3
    assert old.run("generate", DMEA, "--task=res", *inputs).out.splitlines() == predictions
    old.run("export", DMEA, "--output=exported")
    model = load(old.project / "exported")
    assert [model.generate("res", text) for text in inputs] == predictions


@pytest.mark.slow
def test_the_ui_shows_the_released_runs(old):
    port = free_port()
    with started("ui", "--home", old.home, "--port", port):
        eventually(lambda: mlflow_answers(port))
        for trial in (trial for printed in sweeps(old).values() for trial in printed["trials"]):
            page = f"api/2.0/mlflow/runs/get?run_id={trial['mlflow_run_id']}"
            run = json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/{page}"))["run"]
            shown = {m["key"]: m["value"] for m in run["data"].get("metrics", ())}
            assert run["info"]["status"] == trial["status"].upper()
            assert trial["metrics"].items() <= shown.items()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["line", "search"])
def test_finished_trials_are_reused_after_keep(old, name):
    assert "trialtree keep" in old.run("plan", f"{name}.yaml").out
    assert old.run("keep", f"{name}.yaml", "--json").json["checked"]
    then = old.ran[name]["printed"]
    now = old.run("sweep", f"{name}.yaml", "--json").json
    assert now["stages"]["executed"] == 0 and scores(now) == scores(then)
    assert not now.get("confirmation") or now["confirmation"]["stages"]["executed"] == 0
    # These two map the names of stages, of which none ran this time.
    kept = {p for p in key_paths(then) if not p.count("executed_by_stage.") and ".plan." not in p}
    assert kept <= key_paths(now)


@pytest.mark.slow
def test_a_seed_is_added_under_the_stored_code(old):
    old.run("keep", "line.yaml", "--no-check")
    now = old.run("sweep", "line@last", "--set=seeds=[1, 2, 3]", "--json").json
    assert scores(old.ran["line"]["printed"]).items() < scores(now).items()
    assert now["executed_by_stage"] == {"line:fit": 2, "line:error": 2}


@pytest.mark.slow
def test_a_seed_is_added_on_ray_under_the_released_trainables(last):
    only = [word for word in last.ran[DMEA]["words"] if word.startswith("--only")]
    last.run("keep", f"{DMEA}@last", *only, "--no-check")
    now = sweep(f"{DMEA}@last", last.home, *only, "--set=seeds=[1, 2]")
    assert scores(last.ran[DMEA]["printed"]).items() < scores(now).items()
    assert [trial["status"] for trial in now["trials"]] == ["finished"] * 2
    assert not any(stage.endswith(":warm_up") for stage in now["executed_by_stage"])


@pytest.mark.slow
def test_steps_are_kept_with_their_scores_curves_and_output(last):
    def results(name):
        return trialtree.results(name, home=last.home)[["f1", "train/loss"]].values.tolist()

    assert results("steps") == [[10, 1], [20, 2]]
    assert "trialtree keep" in last.run("plan", "steps.yaml").out
    assert last.run("keep", "steps.yaml", "--json").json["stages"] == 4
    assert last.run("sweep", "steps.yaml", "--json").json["stages"]["executed"] == 0
    assert results("steps") == results("steps@1") == [[10, 1], [20, 2]]
    for record in StoredSweep.find(Store(last.home / "store"), "steps").records.values():
        curve = [point.value for point in record.points if point.name == "train/loss"]
        assert curve == [3, record.axes["seed"]]
    assert "acc 0.5" in last.run("logs", "steps", "--only=seed=1").out
