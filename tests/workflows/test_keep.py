"""`keep`, and the results of earlier releases, which are reused only after it."""

import json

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
def run(project):
    project.write(CODE, k_txt="3").put("s.yaml", "trainable: t:run\nseeds: [1, 2]")
    return Terminal(project.path, {"TRIALTREE_HOME": project.home})


def results(home):
    """Return the contents of the records of stages and trials, by path."""
    files = Store(home / "store").files
    return {e.name: files.read(e.name) for kind in ("stages", "trials") for e in files.list(kind)}


def as_earlier_release(home):
    store = Store(home / "store")
    for name, data in results(home).items():
        record = json.loads(data)["record"]
        store.write(name, {k: v for k, v in record.items() if k not in ("observed", "kept")})


def test_results_of_an_earlier_release_are_shown_but_neither_reused_nor_replaced(run, project):
    project.sweep([1, 2]), run("sweep", "s.yaml")
    as_earlier_release(project.home)
    before = results(project.home)
    assert "an earlier release stored it" in project.plan()
    assert run("verify", "s").out.count(": equal") == 3
    assert run("sweep", "s@last", "--json").json["stages"]["executed"] == 3
    assert before.items() < results(project.home).items()
    assert "4.5" in (old := run("report", "s@1", "--format=csv").out) and "earlier release" in old
