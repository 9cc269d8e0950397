"""Tests of the whole `sweep` command, with real Ray and MLflow."""

import json
import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from tests.harness import alive, command, eventually, started, sweep

pytestmark = pytest.mark.slow


def calls(toy):
    return Counter((toy.parent / "calls").read_text().splitlines())


def runs(uri):
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("toy")
    found = client.search_runs([experiment.experiment_id]) if experiment else []
    children = [run for run in found if "mlflow.parentRunId" in run.data.tags]
    return client, [run for run in found if run not in children], children


def scores(result):
    return {tuple(t["axes"].values()): t["metrics"].get("test/score") for t in result["trials"]}


@pytest.fixture(scope="module")
def first(write_toy, tmp_path_factory):
    toy = write_toy(tmp_path_factory.mktemp("toy"))
    result = sweep(toy, toy.parent / "home")
    return toy, result, calls(toy)


def test_trials_that_need_a_stage_at_once_compute_it_once(first):
    _, result, first_calls = first
    assert scores(result) == {("one", 1): 3, ("one", 2): 6, ("two", 1): 6, ("two", 2): 12}
    assert len(first_calls) == 6 and set(first_calls.values()) == {1}
    assert result["stages"] == {"requested": 8, "executed": 6}
    assert 0 < result["stage_seconds"]["executed"] < result["stage_seconds"]["unshared"]


def test_standard_error_has_the_plan_the_table_and_no_library_noise(first):
    _, result, _ = first
    lines = result["stderr"].splitlines()
    assert "4.50 ± 2.12" in result["stderr"] and " report toy --output " in lines[-1]
    assert "Ray instance" not in result["stderr"]
    assert "Ray instance" in Path(re.search("Log: (.*)", result["stderr"])[1]).read_text()
    assert lines[1:3] == ["Plan", "  Trials      4: 0 stored, 4 to run"]


def test_mlflow_has_a_parent_with_the_table_and_a_full_run_for_each_trial(first):
    _, result, _ = first
    client, [parent], _ = runs(result["tracking_uri"])
    assert parent.info.status == "FINISHED"
    assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    assert "test/score" in parent.data.tags["mlflow.note.content"]
    for trial in result["trials"]:
        run = client.get_run(trial["mlflow_run_id"])
        assert run.info.status == "FINISHED"
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.data.params["seed"] == str(trial["axes"]["seed"])
        assert run.data.params["factor"] == {"one": "1", "two": "2"}[trial["axes"]["variant"]]
        assert run.data.metrics["test/score"] == trial["metrics"]["test/score"]
        assert run.data.metrics["pass_1"] == 1 and "absent" not in run.data.metrics
        assert run.data.tags["data.numbers"] == "abc"
        assert run.data.tags["library.torch"].startswith("2.") and "commit" in run.data.tags
        curve = client.get_metric_history(run.info.run_id, "first/base/loss")
        assert sorted((p.step, p.value) for p in curve) == [(0, 1), (1, 1 / 2), (2, 1 / 3)]
        saved = client.download_artifacts(run.info.run_id, "out/score.txt")
        assert float(Path(saved).read_text()) == trial["metrics"]["test/score"]


def test_a_second_run_does_nothing_and_a_new_seed_runs_alone(first):
    toy, result, first_calls = first
    again = sweep(toy, toy.parent / "home")
    assert again["trials"] == result["trials"] and calls(toy) == first_calls
    assert again["stages"] == {"requested": 8, "executed": 0}
    assert len(runs(result["tracking_uri"])[2]) == 4

    more = sweep(toy, toy.parent / "home", "--set", "seeds=[1, 2, 3]")
    assert more["stages"] == {"requested": 12, "executed": 3}
    assert [line for line in calls(toy) - first_calls if "base" in line] == ["base 3"]
    _, parents, children = runs(result["tracking_uri"])
    assert (len(parents), len(children)) == (1, 6)


def test_two_workers_form_a_group_survive_a_rank_that_raises_and_stay_on_loopback(toy):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    trace = toy.parent / "trace"
    result = sweep(
        toy,
        toy.parent / "home",
        *("--set", "resources.workers=2", "--set", "seeds=[1]"),
        *("--set", "variants={good: {}, bad: {fault: rank}}"),
        status=1,
        prefix=["strace", "-f", "--seccomp-bpf", "-qq", "-e", "connect,bind", "-o", trace],
    )
    assert scores(result) == {("good", 1): 6, ("bad", 1): None}
    assert "only on rank 1" in result["trials"][1]["error"]
    addresses = re.findall(r'sa_family=AF_INET[^"]*"([^"]+)"', trace.read_text())
    assert len(addresses) > 10
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_table_comes_before_mlflow_and_a_damaged_database_is_named(toy):
    home = toy.parent / "home"
    home.mkdir()
    (home / "mlflow.lock").touch()
    (home / "mlflow.db").write_text("not a database " * 100)
    cold = command("sweep", toy, "--home", home)
    assert cold.returncode == 2 and "If the database is damaged" in cold.stderr
    (home / "mlflow.db").rename(home / "aside")
    first = command("sweep", toy, "--home", home, "--debug")
    (home / "aside").replace(home / "mlflow.db")
    repeat = command("sweep", toy, "--home", home)
    assert repeat.returncode == 2 and "If the database is damaged" in repeat.stderr
    assert "| one" in repeat.stdout and repeat.stdout == first.stdout


def test_curves_are_live_and_an_interrupted_sweep_resumes_in_its_runs(toy):
    home, uri = toy.parent / "home", f"sqlite:///{toy.parent}/home/mlflow.db"
    options = ["--set", "config.gate=true", "--set", "seeds=[1]"]
    with started("sweep", toy, "--home", home, *options) as process:
        eventually((toy.parent / "calls").exists)
        eventually((home / "mlflow.db").exists)
        # Both trials show the curve, while the one stage behind it is still running.
        eventually(
            lambda: [run.data.metrics for run in runs(uri)[2]] == [{"first/base/loss": 1 / 3}] * 2
        )
        children = psutil.Process(process.pid).children(recursive=True)
        workers = [c for c in children if alive(c) and "lone_worker" in "".join(c.cmdline())]
        assert {worker.nice() for worker in workers} == {os.nice(0)}
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does on Ctrl-C.
        assert process.wait(300) == 130
        eventually(lambda: not any(map(alive, children)))
    _, parents, before = runs(uri)
    assert {run.info.status for run in parents + before} == {"KILLED"}

    (toy.parent / "open").touch()
    with started("sweep", toy, "--home", home, "--json", *options) as process:
        # An edit during the sweep doesn't reach its workers.
        eventually(lambda: len(list((home / "logs").iterdir())) == 2)
        (toy.parent / "toy.py").write_text("raise SystemExit")
        result = json.loads(process.communicate(timeout=300)[0])
    assert scores(result) == {("one", 1): 3, ("two", 1): 6}
    client, _, after = runs(uri)
    assert {run.info.run_id for run in after} == {run.info.run_id for run in before}
    assert len(client.get_metric_history(after[0].info.run_id, "first/base/loss")) == 3
