"""Two ways to run a sweep in tests: the real command, and its trials in this process."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from trialtree import Setup, sweepfile
from trialtree.driving import run_trial
from trialtree.execution import run_stage
from trialtree.job import Job
from trialtree.machine import Machine
from trialtree.plan import Plan
from trialtree.store import Store

ROOT = Path(__file__).parent.parent


def command(*arguments, module="trialtree", prefix=(), env=None):
    return subprocess.run(
        [*prefix, sys.executable, "-m", module, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=900,
    )


def sweep(name, home, *arguments, status=0, **options):
    """The JSON of `python -m platform.sweep`, with its standard error under "stderr"."""
    done = command(name, "--home", home, "--json", *arguments, module="platform.sweep", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) | {"stderr": done.stderr}


@dataclass
class Ran:
    records: dict = field(default_factory=dict)
    """By the trial's name."""
    requests: dict = field(default_factory=dict)
    """Of the stages that were computed, by key."""

    def executed(self, trial):
        """The labels of the trial's stages that weren't in the store before this sweep."""
        return [use.label for use in self.records[trial].stages if use.key in self.requests]


def plan_of(name, home, *settings, only=(), share=True, profile="demo", data_dir=None):
    loaded = sweepfile.load(str(name), profile, settings)
    setup = Setup(Path(home), data_dir, profile)
    return Plan(loaded, setup, Machine(2, ()), only=only, share=share)


def inline(name, home, *settings, **options):
    """Runs the trials one after another through the real store, without Ray or MLflow."""
    plan = plan_of(name, home, *settings, **options)
    store, ran = Store(Path(home) / "store"), Ran()
    store.put_blobs(plan.blobs.values())
    job = Job.of(plan, store)

    def compute(request):
        ran.requests[request.key] = request
        run_stage(job, request, lambda event: None, device="cpu", leads=True)

    for trial in plan.trials:
        run_trial(job, trial, compute, lambda event: None)
        ran.records[trial.name] = store.trial(trial.id, trial.version)
    return ran
