"""Passes small values between the workers of one group.

It uses plain sockets. A torch collective would need torch, and on a GPU it would make a CUDA
context, which a step's program or a stage's own process may then be refused.
"""

import os
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, TypeVar

from trialtree.errors import Failure, ProcessError

T = TypeVar("T")
_LOST = Failure("Another worker of the group has ended.", is_lost=True)


class _Group:
    gather: Callable[[Any], list[Any]]


def gathered(value: T, ranks: int) -> list[T]:
    """Return the value of each of a stage's ranks. All of them must call this."""
    return [value] if ranks == 1 else _Group.gather(value)


def use(gather: Callable[[Any], list[Any]]) -> None:
    """Make `gathered` call this function. A stage's own process calls its worker's."""
    _Group.gather = gather


def connect(rank: int, ranks: int, host: str | None, broadcast: Callable[[Any], Any]) -> None:
    """Connect a group's workers to its first, which listens on `host`, or else on no network.

    `broadcast` returns to every rank what the first has passed to it.
    """
    if rank:
        address, key = broadcast(None)
        first = Client(address, authkey=key)
        first.send(rank)
        use(partial(_ask, first))
        return
    key = os.urandom(32)
    address = (host, 0) if host else f"\0trialtree-{os.urandom(16).hex()}"
    with Listener(address, backlog=ranks, authkey=key) as listener:
        broadcast((listener.address if host else address, key))
        others = [listener.accept() for _ in range(1, ranks)]
    use(partial(_answer, sorted(others, key=lambda other: other.recv())))


def _ask(first: "Connection[Any, Any]", value: Any) -> list[Any]:
    try:
        first.send(value)
        return list(first.recv())
    except (EOFError, ConnectionError):
        raise ProcessError(_LOST) from None


def _answer(others: "list[Connection[Any, Any]]", value: Any) -> list[Any]:
    try:
        values = [value, *(other.recv() for other in others)]
        for other in others:
            other.send(values)
    except (EOFError, ConnectionError):
        raise ProcessError(_LOST) from None
    return values
