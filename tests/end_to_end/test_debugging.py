"""Tests of `--debug`, logs, time-outs and the reports of failures."""

import os
import pty
import re
import select
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tests.end_to_end.terminal import fake_gpu
from tests.harness import ROOT, command, sweep
from trialtree.commands.failures import MAX_TRIALS
from trialtree.store.store import Store

CODE = """\
import argparse, asyncio, ctypes, os, subprocess, sys, time
from trialtree import Config, device, stage

class Settings(Config):
    case: str = "fine"
    lr: float = 1.0

def divide(denominator):
    return 1 / denominator  # The mistake.

async def ask():
    raise ConnectionError("no answer")

async def ask_all():
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(ask())

@stage(on="device")
def act(case: str, seed: int) -> float:
    print("began", case, "on", device())
    match case:
        case "fine":
            for _ in range(16):
                print("loss 0.5")
            print("a warning", file=sys.stderr)
            ctypes.CDLL(None).puts(b"from C")
            subprocess.run(["echo", "from a child"])
        case "raise":
            divide(0)
        case "exit":
            sys.exit("train.csv is missing")
        case "usage":
            parser = argparse.ArgumentParser()
            parser.add_argument("--lr", required=True)
            parser.parse_args()
        case "tasks":
            asyncio.run(ask_all())
        case "cancelled":
            raise asyncio.CancelledError("too late")
        case "pause":
            secret = 40 + seed
            breakpoint()
            print("went on")
        case "crash":
            ctypes.string_at(0)
        case "hang":
            time.sleep(1e6)  # The wait.
    return float(seed)

@stage(timeout=1)
def hurried() -> float:
    return act.function("hang", 0)

def run(config: Settings, seed: int):
    print("trial", config.case, seed)
    if config.case == "give_up":
        sys.exit("no such model")
    if config.case == "panic":
        raise BaseException("a panic")
    value = hurried() if config.case == "hurried" else act(config.case, seed)
    return {"valid/value": value * config.lr}
"""


def line_of(text):
    """Return the place in `study.py` that holds the text, as a failure shows it."""
    return f"study.py:{CODE[: CODE.index(text)].count(chr(10)) + 1}"


@pytest.fixture
def study(tmp_path):
    """Write a sweep with one variant for each case, and return its file."""

    def write(*cases, more=""):
        variants = ", ".join(f"{case}: {{case: {case}}}" for case in cases)
        (tmp_path / "study.py").write_text(CODE)
        (tmp_path / "s.yaml").write_text(f"trainable: study:run\nvariants: {{{variants}}}\n{more}")
        return tmp_path / "s.yaml"

    return write


def errors(summary):
    return {trial["axes"]["variant"]: trial["error"] for trial in summary["trials"]}


def mlflow_log(summary, trial, name):
    run = MlflowClient(summary["tracking_uri"]).get_run(summary["trials"][trial]["mlflow_run_id"])
    return Path(run.info.artifact_uri.removeprefix("file://"), "logs", name).read_text()


def test_all_output_reaches_the_screen_the_store_and_mlflow(run, study):
    done = run("sweep", study("fine", more="grid: {lr: [1, 2]}"), "--json")
    printed = ["began fine on cpu", *["loss 0.5"] * 16, "a warning", "from C", "from a child"]
    assert set(printed) < set(done.err.splitlines())
    for trial in (0, 1):  # The second one found the stage in the store.
        assert sorted(mlflow_log(done.json, trial, "act.log").splitlines()) == sorted(printed)
        assert mlflow_log(done.json, trial, "trainable.log") == "trial fine 1\n"
    heading, *lines = run("logs", "s", "--stage=act").out.splitlines()
    assert heading.startswith("==> act for fine lr=1 seed=1 and 1 more, started ")
    assert sorted(lines) == sorted(printed)
    assert run("logs", "s", "--only=lr=2", "--stage=trainable").out.count("trial fine 1") == 1
    assert "Did you mean 'act'" in run("logs", "s", "--stage=acts", status=2).err


def test_each_kind_of_failure_names_the_users_line(run, study):
    cases = ("raise", "exit", "usage", "give_up", "hurried", "tasks", "cancelled", "panic")
    file = study(*cases, "fine")
    done = run("sweep", file, "--json", status=1)
    summary, screen, status = done.json, done.err, run("status").out
    for cause, line in {
        "ZeroDivisionError: division by zero": "# The mistake",
        "SystemExit: train.csv is missing": 'sys.exit("train',
        "arguments are required: --lr": "parser.parse_args",
        "SystemExit: no such model": 'sys.exit("no such',
        "reached its time-out of 1s.": "# The wait",
        "ConnectionError: no answer": "raise ConnectionError",
        "CancelledError: too late": "raise asyncio",
        "BaseException: a panic": "raise BaseException",
    }.items():
        shown = f"{cause} ({line_of(line)})"
        assert screen.index(shown) < screen.index("began fine") and shown in status
    assert "return 1 / denominator" in status and "stage_runner.py" not in status
    assert screen.count("began exit") == 1 and errors(summary)["fine"] is None
    assert "return 1 / denominator" in mlflow_log(summary, 0, "act.log")
    assert "began hang" in run("logs", "s", "--only=variant=hurried").out


@pytest.mark.parametrize("last", ["sys.exit(0)", 'argparse.ArgumentParser().error("no --lr")'])
def test_a_module_that_exits_on_import_is_named(run, study, tmp_path, last):
    file = study("fine")
    (tmp_path / "study.py").write_text(CODE + last)
    error = run("sweep", file, status=2).err
    assert "SystemExit" in error and f"study.py, line {len(CODE.splitlines()) + 1})" in error


