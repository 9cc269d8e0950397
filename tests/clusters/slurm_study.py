"""What the phases of `make slurm` share: a user's folder, and questions about jobs."""

import json
import math
import os
import re
import sqlite3
import time
from contextlib import closing, suppress

import psutil
import yaml

from tests.clusters import counter
from tests.clusters.sealed import ROOT, WORK, Command, sh, until
from tests.clusters.slurm_site import NODES, SHARED, ask

SCRIPT = f"""\
import json, os, socket, sys, time
x, out, notes = int(sys.argv[1]), sys.argv[2], os.environ["{counter.NOTES}"]
with open(f"{{notes}}/{{x}}.json", "w") as file:
    json.dump(dict(host=socket.gethostname(), tasks=os.getenv("SLURM_NTASKS")), file)
while not os.path.exists(f"{{notes}}/released"):
    time.sleep(0.5)
with open(f"{{out}}/metrics.json", "w") as file:
    json.dump(dict(valid_loss=(x - 2) ** 2), file)
"""
STEPS = {"steps": {"fit": "python fit.py {x} {out}"}, "config": {"x": 0}, "resources": {"gpus": 0}}
SEARCH = {"metric": "valid_loss", "direction": "minimize", "sampler": "grid", "confirm_seeds": 0}


class Study:
    """A user's folder, with a home and the shipped slurm.yaml cut down to the test site."""

    def __init__(self, name, nodes):
        self.folder, self.nodes = SHARED / name, nodes
        self.home, self.notes = self.folder / ".trialtree", SHARED / f"{name}-notes/__pycache__"
        for folder in (self.folder, self.notes):  # No file in `__pycache__` is an input.
            folder.mkdir(parents=True)
        os.environ[counter.NOTES] = str(self.notes)
        counter.write(self.folder)
        (self.folder / "fit.py").write_text(SCRIPT)
        self.write("grid.yaml", STEPS | {"grid": {"x": [1, 4]}})
        self.write("tune.yaml", STEPS | {"search": SEARCH | {"space": {"x": [2, 5]}}})
        self.ask_for(max_jobs=None, coordinator=None, nodes=2, mem_gb=4, signal_delay_s=180)

    def ask_for(self, **keys):
        job = yaml.safe_load((ROOT / "slurm.yaml").read_text())
        job |= {"cpus_per_task": 1, "mem_gb": 1, "timeout_min": 60, "signal_delay_s": 60}
        self.write("slurm.yaml", job | {"setup": ["echo The set-up has run."]} | keys)

    def write(self, name, data):
        (self.folder / name).write_text(yaml.safe_dump(data))

    def run(self, *arguments, **options):
        return Command(*arguments, cwd=self.folder, **options)

    def submit(self, *arguments):
        return self.run(*arguments, "--cluster=slurm.yaml")

    def sbatch(self, line, *options):
        """Submit a script of the user's own, and return the job's id and its log."""
        options = ["--parsable", "--open-mode=append", f"--wrap={line}", *options]
        job = ask("sbatch", *options, cwd=self.folder)
        (log := self.folder / f"slurm-{job}.out").touch()
        return job, log

    def counting(self):
        """Return what both trials' stages saw at their start, once both have started."""
        texts = [file.read_text() for file in self.notes.glob("*.json")]
        return len(texts) == 2 and all(texts) and [json.loads(text) for text in texts]

    def preempt(self):
        for file in self.notes.glob("*.json"):
            file.unlink()
        self.sbatch("true", "--partition=urgent", "--nodes=2", "--exclusive")

    def processes(self, word, node=None):
        found = []
        for root in [self.nodes[node]] if node else self.nodes.values():
            for process in root.children(recursive=True):
                with suppress(psutil.Error):
                    found += [process] if word in " ".join(process.cmdline()) else []
        return found

    def runs(self):
        with closing(sqlite3.connect(f"file:{self.home}/mlflow.db?mode=ro", uri=True)) as database:
            return [status for (status,) in database.execute("select status from runs")]

    def assert_clean(self):
        until(lambda: not ask("squeue", "-h") and not self.processes("ray"), 90)
        assert not [folder for name in NODES for folder in (WORK / name).glob("tt-*/")]


def field(job, name):
    return re.search(rf"\b{name}=(\S*)", ask("scontrol", "show", "job", job))[1]


def job_of(command):
    command.until(lambda: "SLURM job" in command.err)
    return re.search(r"SLURM job (\d+)", command.err)[1]


def running(job, log, condition):
    """Wait for `condition`, but fail if the job ends first."""
    until(lambda: condition() or not ask("squeue", "-h", f"-j{job}"))
    assert condition(), log.read_text()
    return condition()


def seconds(job, name):
    return time.mktime(time.strptime(field(job, name), "%Y-%m-%dT%H:%M:%S"))


def bring_limit_forward(job):
    """Leave the job between two and three minutes."""
    ran = time.time() - seconds(job, "StartTime")
    sh("scontrol", "update", f"job={job}", f"TimeLimit={math.ceil(ran / 60) + 2}")
