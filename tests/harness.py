"""Helpers that run a sweep in tests, either as the real command or in this process."""

import io
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import psutil

from trialtree import Setup
from trialtree.commands.session import Session
from trialtree.environment.machine import Machine
from trialtree.errors import Signal
from trialtree.execution import events, in_process
from trialtree.execution.options import RunOptions
from trialtree.execution.stage_runner import run_stage
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.plan import Plan
from trialtree.sites.budget import Limits
from trialtree.store.store import Store
from trialtree.store.timings import Timings
from trialtree.sweep_file import schema

ROOT = Path(__file__).parent.parent


def command(*arguments, module="trialtree", prefix=(), env=None):
    """Run the command line in a subprocess, and return the completed process."""
    return subprocess.run(
        [*prefix, sys.executable, "-m", module, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=900,
    )


def sweep(name, home, *arguments, status=0, **options):
    """Run `python -m platform.sweep`, and return its JSON with standard error under `stderr`."""
    done = command(name, "--home", home, "--json", *arguments, module="platform.sweep", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) | {"stderr": done.stderr}


def eventually(condition):
    """Wait up to five minutes for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return value


@contextmanager
def started(*arguments):
    """Start a command in the background, and kill it and its children on exit."""
    command = [sys.executable, "-m", "trialtree", *map(str, arguments)]
    process = subprocess.Popen(
        command,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
        # These tests may run in the background or under nohup, and so ignore both signals.
        preexec_fn=lambda: [
            signal.signal(s, signal.SIG_DFL) for s in (signal.SIGINT, signal.SIGHUP)
        ],
    )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            for own in [*parent.children(recursive=True), parent]:
                with suppress(psutil.NoSuchProcess):
                    own.kill()
        process.wait()


def mlflow_answers(port):
    """Return a true value if an MLflow server is healthy on this local port."""
    with suppress(OSError):
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200


def on_two_ranks(*arguments):
    """Run Python with these arguments as two workers on loopback, and return their outputs."""
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    workers = [
        subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=environment | {"LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        printed = [worker.communicate(timeout=600)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    return printed


def alive(process):
    """Return a true value if the process exists and is not a zombie."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@dataclass
class Ran:
    """The results of `inline`."""

    records: dict = field(default_factory=dict)
    """The trials' records, by trial name."""
    requests: dict = field(default_factory=dict)
    """The requests of the stages that were computed, by stage key."""

    def executed(self, trial):
        """Return the labels of the trial's stages that weren't in the store before this sweep."""
        return [use.label for use in self.records[trial].stages if use.key in self.requests]


def plan_of(name, home, *settings, only=(), share=True, profile="demo", data_dir=None):
    """Return a sweep's plan for a machine with two CPUs and no GPU."""
    loaded = schema.load(str(name), profile, settings)
    setup = Setup(Path(home), data_dir, profile)
    store = Store.existing(Path(home) / "store")
    return Plan(loaded, setup, Machine(2, ()), only=only, share=share, store=store)


def inline(name, home, *settings, **options):
    """Run a sweep in an `InlineSession`, without MLflow, and note the stages that it computes."""
    with (
        InlineSession(home) as session,
        mock.patch.object(in_process, "run_stage", wraps=run_stage) as spy,
    ):
        plan = plan_of(name, home, *settings, **options)
        state = session.run(plan, TrialSource(plan.trials))
    requests = [call.args[1] for call in spy.call_args_list]
    records = {trial.name: state.records[trial.id] for trial in plan.trials}
    return Ran(records, {request.key: request for request in requests})


class CutOff(Signal):
    """Interrupts a stage or a trial, which can't catch it as an `Exception`."""


def assert_resumes_exactly(sweep_context, request):
    """Check that a stored stage gives the same result if interrupted after every checkpoint."""

    def emit(event):
        if isinstance(event, events.StageSaved):
            raise CutOff

    again, cuts = replace(request, key=f"again-{request.key}"), 0
    while sweep_context.store.stage(again.key) is None:
        try:
            run_stage(
                replace(sweep_context, options=RunOptions(checkpoint_seconds=0)),
                again,
                emit,
                device="cpu",
            )
        except CutOff:
            cuts += 1
    uninterrupted, resumed = (
        sweep_context.store.stage(request.key),
        sweep_context.store.stage(again.key),
    )
    assert cuts > 1 and resumed.result == uninterrupted.result
    assert [point[:3] for point in resumed.points] == [point[:3] for point in uninterrupted.points]


class InlineSession(Session):
    """A real session whose trials run one after another in this process, without Ray."""

    def __init__(self, home, limits=None, timings=None, **options):
        store = Store(Path(home) / "store")
        timings, limits = timings or Timings(store), limits or Limits()
        log, options = Path(home) / "sweep.log", RunOptions(**options)
        super().__init__(store, timings, limits, io.StringIO(), log, options, in_process=True)
