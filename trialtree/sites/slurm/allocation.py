"""The CPUs, GPUs and memory that SLURM has given a job."""

import ipaddress
import json
import os
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

from trialtree.environment.machine import Machine
from trialtree.environment.nodes import ClusterResources, NodeType
from trialtree.errors import InputError
from trialtree.sites import cgroups, detect
from trialtree.sites.slurm import client

_MARK = "trialtree-node "
"""The start of a node's answer. A site's prologue may print other lines."""


@dataclass(frozen=True)
class Allocation(ClusterResources):
    """The nodes of a SLURM job. Each node type is one node, under SLURM's name for it."""

    address: str = ""
    """The IP address at which the nodes reach this machine."""
    noun: ClassVar[str] = "the SLURM job"


def of_job(machine: Machine) -> Machine:
    """Return what this job may use, given all that this process can see of its `machine`."""
    on_node = "SLURMD_NODENAME" in os.environ  # The shell of `salloc` may be on a login node.
    own = _share_of(machine) if on_node else machine
    if os.environ.get("TRIALTREE_LOCAL", "0") not in ("", "0"):
        return own
    if (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))) > 1:
        raise InputError(
            f"srun has started this command {tasks} times. Run it once, without srun, and it uses "
            "all the job's nodes. Or add --local, and each copy keeps to its own node."
        )
    if on_node and os.environ.get("SLURM_JOB_NUM_NODES", "1") == "1":
        return own
    return _survey(own.memory_bytes or cgroups.memory_bytes())


def report(machine: Machine) -> None:
    """Print this node's answer to the survey of the job's nodes."""
    own = _share_of(machine)
    names = os.environ["SLURMD_NODENAME"], os.environ["SLURM_LAUNCH_NODE_IPADDR"]
    print(_MARK + json.dumps([*names, own.cpus, own.gpus, own.memory_bytes]))


@cache
def _survey(own_bytes: int) -> Allocation:
    """Ask each of the job's nodes what it has."""
    try:
        printed = client.run(*client.on_every_node("trialtree.sites.slurm.allocation"))
    except InputError as error:
        raise InputError(
            f"can't reach the nodes of SLURM job {client.job_id()}: {error}\nEvery node needs "
            "this Python environment at the same path. Give --local to use only this machine."
        ) from None
    answers = [line.partition(_MARK)[2] for line in printed.splitlines() if _MARK in line]
    nodes, addresses = [], []
    for name, address, cpus, gpus, memory in sorted(map(json.loads, answers)):
        node = _within_memory(Machine(cpus, tuple(gpus), memory_bytes=memory))
        nodes.append(NodeType(name, node, 1))
        addresses.append(address)
    address = min(addresses, key=lambda text: ipaddress.ip_address(text).is_loopback)
    found = Allocation.of(nodes, scale="fixed", memory_bytes=own_bytes, address=address)
    assert isinstance(found, Allocation)
    return found


def _share_of(machine: Machine) -> Machine:
    """Return the job's part of this node. Not every site hides the rest from the job."""
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", machine.cpus))
    gpus = machine.gpus if os.environ.get("CUDA_VISIBLE_DEVICES") else ()
    return _within_memory(replace(machine, cpus=min(cpus, machine.cpus), gpus=gpus))


def _within_memory(node: Machine) -> Machine:
    """Limit a node's memory to what the job has asked for. `--mem=0` asks for all of it."""
    counts = {"NODE": 1, "CPU": node.cpus, "GPU": len(node.gpus)}
    asked = [int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) * n for unit, n in counts.items()]
    limits = [node.memory_bytes, *(megabytes * 2**20 for megabytes in asked)]
    return replace(node, memory_bytes=min(filter(None, limits), default=None))


if __name__ == "__main__":
    report(detect.this_machine())
