"""`verify`, `--rerun`, and what the store keeps when inputs change."""

import pytest

from tests.end_to_end.terminal import Terminal, fake_gpu
from trialtree import Blob
from trialtree.commands.value_difference import difference

pytestmark = pytest.mark.slow

CODE = """
    import os, importlib, subprocess, sys

    @stage
    def steady(seed):
        script = subprocess.check_output([sys.executable, "tools/score.py"])
        return Blob([seed * importlib.import_module("plugin").K * int(script)])

    @stage
    def hidden(numbers):
        factor = float(os.getenv("PYTEST_FACTOR", "1"))  # No launcher's variable is an input.
        return {"total": numbers.load()[0] * factor}

    def go(seed):
        return hidden(steady(seed))["total"]
"""


@pytest.fixture
def run(project):
    project.write(CODE, plugin_py="K = 1", tools__score_py="print(1)")
    project.put("s.yaml", "trainable: t:run\nseeds: [1, 2]")
    return Terminal(project.path, {"TRIALTREE_HOME": project.home})


def values(done):
    return [trial["metrics"]["value"] for trial in done.json["trials"]]


def test_verify_names_a_stage_with_an_unseen_input_and_rerun_replaces_it(run, monkeypatch):
    run("sweep", "s.yaml")
    assert run("verify", "s", "--sample=2").out.count(": equal") == 2
    monkeypatch.setenv("PYTEST_FACTOR", "3")
    failed = run("verify", "s", "--sample=2", status=1)
    assert "gave other results: hidden." in failed.err and "result.total is" in failed.out
    assert values(run("sweep", "s.yaml", "--json")) == [1, 2]

    again = run("sweep", "s.yaml", "--rerun=hidden", "--only=seed=2", "--json")
    assert values(again) == [6] and again.json["executed_by_stage"] == {"t:hidden": 1}
    assert values(run("sweep", "s.yaml", "--json")) == [1, 6]
    assert "1.5" in run("report", "s@1").out
    assert "Did you mean 'hidden'" in run("sweep", "s.yaml", "--rerun=hiden", status=2).err


@pytest.mark.parametrize(("gpus", "status"), [(0, 1), (1, 0)])
def test_a_gpu_stage_that_never_repeats_is_told_from_a_stale_one(
    project, monkeypatch, gpus, status
):
    project.write("""
        import os, time

        @stage(on="device")
        def fused(): return time.time_ns() if os.getenv("PYTEST_RACES") else 0

        def go(seed): return fused()
    """)
    variables = fake_gpu(project.path.parent) if gpus else {}
    run = Terminal(project.path, variables | {"TRIALTREE_HOME": project.home})
    monkeypatch.setenv("PYTEST_RACES", "1")
    run("sweep", "s.yaml")
    (row,) = run("verify", "s", "--json", "--tolerance=0", status=status).json["stages"]
    assert row["difference"] and not row["repeats"]
    monkeypatch.delenv("PYTEST_RACES")
    assert run("verify", "s", "--json", status=1).json["stages"][0]["repeats"]


def test_the_stored_source_is_the_code_that_ran_and_reading_needs_no_input(run, project):
    run("sweep", "s.yaml")
    project.put("plugin.py", "K = 2"), project.put("tools/score.py", "print(5)")
    assert values(run("sweep", "s.yaml", "--json")) == [10, 20]
    for version, plugin, script in (1, "K = 1", "print(1)"), (2, "K = 2", "print(5)"):
        run("source", f"s@{version}", f"--output=../{version}")
        folder = project.path.parent / str(version)
        assert (folder / "plugin.py").read_text() == plugin
        assert (folder / "tools/score.py").read_text() == script
    assert "tools/score.py changed" in run("sweep", "s@1", "--set=seeds=[1, 2, 3]", status=2).err
    (project.path / "plugin.py").unlink()
    assert values(run("sweep", "s@2", "--set=seeds=[1, 2, 3]", "--json")) == [10, 20, 30]
    (project.path / "tools/score.py").unlink()
    assert "1.5" in run("report", "s@1").out


def test_only_does_not_keep_an_outdated_trial_in_the_table(run, project):
    project.write("def go(seed): return float(open(f'{seed}.txt').read())")
    project.put("1.txt", "1"), project.put("2.txt", "2")
    run("sweep", "s.yaml", "--set=seeds=[1, 2]")
    project.put("2.txt", "4")
    run("sweep", "s.yaml", "--set=seeds=[1, 2]", "--only=seed=1")
    assert run("status", "s", "--json").json["sweeps"][0]["trials"]["total"] == 1


def test_a_search_starts_a_new_study_when_its_data_changes(project):
    project.write(
        k_txt="1",
        t_py="""
        from trialtree import Config

        class Settings(Config):
            x: int = 1

        def run(config: Settings, seed):
            return {"valid/score": -abs(config.x - float(open("k.txt").read()))}
        """,
        s_yaml="""
        trainable: t:run
        search: {metric: valid/score, sampler: grid, space: {x: [1, 2]}, confirm_seeds: 0}
        """,
    )
    run = Terminal(project.path, {"TRIALTREE_HOME": project.home})

    def study():
        return run("sweep", "s.yaml", "--json").json["search"]["variants"]["default"]["study"]

    first = study()
    project.put("k.txt", "2")
    assert first != study() == study()


def test_a_tolerance_applies_to_numbers_and_tensors_but_not_to_text():
    import torch

    def weights(x):
        return Blob({"w": torch.tensor([x, float("nan")])})

    assert difference(weights(1.0), weights(1.0001), 1e-3, "result") is None
    assert "result.w differs in 1" in difference(weights(1.0), weights(1.0001), 0, "result")
    assert difference([100.0], [100.05], 1e-3, "result") is None
    assert "result[0] is 101.0" in difference([100.0], [101.0], 1e-3, "result")
    assert difference(Blob("a"), Blob("b"), 1e-3, "result")
