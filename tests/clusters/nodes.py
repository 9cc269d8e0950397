"""Sweeps on a real Ray cluster of a head and two nodes, which are made to fail."""

import io
import os
import secrets
import shutil
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

from tests.clusters.sealed import WORK, main, say, sh, until
from trialtree import Setup, sites
from trialtree.commands.session import Session
from trialtree.environment.nodes import ClusterResources, NodeType
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.plan import Plan
from trialtree.sites.budget import Limits
from trialtree.sites.cluster.job_spec import JobSpec
from trialtree.sites.cluster.start import ClusterJob
from trialtree.store.store import Store
from trialtree.store.timings import Timings
from trialtree.sweep_file import schema

NODES = ("good", "bad")
HOST = "10.9.0.1"
ADDRESS = f"{HOST}:6379"
SMALL = ["--object-store-memory=100000000", "--num-gpus=0", "--dashboard-agent-listen-port=0"]
SMALL += ["--min-worker-port=0", "--max-worker-port=0"]


def start_cluster():
    """Start the nodes as SLURM and Kubernetes do. Only the good one has the program `scorer`."""
    # Ray's nodes refuse to meet at 127.0.0.1. The namespace still has no interface but loopback.
    sh("ip", "address", "add", HOST, "dev", "lo")
    sh("ip", "route", "add", "default", "dev", "lo", "src", HOST)
    (WORK / "home" / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S="5",
        RAY_enable_worker_prestart="0",
        RAY_ADDRESS=ADDRESS,
    )
    (WORK / "good").mkdir()
    (WORK / "good" / "scorer").symlink_to(shutil.which("echo"))
    with (WORK / "ray.log").open("w") as log:
        head = ["--head", "--num-cpus=0", "--include-dashboard=false", "--no-monitor"]
        sh("ray", "start", *head, *SMALL, stdout=log, stderr=log)
    for name in NODES:
        until(partial(joined, name))
    (WORK / "study").mkdir()
    shutil.copy(Path(__file__).with_name("fragile.py"), WORK / "study")
    (WORK / "study" / "fragile.yaml").write_text("trainable: fragile:run\n")


def joined(name):
    """Start a node, and return whether it has joined. A busy machine may miss Ray's time limit."""
    command = ["ray", "start", "--block", f"--address={ADDRESS}", "--num-cpus=1", *SMALL]
    variables = {"PATH": f"{WORK / name}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
    variables["TRIALTREE_TEST_NODE"] = name
    with (log := WORK / f"{name}.log").open("w") as file:
        node = subprocess.Popen(command, env=os.environ | variables, stdout=file, stderr=file)
    (WORK / f"{name}.pid").write_text(str(node.pid))
    until(lambda: "runtime started" in log.read_text() or node.poll() is not None)
    return node.poll() is None


def sweep(*settings):
    """Return the records of a sweep on the cluster, its messages, and the calls on the nodes."""
    (WORK / "tt-calls").write_text("")
    types = [NodeType.of(name, {"CPU": 1}, 1, is_head=False) for name in NODES]
    store, screen = Store(WORK / "store"), io.StringIO()
    loaded = schema.load(str(WORK / "study" / "fragile.yaml"), "demo", settings)
    cluster = ClusterResources.of(types, scale="fixed")
    plan = Plan(loaded, Setup(WORK, None, "demo"), cluster, store=store)
    site = ClusterJob(JobSpec())
    site.fetch_files = None  # The nodes share this disk, and there is no bundle.
    limits = Limits(seconds=600)
    with (
        sites.using(site),
        Session(store, Timings(store), limits, screen, WORK / "log") as session,
    ):
        state = session.run(plan, TrialSource(plan.trials))
    calls = Counter((WORK / "tt-calls").read_text().splitlines())
    say(f"{screen.getvalue()}\n{calls}")
    assert not session.stopped_by
    return [state.records[trial.id] for trial in plan.trials], screen.getvalue(), calls


def drained():
    [record], messages, calls = sweep("config.task=drained")
    assert record.metrics == {"score": 42} and "lost a worker" in messages
    assert calls == {"drained good": 1, "drained bad": 1}


def lacks_a_program():
    records, messages, calls = sweep("config.task=scored", f"seeds={list(range(8))}")
    assert [record.metrics for record in records] == [{"score": seed} for seed in range(8)]
    assert calls["scored good"] == 8 and calls["scored bad"] > 0
    assert "FileNotFoundError" in messages and "will be retried" in messages


def fails_everywhere():
    [mistake, other], _, calls = sweep("config.task=broken", "seeds=[1, 2]")
    assert "ValueError: a planned" in mistake.error and "RuntimeError: a planned" in other.error
    assert calls["broken 1 good"] + calls["broken 1 bad"] == 1
    assert calls["broken 2 good"] == calls["broken 2 bad"] == 1


def dies_at_the_start():
    for name in NODES:
        (WORK / f"crashes-{name}").touch()
    [record], _, calls = sweep("config.task=plain")
    assert "No worker group could be started" in record.error and "died" in record.error
    assert calls == {"crash good": 3, "crash bad": 3}
    for name in NODES:
        (WORK / f"crashes-{name}").unlink()


def scenario(*names):
    start_cluster()
    say("The cluster is up.")
    # The drained node leaves for good, so it comes last.
    for fault in (lacks_a_program, fails_everywhere, dies_at_the_start, drained):
        if fault.__name__ in names or not names:
            fault()


if __name__ == "__main__":
    main(__spec__.name, scenario)
