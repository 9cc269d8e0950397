"""`make slurm`: sweeps on a real two-node SLURM. Give the names of phases to run only those."""

import json
import os
import re
import shutil
import signal
import sys
import time
from functools import partial

import requests

from tests.clusters import slurm_site
from tests.clusters.revisions import check_revisions
from tests.clusters.sealed import WORK, headline, main, say, scores, sh, until
from tests.clusters.slurm_site import NODES, ask
from tests.clusters.slurm_study import SCRIPT, Study, bring_limit_forward, field, job_of, running
from tests.clusters.slurm_workers import (
    abandoned,
    elastic,
    failing,
    interrupted,
    replaced,
    too_long,
)
from tests.harness import inline, mlflow_answers
from trialtree.store.leases import live_leases
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

SWEEP, ONLY = "dmea_ablations", ["variant=dmea", "order=similar-1"]
SHORT = "config.first_tasks=2"
TRIALTREE = f"{sys.executable} -m trialtree"


def login(study):
    """Bad input, `--detach`, following, the other commands, Ctrl-C and a warned preemption."""
    refused = study.submit("sweep", "count.yaml", "--set=resources.cpus=2").ends(2).err
    assert "the SLURM job has 2 × node (1 CPU and 1 GPU)" in refused
    study.write("wrong.yaml", {"partition": "absent"})
    refused = study.run("sweep", "count.yaml", "--cluster=wrong.yaml").ends(2).err
    assert "invalid partition" in refused and not ask("squeue", "-h")
    job = job_of(study.submit("sweep", "count.yaml", "--json", "--detach").ends())
    again = study.submit("sweep", "count.yaml", "--json")
    assert job_of(again) == job and "submitted already" in again.err
    again.until(study.counting)
    assert {seen["host"] for seen in study.counting()} == set(NODES)
    assert "The set-up has run." in again.err
    say("The same command follows the detached job, whose stages run on both nodes.")

    status = study.submit("status").ends()
    assert f"SLURM job {job} (count-" in status.err and "on n1" in status.out
    until(lambda: "counting on n2" in study.submit("logs", "count").ends().out, 120)
    ui = study.submit("ui", "--port=5001")
    ui.until(lambda: mlflow_answers(5001))
    assert "A command on n1 is writing the databases" in ui.out
    search = "http://127.0.0.1:5001/api/2.0/mlflow/runs/search"
    shown = requests.post(search, json={"experiment_ids": ["1"]}, timeout=60).json()["runs"]
    assert {run["info"]["status"] for run in shown} == {"RUNNING"}
    ui.process.terminate()
    until(lambda: not mlflow_answers(5001), 60)
    say("`status`, `logs` and `ui` show the running sweep.")

    study.preempt()
    again.until(study.counting)
    assert "Stopped by a preemption. Requeueing" in again.err
    assert all(seen["start"] > 0 for seen in study.counting())
    say("The job was preempted, and both stages have resumed from the checkpoints it asked for.")

    again.process.send_signal(signal.SIGINT)
    again.ends(130)
    study.assert_clean()
    assert study.runs() == ["KILLED"] * 3
    say("Ctrl-C stopped the job, ended its runs and left nothing on the nodes.")


def allocation(study):
    """Plain commands in allocations of the user's own, and a preemption without a warning."""
    shape = ["--nodes=2", "--gpus-per-node=1", "--cpus-per-task=1"]
    salloc = {"prefix": ["salloc", *shape]}
    refused = study.run("sweep", "count.yaml", "--set=resources.cpus=2", **salloc).ends(2).err
    assert "has 1 × n1 (1 CPU and 1 GPU), 1 × n2 (1 CPU and 1 GPU)" in refused, refused
    srun = {"prefix": ["srun", "--nodes=1", "--cpus-per-task=1"]}
    refused = study.run("sweep", "count.yaml", "--set=resources.gpus=1", **srun).ends(2).err
    assert "this machine has 1 CPU and 0 GPU" in refused, refused
    twice = study.run("plan", "count.yaml", prefix=["srun", "--nodes=2"]).ends(2).err
    assert "srun has started this command 2 times" in twice
    say("A command sees only its allocation's CPUs and GPUs.")

    job, log = study.sbatch(f"{TRIALTREE} sweep grid.yaml; echo status $?", *shape, "--mem=3G")
    first = running(job, log, study.counting)
    assert {(seen["host"], seen["tasks"]) for seen in first} == {("n1", None), ("n2", None)}
    [raylet] = study.processes("raylet/raylet ", "n2")
    assert f"memory,{3 * 2**30}" in " ".join(raylet.cmdline())
    study.preempt()
    running(job, log, lambda: "Stopped by a preemption. Requeueing" in log.read_text())
    (study.notes / "released").touch()
    until(lambda: not ask("squeue", "-h"))
    study.assert_clean()
    assert re.findall(r"^status \d+", log.read_text(), re.M) == ["status 0"], log.read_text()
    assert study.runs() == ["FINISHED"] * 3
    assert "4.00" in study.submit("report", "grid").ends().out
    say("A plain `steps` sweep used both nodes, lost them to a preemption, and then finished.")


