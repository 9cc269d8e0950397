"""Fixtures that run searches over the `hill` and `bowl` trainables."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.harness import InlineSession, plan_of
from trialtree.search.searcher import Searcher
from trialtree.search.study import open_storage
from trialtree.store.store import Store


@pytest.fixture(scope="session")
def empty_studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optuna")
    open_storage(folder)
    return folder / "optuna.db"


@pytest.fixture
def hill(tmp_path, empty_studies, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "hill", raising=False)
    shutil.copy(Path(__file__).with_name("hill.py"), tmp_path)
    Store(tmp_path / "store")  # The folder is also the home.
    shutil.copy(empty_studies, tmp_path)
    (tmp_path / "hill.yaml").write_text(
        "trainable: hill:run\n"
        f"config: {{notes: '{tmp_path}'}}\n"
        "resources: {gpus: 0}\n"
        "search:\n"
        "  sampler: grid\n"
        "  metric: valid/score\n"
        "  space: {x: [1, 2, 3, 4], colour: [red, blue]}\n"
    )
    yield tmp_path / "hill.yaml"
    sys.modules.pop("hill", None)


@pytest.fixture
def source(hill):
    def make(*settings, **options):
        plan = plan_of(hill, hill.parent, *settings, **options)
        return Searcher(plan, Store(hill.parent / "store"), open_storage(hill.parent))

    return make


@pytest.fixture
def search(hill, source):
    """Return a function that runs the search without Ray, MLflow or a confirmation."""

    def run(*settings, limits=None, **options):
        found = source(*settings, **options)
        with InlineSession(hill.parent, limits) as session:
            found.state = session.run(found.plan, found)
        return found

    return run


@pytest.fixture
def calls(hill):
    return lambda: (hill.parent / "calls").read_text().splitlines()


@pytest.fixture
def bowl(hill, monkeypatch):
    """Make the other fixtures search the `bowl` trainable, whose space each test gives."""
    monkeypatch.delitem(sys.modules, "bowl", raising=False)
    shutil.copy(Path(__file__).with_name("bowl.py"), hill.parent)
    hill.write_text(
        "trainable: bowl:run\nresources: {gpus: 0}\nsearch: {sampler: grid, metric: valid/loss}\n"
    )
    yield hill
    sys.modules.pop("bowl", None)
