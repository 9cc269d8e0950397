"""`init` on W&B sweeps."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.starters.running import received
from trialtree import InputError
from trialtree.starters import wandb_distributions
from trialtree.sweep_file.search_spec import Pruning, Range

SCRIPT = """
    p.add_argument("--lr", type=float, default=0.002)
    p.add_argument("--output_dir")
"""


@pytest.fixture
def convert(init):
    def run(parameters, script="", **keys):
        sweep = {"program": "train.py", "method": "random", "metric": {"name": "val_loss"}}
        text = json.dumps(sweep | {"parameters": parameters} | keys)
        return init({"sweep.yaml": text, "train.py": script})

    return run


def test_a_search_keeps_its_space_goal_and_budget(init):
    sweep = """
        program: train.py
        name: first
        project: mine
        method: bayes
        run_cap: 12
        metric: {name: eval/f1, target: 0.9}
        early_terminate: {type: hyperband, max_iter: 27, s: 2, strict: true}
        parameters:
          lr: {distribution: log_uniform_values, min: 1e-5, max: 1e-2}
          seed: {values: [3, 4]}
          language: {value: 'no'}
          optimizer: {parameters: {beta: {min: 0, max: 1.0}, warmup: {min: 0, max: 9}}}
    """
    made = init({"sweep.yaml": sweep, "train.py": SCRIPT})
    search = made.spec.search
    assert made.path == Path("sweep_trialtree.yaml") and made.spec.seeds == (3, 4)
    assert (search.sampler, search.trials, search.direction) == ("gp", 12, "minimize")
    assert search.pruning == Pruning(rule="halving", factor=3, from_step=3, to_step=27)
    assert search.space["lr"] == Range(low=1e-5, high=1e-2, log=True)
    assert made.space().dimensions["optimizer.beta"].values is None
    assert list(made.space().dimensions["optimizer.warmup"].values) == list(range(10))
    assert made.command() == [
        *("python", "train.py", "--seed=7", "--lr=0.002", "--language=no"),
        *("--optimizer.beta=0.5", "--optimizer.warmup=4", "--output_dir=OUT"),
    ]
    assert "project, metric.target and early_terminate.strict" in made.notes
    assert "eval/f1 is minimised" in made.notes


def test_a_grid_runs_every_combination(convert):
    parameters = {
        "layers": {"min": 1, "max": 3},
        "drop": {"distribution": "q_uniform", "min": 0.1, "max": 0.3, "q": 0.1},
        "output_dir": {"value": "runs"},
    }
    made = convert(parameters, method="grid", metric={"name": "score"}, run_cap=2)
    assert made.spec.grid == {"layers": [1, 2, 3], "drop": [0.1, 0.2, 0.3]}
    assert len(made.plan().trials) == 9 and made.spec.table.best == {"score": "lowest"}
    assert "--output_dir=OUT" in made.command() and "carried over: run_cap" in made.notes


def log_range(low, high):
    return {"low": low, "high": high, "log": True}


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("constant", {"value": [1, 2]}, [[1, 2]]),
        ("categorical_w_probabilities", {"values": [1, 2], "probabilities": [0.9, 0.1]}, [1, 2]),
        ("uniform", {"min": 0, "max": 1}, {"low": 0.0, "high": 1.0}),
        ("int_uniform", {"min": 2, "max": 2}, [2]),
        ("q_uniform", {"min": 10, "max": 61, "q": 8}, {"low": 8, "high": 64, "step": 8}),
        ("log_uniform", {"min": math.log(1e-4), "max": 0}, log_range(1e-4, 1.0)),
        ("inv_log_uniform", {"min": 0, "max": math.log(100)}, log_range(0.01, 1.0)),
        ("inv_log_uniform_values", {"min": 0.01, "max": 1}, log_range(0.01, 1.0)),
        ("q_log_uniform", {"min": math.log(32), "max": math.log(256)}, log_range(32, 256)),
        ("q_log_uniform_values", {"min": 8, "max": 32, "q": 8}, [8, 16, 24, 32]),
        ("q_normal", {"mu": 10}, {"low": 8, "high": 12}),
        ("log_normal", {"sigma": math.log(10)}, log_range(0.01, 100.0)),
        ("q_beta", {"q": 0.25}, {"low": 0.0, "high": 1.0, "step": 0.25}),
    ],
)
def test_distributions(name, keys, expected):
    assert repr(wandb_distributions.convert({"distribution": name} | keys).values) == repr(
        expected
    )


def test_every_distribution_plans_and_each_change_is_named(convert):
    listed = ("constant", "categorical", "categorical_w_probabilities")
    parameters = {
        name: {"distribution": name}
        | ({"values": [1]} if name in listed else {"min": 1, "max": 4})
        for name in wandb_distributions.NAMES
    }
    made = convert(parameters)
    assert made.space().dimensions.keys() == parameters.keys() - set(listed)
    assert made.space().dimensions["uniform"].values is None
    assert list(made.space().dimensions["q_log_uniform_values"].values) == [1, 2, 3, 4]
    assert "log_uniform as natural logarithms, so the range is 2.718 to 54.6" in made.notes
    assert "no beta distribution" in made.notes and "no run_cap" in made.notes


@given(
    st.sampled_from([name for name in wandb_distributions.NAMES if "uniform" in name]),
    st.lists(st.integers(1, 50) | st.floats(1e-6, 50), min_size=2, max_size=2).map(sorted),
    st.sampled_from([1, 1.0, 8, 0.1, 0.05, 2.5]),
)
def test_any_range_is_one_that_a_search_accepts(name, bounds, q):
    keys = {"min": bounds[0], "max": bounds[1]} | ({"q": q} if name.startswith("q_") else {})
    found = wandb_distributions.convert({"distribution": name} | keys)
    if isinstance(found.values, list):
        assert found.typical in found.values
    else:
        accepted = Range(**found.values)
        assert accepted.low <= found.typical <= accepted.high
        assert type(found.typical) is type(found.values["low"])


@pytest.mark.parametrize(
    ("macro", "expected"),
    [
        ("args", ["--seed=7", "--lr=0.1", "--on=True", "--off=False"]),
        ("args_no_equals", ["--lr", "0.1", "--on", "True", "--off", "False", "--seed", "7"]),
        ("args_no_hyphens", ["seed=7", "lr=0.1", "on=true", "off=false"]),
        ("args_no_boolean_flags", ["--on", "--seed=7", "--lr=0.1"]),
        ("args_append_hydra", ["+lr=0.1", "+on=True", "+off=False", "+seed=7"]),
        ("args_override_hydra", ["++lr=0.1", "++on=True", "++off=False", "++seed=7"]),
    ],
)
def test_argument_macros(convert, macro, expected):
    values = {"lr": 0.1, "on": True, "off": False, "seed": 1}
    command = ["${env}", "${interpreter}", "${program}", f"${{{macro}}}"]
    made = convert({name: {"value": value} for name, value in values.items()}, command=command)
    assert made.command() == ["python", "train.py", *expected]


def test_other_words_stay_as_they_are_or_are_named(convert, monkeypatch):
    monkeypatch.setenv("DATA", "private")
    command = ["python", "${program}", "--prompt", "{x} | 'y'", 3, "--data=${envvar:DATA}/a"]
    command += ["${nothing}", "--save_dir", "runs", "--hf_token", "abc123", "${args_json}"]
    made = convert({"lr": {"values": [1, 2]}}, command=command, metric={"name": "test_loss"})
    assert made.spec.command.run == (
        *("python", "train.py", "--prompt", "{{x}} | 'y'", "3", "--data=CHANGE_ME/a", "CHANGE_ME"),
        *("--save_dir", "{out}", "--hf_token", "CHANGE_ME", "{args:json}"),
    )
    assert made.spec.search.metric == "valid_loss" and made.spec.search.confirm_seeds == 0
    for words in ("${nothing}", "${envvar:DATA}", "${args_json}", "hf_token", "report valid_loss"):
        assert words in made.notes
    assert "private" not in made.path.read_text() and "abc123" not in made.path.read_text()


@pytest.mark.parametrize(
    ("spec", "keys", "cause"),
    [
        (0.1, {}, "parameter lr: expected keys"),
        ({"vales": [1]}, {}, "parameter lr: unknown key 'vales'. Did you mean 'values'"),
        ({"distribution": "loguniform"}, {}, "Did you mean 'log_uniform'"),
        ({"min": 2, "max": 1}, {}, "min is greater than max"),
        ({"min": "a", "max": 1}, {}, "min must be a number"),
        ({"distribution": "log_uniform", "min": 32, "max": 1024}, {}, "are logarithms"),
        ({"min": 0.0, "max": 1.0}, {"method": "grid"}, "too many values for a grid"),
        ({"value": 1}, {"method": "bayesian"}, "Did you mean 'bayes'"),
        ({"value": 1}, {"metric": {"name": "a", "goal": "max"}}, "metric.goal is 'max'"),
        ({"value": 1}, {"command": "python a.py"}, "command must be a list"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(convert, spec, keys, cause):
    with pytest.raises(InputError, match=f"sweep.yaml: .*{cause}"):
        convert({"lr": spec}, **keys)
    assert not Path("sweep_trialtree.yaml").exists()


def test_each_parameter_is_passed_in_the_form_that_the_script_takes(convert):
    script = """
    import argparse, json
    p = argparse.ArgumentParser()
    p.add_argument("--crf", action="store_true")
    p.add_argument("--shuffle", action="store_false")
    p.add_argument("--augment", type=bool, default=True)
    p.add_argument("--sizes", type=int, nargs="+", default=[8])
    p.add_argument("--batch-size", type=int)
    p.add_argument("--save", default="net.pt")
    print(json.dumps(vars(p.parse_args())))
    """
    values = {name: [True, False] for name in ("crf", "shuffle", "augment")}
    values |= {"sizes": [[4, 4], [16]], "batch_size": [1, 2]}
    made = convert({k: {"values": v} for k, v in values.items()}, script, method="grid")
    assert len(made.plan().trials) == 32
    for i in (0, 1):
        point = {key: both[i] for key, both in values.items()}
        assert received(made.command(**point)) == point | {"save": "OUT/net.pt"}


def test_a_command_without_arguments_stays_so_for_a_script_that_starts_a_run(convert):
    parameters = {"lr": {"values": [1, 2]}, "seed": {"values": [3, 4]}}
    script, command = "import wandb\nwandb.init().config", ["python", "${program}"]
    made = convert(parameters, script, method="grid", command=command)
    assert made.command() == ["python", "train.py"] and len(made.plan().trials) == 4
