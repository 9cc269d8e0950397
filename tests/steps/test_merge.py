"""`merge`, which adds the results of a co-author's home."""

import shutil

import pytest

import trialtree
from tests.end_to_end.terminal import Terminal
from tests.steps.scripts import Scripts

SWEEP = "command: python t.py {k} {out}\nconfig: {k: 10}\nvariants: {a: {}, b: {k: 20}}"


@pytest.fixture
def theirs(scripts, run, tmp_path):
    """A copy of the project with its own home, after this one has run the variant `a`."""
    scripts.write(SWEEP, t="score(acc=int(words[0]))")
    run("sweep", "s.yaml", "--only=variant=a")
    copy = Scripts(shutil.copytree(scripts.path, tmp_path / "copy"), tmp_path / "other")
    return copy, Terminal(copy.path, run.environment | {"TRIALTREE_HOME": copy.home})


def scores(home, name="s"):
    return trialtree.results(name, home=home).set_index("variant")["acc"].to_dict()


def test_trials_of_the_same_sweep_join_one_table_and_are_reused(scripts, run, theirs, tmp_path):
    copy, there = theirs
    copy.edit("s.yaml", "b: {k: 20}", "b: {k: 20}, c: {k: 30}")
    there("sweep", "s.yaml", "--only=variant=b,c")
    assert run("merge", copy.home).out == "s: added 2 finished trials.\n"
    assert run("merge", copy.home / "store").out == "s: added 0 finished trials.\n"
    assert scores(scripts.home) == {"a": 10, "b": 20, "c": 30}
    assert "30" in run("report", "s", "--table=results").out
    assert scripts.sweep().executed == {}
    run("merge", scripts.home, "--home", tmp_path / "new")
    assert scores(tmp_path / "new") == scores(scripts.home)
    assert "your own home" in run("merge", scripts.home, status=2).err
    assert "holds no results" in run("merge", copy.path, status=2).err


def test_trials_of_an_edited_script_stay_apart_and_replace_nothing(scripts, run, theirs):
    copy, there = theirs
    copy.edit("t.py", "int(words[0])", "-int(words[0])")
    there("sweep", "s.yaml")
    assert "as version 2, apart from yours, because" in run("merge", copy.home).out
    assert run("merge", copy.home, "--json").json["sweeps"][0]["version"] == 2
    assert (scores(scripts.home), scores(scripts.home, "s@2")) == ({"a": 10}, {"a": -10, "b": -20})
    again = scripts.sweep()
    assert [record.metrics["acc"] for record in again.records.values()] == [10, 20]
