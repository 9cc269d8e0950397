"""A sweep that is killed, and two that then take over its store at once."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.faults.learner import FAULTY_STEP, GATE
from tests.harness import alive, command, eventually, inline, started
from trialtree.store.leases import live_leases
from trialtree.store.store import Store

pytestmark = pytest.mark.faults

SETTINGS = ["variants={one: {}, two: {factor: 2}, slow: {fault: waits, lr: 0.02}}", "seeds=[1, 2]"]


def test_after_a_killed_sweep_two_at_once_share_its_work_and_repair_its_files(bench):
    options = [part for setting in SETTINGS for part in ("--set", setting)]
    options += ["--checkpoint-every", "0.0001s"]
    folder = bench.home / "store"

    def state():
        [sweep] = json.loads(command("status", "--home", bench.home, "--json").stdout)["sweeps"]
        return sweep["state"]

    only = ["--only", "variant=slow", "--only", "seed=1"]
    with started("sweep", bench.file, "--home", bench.home, *options, *only) as process:
        eventually(lambda: bench.calls()[f"step 1 waits {FAULTY_STEP}"])
        eventually((bench.home / "store" / "writers").exists)  # MLflow is ready by then.
        eventually(lambda: bench.runs()[1])
        assert state() == "running"
        refused = command("gc", "--home", bench.home, "--yes")
        assert refused.returncode == 2 and f"process {process.pid} on" in refused.stderr
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        eventually(lambda: not any(map(alive, children)))
    assert state() == "stopped" and list(folder.glob("claims/*"))
    assert bench.runs()[1]["slow seed=1"].info.status == "RUNNING"

    # Damage two stored blobs of weights: truncate one, and alter one without changing its size.
    ran = inline(bench.file, bench.folder / "home", "seeds=[1, 2]", "config.factor=7")
    cut, altered = (next(folder.rglob(r.model["blobs"][0])) for r in ran.records.values())
    cut.write_bytes(cut.read_bytes()[:-9])
    altered.write_bytes(altered.read_bytes()[:-1] + b"!")

    with ThreadPoolExecutor(2) as threads:
        both = [threads.submit(bench.sweep, *options) for _ in range(2)]
        try:
            eventually(lambda: len(live_leases(Store(folder))) == 2)
            eventually(
                lambda: sum(bench.calls()[f"step {s} waits {FAULTY_STEP}"] for s in "12") > 1
            )
        finally:
            (bench.folder / GATE).touch()
        first, second = (future.result() for future in both)

    assert first["trials"] == second["trials"]
    assert [trial["metrics"]["score"] for trial in first["trials"]] == [
        factor * bench.undisturbed(seed, lr)
        for factor, lr in ((1, 0.01), (2, 0.01), (1, 0.02))
        for seed in (1, 2)
    ]
    learnt = {line: count for line, count in bench.calls().items() if line.startswith("learn")}
    assert learnt == {"learn 1 ": 2, "learn 2 ": 2, "learn 1 waits": 2, "learn 2 waits": 1}
    assert bench.calls()["step 1 waits 0"] == 1
    for path in (cut, altered):
        assert any(path.name in line for line in first["damaged"] + second["damaged"])
        assert path.name in first["stderr"] + second["stderr"]
    [parent], runs = bench.runs()
    assert len(runs) == 6 and {r.info.status for r in [parent, *runs.values()]} == {"FINISHED"}
    assert not list(folder.glob("checkpoints/**/*.json")) and state() == "finished"
