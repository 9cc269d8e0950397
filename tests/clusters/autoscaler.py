"""`make autoscaler`: Ray's real autoscaler, with simulated nodes.

A sweep grows the cluster from zero, loses a node, and finishes; then the cluster shrinks to zero.
Before that, a sweep gives up on another cluster, whose nodes never join.
"""

import json
import os
import secrets
import shutil
import sqlite3
from contextlib import suppress

import psutil

from tests.clusters import own
from tests.clusters.sealed import ROOT, WORK, Command, headline, main, say, sh, until
from tests.harness import inline
from tests.projects import Folder
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

HEAD_ID = "f" * 51 + "00000"
ADDRESS = "http://127.0.0.1:8265"
SWEEP, ONLY = "dmea_ablations", ["variant=dmea", "order=similar-1"]
SHORT = "config.first_tasks=2"
LAUNCH = {
    "cluster_name": "simulated",
    "max_workers": 2,
    "idle_timeout_minutes": 0.1,
    "upscaling_speed": 1.0,
    "file_mounts": {},
    "cluster_synced_files": [],
    **{f"{key}_commands": [] for key in ("setup", "head_setup", "worker_setup", "initialization")},
    **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD_ID,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {
            "resources": {
                "CPU": 1,
                "GPU": 1,
                "accelerator_type:T4": 1,
                "object_store_memory": 10**8,
            },
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
}


def start_head(launch=LAUNCH, name="head", **variables):
    """Start a head with its own HOME, so that commands can find it only by its address."""
    (home := WORK / name).mkdir()
    (home / "ray_bootstrap_config.yaml").write_text(json.dumps(launch))
    os.environ.update(RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    environment = os.environ | {
        "HOME": str(home),
        "RAY_AUTH_MODE": "token",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
        "PYTHONPATH": "",
        "TRIALTREE_HOME": str(home / ".trialtree"),
        **variables,
    }
    options = ["--num-cpus=0", "--object-store-memory=100000000", "--dashboard-host=127.0.0.1"]
    options.append(f"--autoscaling-config={home}/ray_bootstrap_config.yaml")
    with (WORK / f"{name}.log").open("w") as log:
        sh("ray", "start", "--head", *options, env=environment, cwd=home, stdout=log, stderr=log)
    return home / ".trialtree"


def workers():
    """Return the raylet process of each simulated worker node."""
    found = []
    for process in psutil.process_iter(["name", "status"]):
        with suppress(psutil.Error):
            is_raylet = process.info["name"] == "raylet" and process.info["status"] != "zombie"
            if is_raylet and HEAD_ID not in " ".join(process.cmdline()):
                found.append(process)
    return found


def trains(raylet):
    """Return whether a Ray Train worker is running on the raylet's node."""
    with suppress(psutil.Error):
        return any("RayTrainWorker" in " ".join(child.cmdline()) for child in raylet.children())
    return False


def runs(database):
    with sqlite3.connect(database) as connection:
        return [status for (status,) in connection.execute("select status from runs")]


def kill(raylet):
    for process in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    say("A node was killed.")


def demo(home):
    """Run the demo sweep on two nodes, kill one, and compare with an undisturbed run."""
    options = ["--address", ADDRESS, "--profile", "demo", *(f"--only={only}" for only in ONLY)]
    # Without sharing, both trials begin with a long stage, so both nodes are needed at once.
    options += ["--no-share", "--checkpoint-every=3s"]
    sweep = Command(SWEEP, *options, "--json", f"--set={SHORT}", module="platform.sweep")
    sweep.until(lambda: sum(map(trains, workers())) == 2)
    say("Two nodes are training.")
    sweep.until(lambda: len(list(home.glob("store/checkpoints/*"))) >= 2)
    kill(workers()[0])
    sweep.ends()
    say("The sweep has finished.")
    assert "lost a worker" in sweep.err, sweep.err
    assert runs(home / "mlflow.db") == ["FINISHED"] * 3
    undisturbed = inline(SWEEP, WORK / "calm", SHORT, only=ONLY).records.values()
    assert [trial["metrics"] for trial in sweep.json["trials"]] == [r.metrics for r in undisturbed]
    # The demo's scores are coarse. `trained` is a hash of the weights of every training stage.
    records = StoredSweep.find(Store(home / "store"), SWEEP).records.values()
    assert [record.trained for record in records] == [record.trained for record in undisturbed]
    say(f"Scores and weights equal an undisturbed run's. test/score: {headline(sweep.json)}")


def brief(home):
    """Run the short scenario of `make faults`: a trivial trainable, whose node is killed."""

    def sweep(*settings):
        options = ["--address", ADDRESS, "--json", *(f"--set={setting}" for setting in settings)]
        return Command("sweep", "sum.yaml", *options, cwd=WORK / "study")

    own.write(WORK / "study")
    refused = sweep("resources.cpus=2").ends(2).err
    assert "the cluster has up to 2 × gpu (1 CPU and 1 GPU)" in refused and not workers()
    (WORK / "hold").touch()
    held = sweep().until(lambda: list(WORK.glob("held-*")))
    [node] = workers()
    kill(node)
    (WORK / "hold").unlink()
    assert held.ends().json["trials"][0]["metrics"]["test/total"] == 7
    assert "lost a worker" in held.err and runs(home / "mlflow.db") == ["FINISHED"] * 2
    assert "adding on a node" in Command("logs", "sum", "--address", ADDRESS).ends().out


SCRIPT = """
import os, sys, time
from pathlib import Path
import helper

assert os.environ["GITHUB_TOKEN"][-4:] == "0001" and "0002" in open("llm.yaml").read()
saved = Path(sys.argv[2], "checkpoint")
if not saved.exists():
    n, one = (int(open(name).read()) for name in ("data/n", sys.argv[1]))
    saved.write_text(str(helper.K * n + one))
    time.sleep(600)
print("total", saved.read_text())
"""


def steps(home):
    """Run a script that only the job brings, and kill its node once it has saved something."""
    study = Folder(WORK / "study", home)
    step = {"run": f"python t.py {WORK}/one {{out}}", "metrics": r"total (?P<total>\d+)"}
    step |= {"resume": True, "env": {"GITHUB_TOKEN": "made_up_0001"}}
    spec = {"command": step, "resources": {"gpus": 0}}
    study.put("llm.yaml", "api_key: made_up_0002")
    files = {"t.py": SCRIPT, "helper.py": "K = 2", "data/n": "3", "../one": "1"}
    for name, text in (files | {"s.yaml": json.dumps(spec)}).items():
        study.put(name, text)
    sweep = Command("sweep", "study/s.yaml", "--address", ADDRESS, "--json", cwd=WORK)
    sweep.until(lambda: "Submitted" in sweep.err)
    shutil.rmtree(study.path)  # The nodes share this disk.
    (WORK / "one").unlink()
    sweep.until(lambda: list(home.glob("store/checkpoints/*/*/*.json")))
    kill(workers()[0])
    assert sweep.ends().json["trials"][0]["metrics"] == {"total": 7}
    assert "lost a worker" in sweep.err
    kept = [*home.glob("[!f]*/**/*"), *WORK.glob("ray/session_2*/**/*")]  # files/ has the copies.
    leaks = [file for file in kept if file.is_file() and b"made_up_0001" in file.read_bytes()]
    assert not leaks, leaks


def never_join():
    """Let every node's set-up fail. The sweep must stop, say why, and take the cluster down."""
    (ssh := WORK / "bin" / "ssh").parent.mkdir()
    ssh.write_text('#!/bin/sh\nwhile [ "$1" != bash ]; do shift; done\nexec sh -c "$*" 2>&1\n')
    ssh.chmod(0o755)
    provider = {"module": "tests.clusters.broken_nodes.Provider", "disable_node_updaters": False}
    launch = LAUNCH | {
        "provider": LAUNCH["provider"] | provider,
        "auth": {"ssh_user": "nobody"},
        "worker_setup_commands": ["echo No version of torch $((6 * 7)) exists >&2; exit 1"],
    }
    path = f"{ssh.parent}:{os.environ['PATH']}"
    start_head(launch, "broken", PATH=path, PYTHONPATH=str(ROOT))
    study = own.write(WORK / "doomed")
    sweep = Command("sweep", "sum.yaml", "--address", ADDRESS, "--down", cwd=study)
    until(lambda: sweep.process.poll() is not None or len(list(WORK.glob("launched-*"))) > 20)
    assert sweep.process.poll() == 1, sweep.err
    for text in ("type gpu keep failing", "No version of torch 42 exists", "will shut down"):
        assert text in sweep.err, sweep.err
    until(lambda: not any(is_ray(process) for process in psutil.process_iter(["name", "status"])))
    say(f"A sweep gave up after {len(list(WORK.glob('launched-*')))} launches, and ran --down.")


def is_ray(process):
    return process.info["name"] in ("raylet", "gcs_server") and process.info["status"] != "zombie"


def scenario(size="demo"):
    os.environ["TRIALTREE_HOME"] = str(WORK / "laptop")
    if size in ("demo", "never_join"):
        never_join()
    if size == "never_join":
        return
    home = start_head()
    assert not workers()
    say("The head is up, with no workers.")
    {"demo": demo, "brief": brief, "steps": steps}[size](home)
    until(lambda: not workers())
    say("The cluster has shrunk to zero.")


if __name__ == "__main__":
    main(__spec__.name, scenario)