def test_no_command_shows_its_arguments_to_a_modules_parser(run, study, tmp_path):
    file = study("fine")
    (tmp_path / "study.py").write_text(CODE + "argparse.ArgumentParser().parse_args()")
    run("sweep", file, "--only=seed=1")
    assert run("verify", "s").out
    assert "--only=seed=1" in Store(tmp_path / ".trialtree/store").sweeps()[0].command


def test_a_time_out_is_no_part_of_a_stages_key(run, study, tmp_path):
    run("sweep", study("fine"))
    edited = CODE.replace('on="device"', 'on="device", timeout=99').replace("(timeout=1)", "")
    (tmp_path / "study.py").write_text(edited)
    assert run("sweep", "s.yaml", "--stage-timeout=1h", "--json").json["stages"]["executed"] == 0


def test_a_sweep_stops_when_its_first_trials_fail_alike(run, study):
    file = study("raise", more=f"seeds: {list(range(MAX_TRIALS + 2))}")
    done = run("sweep", file, "--json", status=1)
    statuses = [trial["status"] for trial in done.json["trials"]]
    assert statuses == ["failed"] * MAX_TRIALS + ["stopped"] * 2 and "--keep-going" in done.err
    summary = run("sweep", file, "--json", "--keep-going", status=1).json
    assert {trial["status"] for trial in summary["trials"]} == {"failed"}


def test_a_gpu_sweep_gives_its_stages_the_gpu(run, study):
    run.environment = run.environment | fake_gpu(run.folder)
    run("sweep", study("short", more="resources: {gpus: 0.5}"))
    assert "began short on cuda:0" in run("logs", "s").out


def test_what_one_process_cannot_do_is_refused(run, study):
    file = study("fine")
    assert "resources.workers=1" in run("sweep", file, "--set=resources.workers=2", status=2).err
    assert "can't use a cluster" in run("sweep", file, "--detach", status=2).err


def test_gc_deletes_a_sweeps_logs_except_shared_ones(run, study, tmp_path):
    file = study("fine", "raise")
    run("sweep", file, status=1)
    (tmp_path / "other.yaml").write_text("trainable: study:run")
    run("sweep", "other.yaml")
    run("gc", "--results=s", "--yes")
    assert "from a child" in run("logs", "other").out
    run("gc", "--results=other", "--yes")
    assert not [path for path in tmp_path.glob(".trialtree/store/logs/**/*") if path.is_file()]


@contextmanager
def on_terminal(*arguments, cwd, env):
    """Start a command on a pseudo-terminal. Yield it, and a function that talks to it."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "trialtree", *map(str, arguments)],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        cwd=cwd,
        env=os.environ | env | {"PYTHONPATH": str(ROOT), "TERM": "dumb"},
        start_new_session=True,
    )
    os.close(theirs)

    def answer(typed=None):
        """Type a line, and return what is shown until the next prompt or the end."""
        if typed is not None:
            os.write(ours, f"{typed}\n".encode())
        shown = b""
        with suppress(OSError):
            while not shown.endswith(b"(Pdb) "):
                assert select.select([ours], [], [], 300)[0], shown
                shown += os.read(ours, 65536)
        return shown.decode()

    try:
        yield process, answer
    finally:
        process.kill()
        process.wait()
        os.close(ours)


@pytest.mark.slow
def test_breakpoints_and_failures_open_the_debugger(study, tracking, tmp_path):
    file = study("pause", "raise", "exit", "fine")
    with on_terminal("sweep", file, "--debug", cwd=tmp_path, env=tracking) as (process, answer):
        assert "began pause" in answer()
        assert "41" in answer("p secret")
        assert answer("p os.getpid(), 'ray' in sys.modules").count(f"({process.pid}, False)")
        assert "'0'" in answer("p os.environ['PYTHONHASHSEED']")
        shown = answer("c")
        assert re.search(r"went on.*pause seed=1: finished.*ZeroDivisionError", shown, re.S)
        assert "100" in answer("p denominator + 100")
        assert "train.csv is missing" in answer("c")
        assert "began fine" not in answer("q")
        assert process.wait() == 130
    shown = command("status", "--home", tmp_path / ".trialtree").stdout
    assert "1 finished" in shown and "1 failed" in shown


@pytest.mark.slow
def test_on_ray_failures_are_explained_and_logs_are_complete(study, tmp_path):
    file = study("raise", "exit", "give_up", "pause", "hurried", "crash", "fine")
    summary = sweep(file, tmp_path / "home", status=1)
    for case, (cause, line) in {
        "raise": ("ZeroDivisionError", "# The mistake"),
        "exit": ("SystemExit: train.csv is missing", 'sys.exit("train'),
        "give_up": ("SystemExit: no such model", 'sys.exit("no such'),
        "pause": ("Run the sweep with --debug", "breakpoint()"),
        "hurried": ("time-out of 1s", "# The wait"),
        "crash": ("Segmentation fault", "ctypes.string_at"),
    }.items():
        progress = rf"\[\d/7\] {case} seed=1: failed: .*{cause}.*{line_of(line)}\)"
        assert re.search(progress, summary["stderr"]), summary["stderr"]
    printed = command("logs", "s", "--home", tmp_path / "home").stdout
    assert printed.count("began exit") == printed.count("began hang") == 1
    assert printed.count("loss 0.5") == mlflow_log(summary, 6, "act.log").count("loss 0.5") == 16
