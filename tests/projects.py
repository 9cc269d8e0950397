"""Small projects that a test writes, edits, and runs both as a sweep and as plain functions."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness import ROOT, InlineSession, plan_of
from trialtree.estimates.summary import cost_summary
from trialtree.execution.trial_source import TrialSource

HEADER = "from trialtree import *\n"
TRAINABLE = """
class Settings(Config):
    pass

def run(config: Settings, seed: int):
    return {"value": go(seed)}
"""
PLAIN = "import json, sys, t; print(json.dumps(t.run(t.Settings(), int(sys.argv[1]))['value']))"


@dataclass
class Outcome:
    records: list
    executed: list
    """The names of the stages that ran."""

    @property
    def values(self):
        assert [record.error for record in self.records if record.error] == []
        return [record.metrics["value"] for record in self.records]


@dataclass
class Folder:
    """A project whose module `t` defines `go(seed)`. Its home lies beside it."""

    path: Path
    home: Path

    def write(self, code=None, **files):
        """Write `t.py` and other files. In a keyword, `__` is a slash and the last `_` a dot."""
        named = {".".join(n.replace("__", "/").rsplit("_", 1)): text for n, text in files.items()}
        if code is not None:
            named["t.py"] = HEADER + textwrap.dedent(code) + TRAINABLE
        for name, text in ({"s.yaml": "trainable: t:run\n"} | named).items():
            self.put(name, text)
        return self

    def put(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def sweep(self, seeds=(1,)):
        with self._inside(), InlineSession(self.home) as session:
            plan = plan_of("s.yaml", self.home, f"seeds={list(seeds)}")
            state = session.run(plan, TrialSource(plan.trials))
        names = [path.partition(":")[2] for path in state.executed_by_stage.elements()]
        return Outcome([state.records[trial.id] for trial in plan.trials], sorted(names))

    def plan(self):
        with self._inside(), InlineSession(self.home) as session:
            return cost_summary(plan_of("s.yaml", self.home), None, session.store, None).text()

    def plain(self, seed=1):
        """Return what the trainable gives when it is called directly in a new process."""
        path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
        command, env = [sys.executable, "-B", "-c", PLAIN, str(seed)], {"PYTHONPATH": path}
        printed = subprocess.check_output(command, cwd=self.path, env=os.environ | env)
        return json.loads(printed.splitlines()[-1])

    def plain_each(self, seeds):
        """Return what `plain` does for each seed. A fork saves importing the libraries again."""
        values = []
        for seed in seeds:
            reader, writer = os.pipe()
            if (child := os.fork()) == 0:
                try:
                    os.chdir(self.path)
                    sys.path.insert(0, str(self.path))
                    sys.dont_write_bytecode = True
                    module = __import__("t")
                    os.write(writer, json.dumps(module.go(seed)).encode())
                finally:
                    os._exit(0)
            os.close(writer)
            with open(reader) as printed:
                values.append(json.load(printed))
            os.waitpid(child, 0)
        return values

    @contextmanager
    def _inside(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.path)
            patch.setattr(sys, "path", [str(self.path), *sys.path])
            yield
