"""`keep`, and the results of earlier releases, which are reused only after it."""

import json
import shutil

import pytest

from tests.end_to_end.terminal import Terminal
from trialtree.store.store import Store

CODE = """
    @stage
    def prepare():
        return int(open("k.txt").read())

    @stage
    def train(k, seed):
        return k * seed

    def go(seed):
        return train(prepare(), seed)
"""


@pytest.fixture
def run(project, mlflow_uri):
    project.write(CODE, k_txt="3").put("s.yaml", "trainable: t:run\nseeds: [1, 2]")
    variables = {"MLFLOW_TRACKING_URI": mlflow_uri, "TRIALTREE_HOME": project.home}
    return Terminal(project.path, variables)


def results(home):
    """Return the contents of the records of stages and trials, by path."""
    files = Store(home / "store").files
    return {e.name: files.read(e.name) for kind in ("stages", "trials") for e in files.list(kind)}


def as_earlier_release(home):
    store = Store(home / "store")
    for name, data in results(home).items():
        record = json.loads(data)["record"]
        store.write(name, {k: v for k, v in record.items() if k not in ("observed", "kept")})


def test_results_of_an_earlier_release_are_reused_only_after_keep(run, project):
    run("sweep", "s.yaml")
    as_earlier_release(project.home)
    before = results(project.home)
    assert "an earlier release stored it" in project.plan() and "trialtree keep" in project.plan()
    assert "0 stored, 2 to run" in run("plan", "s@last").out
    assert run("verify", "s", "--sample=1").out.count(": equal") == 1
    assert run("keep", "s.yaml", "--json").json["stages"] == 3
    assert before.items() < results(project.home).items()
    project.edit("s.yaml", "[1, 2]", "[1, 2, 3]")
    again = project.sweep([1, 2, 3])
    assert (again.values, again.executed) == ([3, 6, 9], ["train"])
    assert "4.5" in (old := run("report", "s@1", "--format=csv").out) and "not all recorded" in old
    assert "although an earlier release" in run("report", "s", "--format=csv").out
    project.put("unseen.txt", "It may have been an input.")
    assert project.sweep().executed == ["prepare", "train"]


def test_an_edit_of_a_stage_is_kept_only_if_its_output_is_the_same(run, project):
    run("sweep", "s.yaml")
    before = results(project.home)
    project.edit("t.py", "k * seed", "k + seed")
    assert "no longer gives its stored result" in run("keep", "s.yaml", status=1).err
    assert results(project.home) == before

    (
        project.put("m.txt", "1"),
        project.edit("t.py", "k + seed", 'k * seed * int(open("m.txt").read())'),
    )
    kept = run("keep", "s.yaml", "--json").json
    assert (kept["trials"], kept["stages"], len(kept["checked"])) == (2, 2, 1)
    assert kept["changes"] == ["the code of t changed"]
    project.put("unrelated.txt", "")
    assert project.sweep([1, 2]).executed == [] and "trialtree keep" not in project.plan()
    project.put("m.txt", "2")  # Only the check saw this input.
    assert project.sweep([1, 2]).values == [6, 12]


def test_without_a_check_an_input_that_the_edit_added_still_counts(run, project):
    run("sweep", "s.yaml")
    (
        project.put("m.txt", "1"),
        project.edit("t.py", "k * seed", 'k * seed * int(open("m.txt").read())'),
    )
    assert run("keep", "s.yaml", "--no-check", "--json").json["checked"] == []
    assert project.sweep([1, 2]).executed == []
    project.put("m.txt", "2")
    assert project.sweep([1, 2]).values == [6, 12]


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("prepare(), seed", "prepare(seed), seed", [3, 6]),  # The seeds shared it.
        ("train(prepare(), seed)", "train(train(prepare(), seed), 5)", [15, 30]),
    ],
)
def test_a_result_never_stands_for_other_work(run, project, old, new, values):
    run("sweep", "s.yaml")
    project.edit("t.py", "def prepare()", "def prepare(seed=0)"), project.edit("t.py", old, new)
    assert "must still run 2 trials" in run("keep", "s.yaml", "--no-check").out
    assert project.sweep([1, 2]).values == values


