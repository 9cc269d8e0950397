"""The torch process group of the workers that run one `group` stage."""

import os
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from trialtree.environment.ports import free_port
from trialtree.execution.peers import gathered


def new_rendezvous(ranks: int, one_machine: bool) -> str:
    """Return the address at which the ranks' child processes can form a process group."""
    if one_machine:  # A TCP store would listen on every interface.
        address = f"file://{os.path.join(tempfile.gettempdir(), f'tt-{uuid.uuid4().hex}')}"
    else:
        address = f"tcp://{os.environ.get('MASTER_ADDR') or socket.gethostname()}:{free_port()}"
    return gathered(address, ranks)[0]


def ensure_group(device: str) -> None:
    """Give a process that has no process group one of a single rank, as a lone worker has."""
    import torch.distributed

    for name, value in {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_RANK": "0"}.items():
        os.environ.setdefault(name, value)
    if not torch.distributed.is_initialized():
        _use_loopback()
        torch.distributed.init_process_group(
            _backend(device), store=torch.distributed.HashStore(), rank=0, world_size=1
        )


@contextmanager
def alone() -> Iterator[None]:
    """Hide this worker's process group, so that a stage of one worker is alike on every rank."""
    from torch.distributed import GroupMember

    lone = {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
    if not os.environ.get("CUDA_VISIBLE_DEVICES"):  # Otherwise it is the index of its GPU.
        lone["LOCAL_RANK"] = "0"
    world, before = (
        GroupMember.WORLD,
        {name: os.environ[name] for name in lone.keys() & os.environ},
    )
    GroupMember.WORLD = None
    os.environ.update({name: lone[name] for name in before})
    try:
        yield
    finally:
        GroupMember.WORLD = world
        os.environ.update(before)


def join_group(rendezvous: str, device: str, rank: int, ranks: int) -> None:
    """Give a new process the process group that a worker has."""
    import torch.distributed

    if rendezvous.startswith("file:"):
        _use_loopback()
    torch.distributed.init_process_group(_backend(device), rendezvous, rank=rank, world_size=ranks)


def _backend(device: str) -> str:
    return "gloo" if device == "cpu" else "nccl"


def _use_loopback() -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
