import shutil
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tests.faults import learner as module
from tests.harness import sweep


class Bench:
    """A folder with the trainable, its sweep file, a home, and a log of the calls that ran."""

    def __init__(self, folder):
        self.folder, self.file, self.home = folder, folder / "learner.yaml", folder / "home"
        (folder / module.CALLS).parent.mkdir(exist_ok=True)
        shutil.copy(module.__file__, folder)
        self.file.write_text(
            f"trainable: learner:run\nconfig: {{folder: '{folder}'}}\n"
            "resources: {gpus: 0, cpus: 2}\n"
        )

    def sweep(self, *arguments, **options):
        return sweep(self.file, self.home, *arguments, **options)

    def calls(self):
        notes = Path(self.folder, module.CALLS)
        return Counter(notes.read_text().splitlines() if notes.exists() else ())

    def runs(self, uri=None):
        """Return the list of parent runs, and the trials' runs by name."""
        client = MlflowClient(uri or f"sqlite:///{self.home}/mlflow.db")
        found = client.search_runs([client.get_experiment_by_name("learner").experiment_id])
        children = [run for run in found if "mlflow.parentRunId" in run.data.tags]
        named = {run.info.run_name: run for run in children}
        assert len(named) == len(children), "a trial has several runs"
        return [run for run in found if run not in children], named

    @staticmethod
    @cache
    def undisturbed(seed, lr=0.01):
        return module.total(module.trained(seed, lr))


@pytest.fixture(scope="session")
def bench_in():
    return Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