def test_a_stage_is_not_kept_after_one_that_has_since_given_another_result(run, project):
    run("sweep", "s.yaml")
    project.put("k.txt", "5")
    run("sweep", "s.yaml", "--only=seed=1")
    assert "prepare has given another result" in run("keep", "s.yaml", "--no-check").out
    assert project.sweep([1, 2]).values == [5, 10]


def test_calls_in_another_order_keep_their_own_results(run, project):
    project.edit("t.py", "train(prepare(), seed)", "train(1, seed) - train(5, seed)")
    run("sweep", "s.yaml")
    project.edit("t.py", "train(1, seed) - train(5, seed)", "-train(5, seed) + train(1, seed)")
    project.edit("t.py", "k * seed", "seed * k")
    run("keep", "s.yaml", "--no-check")
    again = project.sweep([1, 2])
    assert (again.values, again.executed) == ([-4, -8], [])


def test_a_trainable_without_stages_is_checked_by_its_metrics(run, project):
    project.write("def go(seed): return 3.0 * seed").put(
        "s.yaml", "trainable: t:run\nseeds: [1, 2]"
    )
    run("sweep", "s.yaml")
    project.edit("t.py", "3.0 * seed", "4.0 * seed")
    assert "metrics.value is 4.0" in run("keep", "s.yaml", status=1).err
    project.edit("t.py", "4.0 * seed", "seed * 3.0")
    assert "Kept 2 trials" in run("keep", "s.yaml").out
    assert "2 stored, 0 to run" in project.plan()


def test_a_trial_whose_stages_were_deleted_is_kept_without_a_check(run, project):
    run("sweep", "s.yaml")
    shutil.rmtree(project.home / "store/stages")
    project.edit("t.py", "k * seed", "seed * k")
    assert "--no-check" in run("keep", "s.yaml", status=2).err
    run("keep", "s.yaml", "--no-check")
    again = project.sweep([1, 2])
    assert (again.values, again.executed) == ([3, 6], [])


def test_a_search_keeps_its_points_and_its_confirmation(run, project):
    project.write(
        t_py="""
        from trialtree import Config, log_metrics, stage

        class Settings(Config):
            x: float = 0.9

        @stage
        def train(x, seed):
            log_metrics({"valid/score": -abs(x - 0.3)}, 1)
            return -abs(x - 0.3) + seed / 100

        def run(config: Settings, seed):
            return {"valid/score": train(config.x, seed)}
        """,
        s_yaml="""
        trainable: t:run
        search:
          {metric: valid/score, sampler: tpe, trials: 4, confirm_seeds: 1,
           space: {x: {low: 0.0, high: 1.0}}}
        """,
    )
    first = run("sweep", "s.yaml", "--json").json
    project.edit("t.py", "seed / 100", "seed / 100.0")
    project.edit("s.yaml", "trials: 4", "trials: 4, seed: 5")  # A new study would draw others.
    assert run("keep", "s.yaml", "--no-check", "--json").json["trials"] == 6
    again = run("sweep", "s.yaml", "--json").json
    assert again["stages"]["executed"] == again["confirmation"]["stages"]["executed"] == 0
    assert [t["metrics"] for t in again["trials"]] == [t["metrics"] for t in first["trials"]]


def test_keep_and_verify_pass_on_what_stages_have_changed(run, project):
    project.write("""
        import random

        @stage
        def draw():
            return random.random() * 2

        @stage
        def extend(rows):
            rows.append(1)

        @stage
        def total(rows):
            return sum(rows)

        def go(seed):
            random.seed(seed)
            extend(rows := [draw(), draw()])
            return total(rows)
    """).put("s.yaml", "trainable: t:run\nseeds: [1, 2]")
    run("sweep", "s.yaml")
    project.edit("t.py", "random.random() * 2", "2 * random.random()")
    assert run("keep", "s.yaml", "--json").json["stages"] == 4
    again = project.sweep([1, 2])
    assert (again.values, again.executed) == (project.plain_each([1, 2]), [])
    assert run("verify", "s", "--sample=3").out.count(": equal") == 3
    project.edit("t.py", "rows.append(1)", "rows.append(2)")
    assert "changes its arguments differently" in run("keep", "s.yaml", status=1).err
