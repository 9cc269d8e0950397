"""A real SLURM with two nodes, each with its own address, processes, /tmp and boot id.

The scenario's process is the login node. The nodes have no SSH and no route beyond the site, and
share only `SHARED` and the system. Each has two GPUs that SLURM and nvidia-smi alone believe in.
"""

import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

from tests.clusters.sealed import ROOT, UNSHARE, WORK, new_tmp, sh, until

SHARED = WORK / "shared"
LOGIN, NODES = "10.78.0.1", {"n1": "10.78.0.11", "n2": "10.78.0.12"}
CONFIG = f"""\
ClusterName=test
SlurmctldHost=login({LOGIN})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0,bf_interval=2
GresTypes=gpu
SlurmdParameters=config_overrides
SlurmctldParameters=preempt_send_user_signal
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MessageTimeout=60
MinJobAge=7200
StateSaveLocation=/tmp/slurm-state
SlurmdSpoolDir=/tmp/slurm-spool
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
NodeName=DEFAULT CPUs=4 RealMemory=16000 Gres=gpu:2
NodeName=n1 NodeAddr={NODES["n1"]}
NodeName=n2 NodeAddr={NODES["n2"]}
PartitionName=main Nodes=n[1-2] Default=YES DefMemPerCPU=4000 GraceTime=300
PartitionName=urgent Nodes=n[1-2] DefMemPerCPU=100 PriorityTier=2
"""
NVIDIA_SMI = """\
#!/bin/sh
echo 'GPU 0: Simulated (UUID: GPU-0)'
echo 'GPU 1: Simulated (UUID: GPU-1)'
"""
NO_TORCH_CHECK = """\
import os, sys
if sys.orig_argv[-1].endswith(".torch_build"):
    os._exit(0)
"""
"""A `sitecustomize` that lets steps take the simulated GPUs, which torch would refuse."""


def start():
    """Start the controller and the nodes, and return each node's first process by name."""
    (etc := SHARED / "etc").mkdir(parents=True)
    (etc / "slurm.conf").write_text(CONFIG)
    (etc / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # Its start touches nothing.
    (etc / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    hosts = {"localhost": "127.0.0.1", "login": LOGIN, **NODES}
    (etc / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
    sh("mount", "--bind", etc / "hosts", "/etc/hosts")
    socket.sethostname("login")
    (SHARED / "home").mkdir()
    (etc / "sitecustomize.py").write_text(NO_TORCH_CHECK)
    os.environ["PYTHONPATH"] += f":{etc}"
    os.environ.update(SLURM_CONF=str(etc / "slurm.conf"), HOME=str(SHARED / "home"))
    os.environ["PATH"] = f"{WORK / 'bin'}:{os.environ['PATH']}"  # Only the nodes have this folder.
    sh("ip", "link", "add", "site", "type", "bridge")
    sh("ip", "address", "add", f"{LOGIN}/24", "dev", "site")
    sh("ip", "link", "set", "site", "up")
    (WORK / "slurm-state").mkdir()
    log = (WORK / "slurm.log").open("a")
    subprocess.Popen(["slurmctld", "-D"], stdout=log, stderr=log)
    nodes = {name: _add_node(name, log) for name in NODES}
    until(lambda: ask("sinfo", "-h", "-p", "main", "-o%T %D") == "idle 2", 120)
    return nodes


def ask(*command, **options):
    return sh(*command, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def _add_node(name, log):
    (WORK / name).mkdir()
    command = [*UNSHARE, sys.executable, "-m", __name__, name]
    process = subprocess.Popen(command, stdout=log, stderr=log)
    until(lambda: os.readlink("/proc/self/ns/net") != os.readlink(f"/proc/{process.pid}/ns/net"))
    sh("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", process.pid)
    sh("ip", "link", "set", name, "master", "site", "up")
    return psutil.Process(process.pid)


def _boot(name):
    until(lambda: "eth0" in dict(map(reversed, socket.if_nameindex())))
    socket.sethostname(name)
    sh("ip", "link", "set", "lo", "up")
    sh("ip", "address", "add", f"{NODES[name]}/24", "dev", "eth0")
    sh("ip", "link", "set", "eth0", "up")
    new_tmp(WORK / name, ROOT, SHARED)
    sh("mount", "-t", "tmpfs", "tmpfs", "/dev/shm")
    (WORK / "boot_id").write_text(f"{uuid.uuid4()}\n")
    sh("mount", "--bind", WORK / "boot_id", "/proc/sys/kernel/random/boot_id")
    for folder in ("bin", "slurm-spool"):
        (WORK / folder).mkdir()
    Path(WORK, "bin", "nvidia-smi").write_text(NVIDIA_SMI)
    Path(WORK, "bin", "nvidia-smi").chmod(0o755)
    subprocess.Popen(["slurmd", "-D", "-N", name])
    while True:  # The first process inherits every orphan.
        try:
            os.wait()
        except ChildProcessError:
            time.sleep(1)


if __name__ == "__main__":
    _boot(*sys.argv[1:])
