"""The worked example, copied out of the checkout, and the sweep as a Python call."""

import shutil

import numpy
import pytest

import trialtree
from tests.harness import ROOT
from trialtree import api
from trialtree.sweep_file.strict_yaml import parse

ONE_SEED = ("--set", "seeds=[1]")


@pytest.fixture
def example(tmp_path, monkeypatch, tracking):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking["MLFLOW_TRACKING_URI"])
    return tmp_path / "examples"


def executed(done):
    return {name.partition(":")[2]: n for name, n in done["executed_by_stage"].items()}


def test_the_example_shares_resumes_searches_and_reports(run, example):
    ablate = ("sweep", "examples/digits.yaml", *ONE_SEED, "--json")
    assert executed(run(*ablate, "--only=variant=full,slow").json) == {
        "features": 1,
        "classify": 2,
    }
    resumed = run(*ablate).json
    assert executed(resumed) == {"features": 2, "classify": 2}
    accuracies = [trial["metrics"]["test/accuracy"] for trial in resumed["trials"]]
    assert len(set(accuracies)) == 4 and min(accuracies) > 60
    assert executed(run(*ablate).json) == {}

    report = run("report", "digits").out
    assert all(f"{accuracy:.2f}" in report for accuracy in accuracies)

    cut = ("--set=search.trials=4", "--set=search.confirm_seeds=1")
    found = run("sweep", "examples/digits_search.yaml", *cut, "--json").json
    assert executed(found)["classify"] == 3  # The first point is the ablation's `full`.
    assert executed(found).get("features", 0) <= 2
    assert {trial["status"] for trial in found["confirmation"]["trials"]} == {"finished"}


@pytest.mark.slow
def test_the_python_call_adds_a_seed_on_ray_after_the_code_is_gone(run, example, capsys):
    first = run("sweep", "examples/digits.yaml", *ONE_SEED, "--only=variant=full", "--json").json
    shutil.rmtree(example)
    settings = {"seeds": range(1, 3), "variants.broken": {"components": numpy.int64(99)}}
    with pytest.warns(UserWarning, match="2 of 6 trials didn't finish"):
        frame = trialtree.sweep(
            "digits@last", settings=settings, only={"variant": ["full", "slow", "broken"]}
        )
    assert "with the code of version 1" in capsys.readouterr().err
    assert list(frame) == [
        *("variant", "seed", "status", "valid/accuracy", "test/accuracy"),
        *("error", "id", "mlflow_run_id"),
    ]
    assert executed(frame.attrs) == {"features": 1, "classify": 3}
    frame = frame.set_index(["variant", "seed"])
    assert frame["test/accuracy"]["full", 1] == first["trials"][0]["metrics"]["test/accuracy"]
    assert frame["test/accuracy"]["full", 2] > 60
    assert frame.loc["broken", "test/accuracy"].isna().all()
    assert "n_components=99" in frame["error"]["broken", 1]


def test_the_python_call_takes_the_commands_options_and_a_setting_of_any_size(example):
    settings = {"seeds": [1], "description": "long " * 30_000}
    only, options = {"variant": "full"}, ["--debug", "--max-time", "1h"]
    frame = trialtree.sweep(example / "digits.yaml", settings=settings, only=only, options=options)
    assert list(frame["status"]) == ["finished"] and frame.attrs["sweep"] == "digits"


def test_bad_input_to_the_python_call_raises(example):
    with pytest.raises(trialtree.InputError, match="Did you mean 'seeds'"):
        trialtree.sweep(example / "digits.yaml", settings={"sedes": [1]})
    with pytest.raises(trialtree.InputError, match="No such option: --max-tim"):
        trialtree.sweep(example / "digits.yaml", options=["--max-tim=1h"])
    with pytest.raises(trialtree.InputError, match=r"^--down needs a running cluster\.$"):
        trialtree.sweep(example / "digits.yaml", options=["--local", "--down"])
    (example / "digits.py").write_text("import trialtree\ntrialtree.sweep('examples/digits.yaml')")
    with pytest.raises(trialtree.InputError, match="under `if __name__"):
        trialtree.sweep(example / "digits.yaml")


@pytest.mark.parametrize("value", [1e-5, "1", "no", "a: b #1", None, {"b": [1.5], "a": "é\n"}])
def test_a_setting_arrives_as_it_was_given(value):
    [option] = api._settings({"key": value})
    assert repr(parse(option.removeprefix("key=").strip(), "")) == repr(value)
