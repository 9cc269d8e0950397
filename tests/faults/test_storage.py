"""A full disk, a store on S3, and an MLflow that becomes unreachable or loses its database."""

import json
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from mlflow import MlflowClient

from tests.faults.learner import FAULTY_STEP, GATE
from tests.harness import command, eventually, inline, mlflow_answers, started
from trialtree.environment.ports import free_port
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep
from trialtree.tracking.sync import rebuild

pytestmark = pytest.mark.faults


def test_a_full_disk_stops_the_sweep_with_its_cause_and_leaves_earlier_results(bench):
    private = ["unshare", "--map-root-user", "--mount"]
    small, before, after = (bench.folder / name for name in ("small", "home/store", "after"))
    small.mkdir()
    mount = f"mount -t tmpfs -o size=600k none {small}"
    if not shutil.which("unshare") or subprocess.run([*private, "sh", "-c", mount]).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    settings = ["variants={narrow: {}, wide: {width: 512}}"]
    inline(bench.file, bench.home, *settings, only=["variant=narrow"])
    script = f'{mount}; cp -r {before}/. {small}; "$@"; s=$?; cp -r {small} {after}; exit $s'
    arguments = ["sweep", bench.file, "--home", bench.home, "--set", *settings]
    done = command(*arguments, "--store", small, prefix=[*private, "sh", "-c", script, "sh"])
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"Error: can't write to the store in {small}: No space left on device" in done.stderr
    assert not list(after.rglob("*.draft"))
    assert "RUNNING" not in {run.info.status for run in bench.runs()[1].values()}
    kept = bench.sweep("--set", *settings, "--only", "variant=narrow", "--store", after)
    assert kept["stages"]["executed"] == 0 and kept["damaged"] == []
    assert kept["trials"][0]["metrics"] == {"score": bench.undisturbed(1)}


class Relay:
    """A TCP proxy for a port. It drops connections while `up` is false."""

    def __init__(self, port):
        self.target, self.up, self.server = port, True, socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while near := self.server.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self.target))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.up:
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def remote(bench_in, s3, tmp_path_factory):
    """Run a sweep on one worker with a store on S3 and an MLflow server that has an outage."""
    bench, port = bench_in(tmp_path_factory.mktemp("remote")), free_port()
    served, store = bench.folder / "served", s3.store("sweep")
    served.mkdir()
    database, relay = f"sqlite:///{served}/runs.db", Relay(port)

    def log():
        return "".join(path.read_text() for path in bench.home.glob("logs/*"))

    variants = "variants={long: {rounds: 200}, slow: {fault: waits}}"
    options = ["--set", variants, "--store", store]
    options += ["--tracking-uri", f"http://me:{s3.secret}@127.0.0.1:{relay.port}"]
    with (
        started("ui", "--home", served, "--tracking-uri", database, "--port", port),
        ThreadPoolExecutor(1) as thread,
    ):
        eventually(lambda: mlflow_answers(port))
        running = thread.submit(
            bench.sweep, *options, env={"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
        )
        try:
            eventually(lambda: running.done() or bench.calls()[f"step 1 waits {FAULTY_STEP}"])
            relay.up = False
        finally:
            (bench.folder / GATE).touch()
        eventually(lambda: running.done() or "MLflow: " in log())
        relay.up = True
        result = running.result()
    relay.server.close()
    return bench, result, database, store


def test_training_goes_on_without_mlflow_and_the_runs_catch_up(remote):
    bench, result, database, _ = remote
    assert "MLflow is behind" in result["stderr"]
    assert "MLflow is responding again" in result["stderr"]
    [parent], runs = bench.runs(database)
    assert {run.info.status for run in [parent, *runs.values()]} == {"FINISHED"}
    assert [run.data.metrics["score"] for run in runs.values()] == [bench.undisturbed(1)] * 2
    curve = MlflowClient(database).get_metric_history(
        runs["slow seed=1"].info.run_id, "learn/loss"
    )
    assert len(curve) == 6


def test_a_workers_memory_levels_off_over_200_stages(remote):
    sweep = StoredSweep.find(Store(remote[3]), "learner")
    memory = sweep.store.blob(next(iter(sweep.records.values())).artifacts["memory.json"]).load()
    # Each leaked engine would add 16 MB, which makes 1.6 GB between the two halves.
    assert len(memory) == 200 and max(memory[100:]) - max(memory[:100]) < 100e6


def test_a_lost_database_is_rebuilt_from_the_store_without_the_code(remote, tmp_path):
    bench, _, database, store = remote
    (bench.folder / "learner.py").unlink()
    fresh, messages = f"sqlite:///{tmp_path}/new.db", []
    for _ in range(2):
        rebuild(Store(store), fresh, tmp_path, messages.append)
    assert len(messages) == 1

    def contents(uri):
        [parent], runs = bench.runs(uri)
        shown = {name: (r.info.status, r.data.params, r.data.metrics) for name, r in runs.items()}
        return parent.info.status, parent.data.params, shown

    assert contents(fresh) == contents(database)


def test_credentials_appear_in_no_log_parameter_report_or_record(remote, s3):
    bench, result, _, store = remote
    files = Store(store).files
    written = [files.read(e.name) for f in ("sweeps", "trials", "blobs") for e in files.list(f)]
    written += [path.read_bytes() for path in bench.folder.rglob("*") if path.is_file()]
    assert len(written) > 10
    for data in [*written, json.dumps(result).encode()]:
        assert s3.secret.encode() not in data and s3.key.encode() not in data
