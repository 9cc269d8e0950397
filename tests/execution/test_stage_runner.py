"""Runs trials and stages in this process, with a real store."""

import random
import re
import sys

import pytest
import torch

from tests.harness import ROOT, inline
from trialtree import Blob, Config, log_artifact, stage
from trialtree.environment.machine import Machine, Resources


class Choice(Config):
    do: str


@stage
def pollute() -> None:
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.float64)
    random.random(), torch.rand(3)


@stage
def observe() -> list:
    return [random.random(), torch.rand(1).item(), torch.is_grad_enabled()]


@stage
def nested() -> None:
    observe()


@stage
def mistyped() -> int:
    return object()


@stage
def parity(number: int) -> Blob[int]:
    return Blob(number % 2)


@stage
def double(value: Blob[int]) -> int:
    return 2 * value.load()


def run(config: Choice, seed: int):
    match config.do:
        case "after":
            pollute()
            return dict(zip("abc", observe(), strict=True))
        case "alone":
            return dict(zip("abc", observe(), strict=True))
        case "chain":
            return {"x": double(parity(seed))}
        case "nan":
            return {"x": float("nan")}
        case "escape":
            log_artifact("../x", "text")
        case "nested" | "mistyped":
            globals()[config.do]()


@pytest.fixture
def run_inline(tmp_path):
    (tmp_path / "s.yaml").write_text("trainable: tests.execution.test_stage_runner:run")
    path = list(sys.path)
    yield lambda *settings, **options: inline(tmp_path / "s.yaml", tmp_path, *settings, **options)
    sys.path[:] = path


@pytest.mark.slow
def test_calls_with_equal_arguments_are_shared_whatever_produced_them(run_inline):
    ran = run_inline("config.do=chain", "seeds=[1, 2, 3]")
    assert [record.metrics["x"] for record in ran.records.values()] == [2, 0, 2]
    stages = [request.stage.rpartition(":")[2] for request in ran.requests.values()]
    assert stages == ["parity", "double", "parity", "double", "parity"]
    assert len(run_inline("config.do=chain", "seeds=[1, 2, 3]", share=False).requests) == 6


def test_a_different_thread_count_recomputes_the_stages(run_inline):
    run_inline("config.do=chain")
    assert not run_inline("config.do=chain").requests
    assert len(run_inline("config.do=chain", "resources.cpus=2").requests) == 2


def test_the_device_and_workers_count_only_for_stages_that_use_them():
    cpu = Machine(8, ()).group_spec(Resources())
    gpus = Machine(8, ("H100", "H100")).group_spec(Resources(workers=2))
    assert cpu.numerics("cpu") == gpus.numerics("cpu")
    assert gpus.numerics("device") == {"threads": 1, "device": "gpu", "workers": 1}
    assert gpus.numerics("group") == {"threads": 1, "device": "gpu", "workers": 2}


def test_a_stage_inherits_the_settings_of_its_own_trial_only(run_inline):
    after, alone = run_inline(
        "variants={a: {do: after}, b: {do: alone}}", share=False
    ).records.values()
    assert (after.metrics["c"], alone.metrics["c"]) == (0, 1)
    assert after.metrics["a"] == alone.metrics["a"]  # Nothing has seeded the generator.


@pytest.mark.parametrize(
    ("do", "cause"),
    [
        ("nested", "stages can't call stages"),
        ("mistyped", "can't be stored"),
        ("nan", "x is nan"),
        ("escape", "relative path"),
        ("nothing", "must return a dict of metric names to numbers"),
    ],
)
def test_misuse_fails_the_trial_with_its_cause_and_stores_no_stage(
    run_inline, tmp_path, do, cause
):
    [record] = run_inline(f"config.do={do}").records.values()
    assert record.status == "failed" and cause in record.error
    assert not list(tmp_path.glob("store/stages/*/*"))


def test_the_example_in_the_docs_shares_stages_as_documented(run_inline, tmp_path):
    blocks = re.findall(
        r"```\w+\n# (line\.\w+)\n(.*?)```", (ROOT / "docs/stages.md").read_text(), re.S
    )
    for name, text in blocks:
        (tmp_path / name).write_text(text)
    ran = inline(tmp_path / "line.yaml", tmp_path)
    assert [record.metrics["close"] for record in ran.records.values()] == [1, 1, 0, 0, 0, 0]
    assert sum(request.stage == "line:fit" for request in ran.requests.values()) == 4


def test_outside_a_sweep_a_stage_is_its_function():
    assert double(parity(3)) == 2
