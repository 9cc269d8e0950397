"""One sweep whose trials each fail in a different way, on real Ray, DeepSpeed and MLflow."""

import json

import pytest
from mlflow import MlflowClient

from tests.faults.learner import FAULTY_STEP, STEPS
from tests.harness import command
from trialtree.execution.ray.stage_queue import ATTEMPTS

pytestmark = pytest.mark.faults

SURVIVED = ("killed", "killed in a write", "no memory once")
CAUSES = {
    "raises": "ValueError: a planned fault",
    "no memory": f"It ran out of memory {ATTEMPTS} times.",
    "diverges": "FloatingPointError: training diverged",
}


@pytest.fixture(scope="module")
def faulty(bench_in, tmp_path_factory):
    bench = bench_in(tmp_path_factory.mktemp("faults"))
    variants = {name: {"fault": name} for name in (*SURVIVED, *CAUSES)}
    variants["diverges"]["lr"] = 1e30
    options = ("--set", f"variants={json.dumps(variants)}", "--checkpoint-every", "0.0001s")
    result = bench.sweep(*options, status=1)
    return bench, result, {trial["axes"]["variant"]: trial for trial in result["trials"]}


@pytest.mark.parametrize("fault", SURVIVED)
def test_the_score_and_the_curve_are_those_of_an_undisturbed_run(faulty, fault):
    bench, result, trials = faulty
    assert bench.calls()[f"learn 1 {fault}"] == 2
    assert trials[fault]["metrics"] == {"score": bench.undisturbed(1)}
    client = MlflowClient(result["tracking_uri"])
    curve = client.get_metric_history(trials[fault]["mlflow_run_id"], "learn/loss")
    assert sorted(point.step for point in curve) == list(range(10, STEPS + 1, 10))


def test_a_killed_stage_repeats_only_the_steps_since_its_checkpoint(faulty):
    bench, result, _ = faulty
    twice = [step for step in range(STEPS) if bench.calls()[f"step 1 killed {step}"] == 2]
    assert twice == list(range(30, FAULTY_STEP + 1))
    assert "for killed seed=1 lost a worker" in result["stderr"]


def test_only_transient_failures_are_retried(faulty):
    tries = {fault: faulty[0].calls()[f"learn 1 {fault}"] for fault in CAUSES}
    # The first attempt reached a checkpoint, which resets the count.
    assert tries == {"raises": 1, "diverges": 1, "no memory": ATTEMPTS + 1}


def test_each_cause_is_in_the_output_in_status_and_in_mlflow(faulty):
    bench, result, _ = faulty
    status = command("status", "--home", bench.home).stdout
    assert "Of 6 trials: 3 finished, 3 failed." in status
    [parent], runs = bench.runs()
    for fault, cause in CAUSES.items():
        for text in (result["stderr"], status):
            [line] = [a for a in text.splitlines() if f"Failed: {fault} seed=1: stage learn" in a]
            assert cause in line
        assert cause in runs[f"{fault} seed=1"].data.tags["error"]
    statuses = {name.removesuffix(" seed=1"): run.info.status for name, run in runs.items()}
    assert statuses == dict.fromkeys(SURVIVED, "FINISHED") | dict.fromkeys(CAUSES, "FAILED")
    assert parent.info.status == "FAILED"
