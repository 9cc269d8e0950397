"""What users stored with a release opens in the current code, and its JSON keeps its keys."""

import json
import shutil
import urllib.request
from types import SimpleNamespace

import pytest

from tests.end_to_end.terminal import Terminal
from tests.harness import eventually, mlflow_answers, started, sweep
from trialtree.environment.ports import free_port
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

pytestmark = pytest.mark.slow

DMEA = "dmea_ablations"
ONE_TRIAL = ["--only=variant=dmea", "--only=order=similar-1", "--set=config.first_tasks=2"]
DIGITS = ["examples/digits.yaml", "--only=variant=full,slow", "--set=seeds=[1, 2]"]
SEARCH = ["examples/digits_search.yaml", "--set=search.trials=3", "--set=search.confirm_seeds=1"]
SWEEPS = {
    "digits": ["sweep", *DIGITS],
    "digits_search": ["sweep", *SEARCH],
    DMEA: ["sweep", DMEA, "--profile=demo", "--set=seeds=[1]", *ONE_TRIAL],
}
READERS = {
    **{f"report {name}": ["report", name] for name in SWEEPS},
    "status": ["status"],
    "versions": ["versions", "digits"],
    "plan": ["plan", *DIGITS],
    "gc": ["gc"],
    "list": ["list"],
    "rescore": ["rescore", DMEA, "--metric=measures:length"],
    "generate": ["generate", DMEA, "--task=res", "name"],
}


@pytest.fixture(scope="module")
def old(first_release, tmp_path_factory):
    """A project whose home the release has filled, and the JSON that its commands printed."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(first_release.code / "examples", folder / "examples")
    (folder / "measures.py").write_text(
        "def length(predictions, references):\n    return len(' '.join(predictions).split())\n"
    )
    commands = json.dumps(SWEEPS | READERS)
    printed = json.loads(first_release.run("make_home.py", commands, cwd=folder).splitlines()[-1])
    home = folder / ".trialtree"
    yield SimpleNamespace(printed=printed, home=home, run=Terminal(folder, {}), folder=folder)
    assert not Store(home / "store").damaged()


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(key_paths(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(key_paths(item, f"{path}[]") for item in value))
    return {path}


def scores(summary):
    return {trial["id"]: (trial["status"], trial["metrics"]) for trial in summary["trials"]}


@pytest.mark.parametrize("name", READERS)
def test_a_command_reads_the_home_and_prints_the_released_keys(old, name):
    then, now = old.printed[name], old.run(*READERS[name], "--json").json
    assert key_paths(then) <= key_paths(now)
    if name in ("status", "versions", "rescore", "generate", "gc"):
        assert now == then


@pytest.mark.parametrize("name", SWEEPS)
def test_a_report_has_the_same_numbers(old, name, tmp_path):
    def tables(report):
        return [(t["columns"], t["rows"]) for t in report["tables"] if t["kind"] == "results"]

    released = tables(old.printed[f"report {name}"])
    now = tables(old.run("report", name, "--json").json)
    if name.endswith("search"):  # The main table has only the winner, which was the last row.
        [(_, [*_, winner])], [(_, [row])] = released, now
        assert row[1:4] == winner[1:4]
    else:
        assert released and now == released
    old.run("report", name, "--output", tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text()


def test_the_model_repeats_its_predictions_and_exports(old):
    from trainables.lifelong.loader import load

    stored = StoredSweep.find(Store(old.home / "store"), DMEA)
    [files] = (record.artifacts for record in stored.records.values())
    inputs = [row["context"] for row in stored.store.blob(files["examples/test/res.json"]).load()]
    predictions = stored.store.blob(files["predictions/test/res.txt"]).load().splitlines()
    assert len(set(predictions)) > 3
    assert old.run("generate", DMEA, "--task=res", *inputs).out.splitlines() == predictions
    old.run("export", DMEA, "--output=exported")
    model = load(old.folder / "exported")
    assert [model.generate("res", text) for text in inputs] == predictions


def test_the_ui_shows_the_released_runs(old):
    port = free_port()
    with started("ui", "--home", old.home, "--port", port):
        eventually(lambda: mlflow_answers(port))
        for name in SWEEPS:
            trial = old.printed[name]["trials"][0]
            url = (
                f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/get?run_id={trial['mlflow_run_id']}"
            )
            run = json.load(urllib.request.urlopen(url))["run"]
            shown = {metric["key"]: metric["value"] for metric in run["data"]["metrics"]}
            assert run["info"]["status"] == "FINISHED"
            assert trial["metrics"].items() <= shown.items()


@pytest.mark.parametrize("name", ["digits", "digits_search"])
def test_finished_trials_are_reused_after_keep(old, name):
    assert "trialtree keep" in old.run("plan", *SWEEPS[name][1:]).out
    assert old.run("keep", *SWEEPS[name][1:], "--json").json["checked"]
    then, now = old.printed[name], old.run(*SWEEPS[name], "--json").json
    assert now["stages"]["executed"] == 0 and scores(now) == scores(then)
    assert not now.get("confirmation") or now["confirmation"]["stages"]["executed"] == 0
    # These two map the names of stages, of which none ran this time.
    kept = {p for p in key_paths(then) if not p.count("executed_by_stage.") and ".plan." not in p}
    assert kept <= key_paths(now)


def test_a_seed_is_added_to_a_users_sweep(old):
    old.run("keep", *DIGITS, "--no-check")
    again = ["digits@last", *DIGITS[1:], "--set=seeds=[1, 2, 3]"]
    now = old.run("sweep", *again, "--json").json
    assert scores(old.printed["digits"]).items() < scores(now).items()
    assert now["executed_by_stage"] == {"digits:features": 1, "digits:classify": 2}


def test_a_seed_is_added_on_ray_under_the_released_trainables(old):
    old.run("keep", f"{DMEA}@last", *ONE_TRIAL, "--no-check")
    now = sweep(f"{DMEA}@last", old.home, *ONE_TRIAL, "--set=seeds=[1, 2]")
    assert scores(old.printed[DMEA]).items() < scores(now).items()
    assert [trial["status"] for trial in now["trials"]] == ["finished"] * 2
    assert not any(stage.endswith(":warm_up") for stage in now["executed_by_stage"])
