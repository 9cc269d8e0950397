"""SLURM's commands, and the job that this process may be part of."""

import math
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trialtree.errors import InputError

SIGNAL_DELAY_SECONDS, MAX_TIMEOUTS = 90, 3
"""The defaults of `signal_delay_s` and `max_num_timeout`, which are submitit's."""
DELAY_VARIABLE, TIMEOUTS_VARIABLE = "TRIALTREE_SIGNAL_DELAY_S", "TRIALTREE_MAX_NUM_TIMEOUT"
FILE_VARIABLE = "TRIALTREE_WORKER_JOBS"
"""In a coordinating job, the path of the file that describes its worker jobs."""
NODE_VARIABLE = "RAY_CLOUD_INSTANCE_ID"
"""What tells Ray which of the autoscaler's nodes a job is."""
CLUSTER_VARIABLE = "SLURM_CLUSTERS"
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", CLUSTER_VARIABLE)
_TASK_VARIABLES = ("NTASKS", "NTASKS_PER_NODE", "NPROCS", "PROCID", "LOCALID", "NODEID")
ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL"),
    *("OUT_OF_MEMORY", "DEADLINE", "SPECIAL_EXIT"),
)


@dataclass(frozen=True)
class Job:
    """What SLURM's controller says about a job."""

    state: str
    reason: str
    """Why the job is waiting, or "None"."""
    end_time: float
    """When SLURM will end the job, in seconds since the epoch. A preemption brings it forward."""
    is_preempted: bool
    can_requeue: bool
    exit_status: int
    exit_signal: int

    @property
    def has_ended(self) -> bool:
        """Whether the job will not run again."""
        return self.state in ENDED


def job_id() -> str | None:
    """Return the id of the job that this process is part of, or None outside one."""
    return os.environ.get("SLURM_JOB_ID") or None


def own_job() -> str:
    """Return the name by which `scontrol` finds this job alone.

    One task of an array has the id of the whole array, which would requeue all the others too.
    """
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def describe(job: str, cluster: str = "") -> Job | None:
    """Return a job's state, or None if SLURM has forgotten the job."""
    try:
        text = run("scontrol", "show", "job", job, cluster=cluster)
    except InputError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    # The first line has the job's name, and later ones have paths. Either may hold anything.
    fields = dict(reversed(re.findall(r"\s(\w+)=(\S*)", text.partition("\n")[2])))
    status, _, signal = fields["ExitCode"].partition(":")
    return Job(
        fields["JobState"],
        fields["Reason"],
        int(fields["EndTime"]) if fields["EndTime"].isdecimal() else math.inf,
        fields.get("PreemptTime", "").isdecimal(),
        fields["Requeue"] != "0" and fields["BatchFlag"] != "0",
        int(status),
        int(signal),
    )


def submit(*arguments: str, **options: Any) -> tuple[str, str]:
    """Run sbatch, and return the job's id and, if the site has several, its cluster."""
    printed = run("sbatch", "--parsable", "--export=ALL", *arguments, **options)
    job, _, cluster = printed.split()[-1].partition(";")
    return job, cluster


def queue(fields: str, *options: str, cluster: str = "") -> list[list[str]]:
    """Return these fields, which `|` separates, of the user's jobs."""
    lines = run("squeue", "--me", "-h", f"-o{fields}", *options, cluster=cluster).splitlines()
    return [line.split("|", fields.count("|")) for line in lines if "|" in line]


def run(*command: str, variables: Mapping[str, str] | None = None, cluster: str = "") -> str:
    """Run a command of SLURM and return its output. Raise `InputError` with SLURM's own words."""
    own = {"SLURM_TIME_FORMAT": "%s"} if command[0] in ("scontrol", "squeue") else {}
    own |= {CLUSTER_VARIABLE: cluster} if cluster else {}
    try:
        done = subprocess.run(
            command,
            env=environment() | own | dict(variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise InputError(f"SLURM's {command[0]} is not on this machine's PATH.") from None
    if done.returncode:
        raise InputError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def environment() -> dict[str, str]:
    """Return this process's environment without the variables that SLURM reads as options.

    Those of an enclosing job or step would limit a new one to that one's tasks, CPUs and nodes.
    """
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _SITE_VARIABLES or not name.startswith(("SLURM_", "SRUN_", "SQUEUE_"))
    }
    if CLUSTER_VARIABLE in kept and (cluster := os.environ.get("SLURM_CLUSTER_NAME")) and job_id():
        kept[CLUSTER_VARIABLE] = cluster  # It may list several, and scontrol takes one.
    return kept


def on_every_node(module: str, *arguments: str) -> list[str]:
    """Return the command that runs a module once on each of this job's nodes.

    Each process gets all that the job has on its node, even if another step is running there.
    """
    nodes = os.environ.get("SLURM_JOB_NUM_NODES", "1")
    options = [f"--jobid={job_id()}", f"--nodes={nodes}", f"--ntasks={nodes}"]
    options += ["--ntasks-per-node=1", "--overlap", "--whole", "--cpu-bind=none", "--mpi=none"]
    options += ["--export=ALL", "--kill-on-bad-exit=1", "--job-name=trialtree"]
    return ["srun", *options, sys.executable, "-P", "-m", module, *arguments]


def hide_tasks() -> None:
    """Remove the variables from which Lightning and others infer that srun launched them."""
    for name in _TASK_VARIABLES:
        os.environ.pop(f"SLURM_{name}", None)