def demo(study):
    """The demo passes its time limit, while a second job runs a search beside it."""
    options = ["--profile=demo", *(f"--only={only}" for only in ONLY), f"--set={SHORT}"]
    # Without sharing, both trials begin with a long stage, so both nodes are needed at once.
    sweep = study.submit("sweep", SWEEP, *options, "--no-share", "--json")
    job = job_of(sweep)
    workers = pause_in_training(study, sweep)
    assert all(study.processes("RayTrainWorker", node) for node in NODES)
    say("The demo is training on both nodes.")
    second_job(study)
    assert all(worker.is_running() for worker in workers)

    bring_limit_forward(job)
    sweep.until(lambda: list(study.home.glob("store/claims/save-*")))
    store = Store(study.home / "store")
    keys = {claim.name for claim in study.home.glob("store/claims/*") if "-" not in claim.name}
    for worker in workers:
        worker.resume()
    sweep.until(lambda: field(job, "Restarts") == "1")
    saved = {file.parts[-3] for file in study.home.glob("store/checkpoints/*/*/*.json")}
    # A stage runs on while the sweep stops. If it ends in that time, it deletes its checkpoint.
    ended = set(filter(store.stage, keys))
    sh("scontrol", "update", f"job={job}", "TimeLimit=30")
    assert keys and keys <= saved | ended, (keys, saved, ended)
    say(f"The job was requeued at its time limit: {len(saved)} stages saved, {len(ended)} ended.")

    sweep.ends()
    assert "Stopped by the job's time limit. Requeueing" in sweep.err
    assert "lost a worker" not in sweep.err
    assert study.runs() == ["FINISHED"] * 3
    say("The sweep has finished, with one MLflow run for each trial.")
    calm = inline(SWEEP, WORK / "calm", SHORT, only=ONLY).records.values()
    assert list(scores(sweep.json).values()) == [record.metrics for record in calm]
    # The demo's scores are coarse. `trained` is a hash of the weights of every training stage.
    records = StoredSweep.find(store, SWEEP).records.values()
    assert [record.trained for record in records] == [record.trained for record in calm]
    say(f"Scores and weights equal a local run's. test/score: {headline(sweep.json)}")

    ui = study.run("ui", "--port=5001")
    ui.until(lambda: "It shows a copy" in ui.out).process.terminate()
    assert study.runs() == ["FINISHED"] * 6 and (study.home / "optuna.db").exists()
    study.assert_clean()
    say("`ui` has added the second job's runs and study to the home's databases.")


def pause_in_training(study, sweep):
    """Suspend the workers while both run a stage, so that no machine is too fast for the test."""

    def progress(after=0):
        leases = [lease for lease in live_leases(store) if lease.sweep and lease.renewed > after]
        return leases and leases[0].doing[1:]

    store = Store(study.home / "store")
    sweep.until(lambda: progress() not in ([], ["  waiting for workers"]))
    while True:
        workers = study.processes("RayTrainWorker")
        for worker in workers:
            worker.suspend()
        lines = until(partial(progress, time.time() + 2), 60)
        if len(lines) == 2 and any(", step " in line for line in lines):
            return workers
        for worker in workers:
            worker.resume()
        time.sleep(3)


def second_job(study):
    """Run a search on n2 alone. It must leave the home's databases to the first job, on n1."""
    (study.notes / "released").touch()
    job, log = study.sbatch(f"{TRIALTREE} sweep tune.yaml --json > tune.json", "--nodelist=n2")
    running(job, log, lambda: len(study.processes("raylet/raylet ", "n2")) == 2)
    tokens = {p.environ()["RAY_AUTH_TOKEN"] for p in study.processes("raylet/raylet ", "n2")}
    assert len(tokens) == 2
    until(lambda: not ask("squeue", "-h", f"-j{job}"))
    assert field(job, "JobState") == "COMPLETED", log.read_text()
    assert "a command on n1 is writing the databases" in log.read_text()
    trials = json.loads((study.folder / "tune.json").read_text())["trials"]
    assert sorted(trial["metrics"]["valid_loss"] for trial in trials) == [0, 9]
    say("A second job has run a search on one of its nodes, with the same home.")


def queued(study):
    """A job that waits in the queue runs the script that was submitted, not a later edit."""
    (study.notes / "released").touch()
    blocker, _ = study.sbatch("sleep 600", "--nodes=2", "--exclusive")
    sweep = study.submit("sweep", "grid.yaml", "--json")
    job_of(sweep)
    (study.folder / "fit.py").write_text(SCRIPT.replace("x - 2", "x - 3"))
    sh("scancel", blocker)
    assert [trial["metrics"]["valid_loss"] for trial in sweep.ends().json["trials"]] == [1, 4]
    say("A job has run the script as it was when it was submitted.")


def revisions(study):
    """`--code` and `compare` with worker jobs, which start again for each side."""
    study.ask_for(max_jobs=2)
    check_revisions(study.folder / "edits", f"--cluster={study.folder}/slurm.yaml")
    study.assert_clean()
    say("Jobs have run a revision, and judged an edit against it.")


WORKER_JOBS = (elastic, interrupted, replaced, too_long, abandoned, failing, revisions)
PHASES = {phase.__name__: phase for phase in (*WORKER_JOBS, login, allocation, queued, demo)}


def scenario(*names):
    nodes = slurm_site.start()
    say("SLURM is up, with two idle nodes.")
    for name in names or PHASES:
        PHASES[name](Study(name, nodes))


if __name__ == "__main__":
    if os.getuid() or not all(
        map(shutil.which, ("sbatch", "/usr/sbin/slurmd", "/usr/sbin/slurmctld"))
    ):
        sys.exit("This needs root, and Debian's slurmd, slurmctld and slurm-client.")
    if unknown := set(sys.argv[1:]) - PHASES.keys():
        sys.exit(f"There is no phase {unknown.pop()}. Choose from {', '.join(PHASES)}.")
    main(__spec__.name, scenario)
