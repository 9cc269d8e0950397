import time
from types import SimpleNamespace

import pytest

from trialtree.environment.machine import Machine
from trialtree.environment.nodes import END_LABEL
from trialtree.execution.ray import room
from trialtree.store.records import Timing, Workload
from trialtree.store.store import Store


@pytest.mark.parametrize(
    ("timings", "work", "is_refused"),
    [
        ([("same", 900, False), ("same", 700, False)], 1, True),
        ([("same", 900, False), ("same", 500, False)], 1, False),
        ([("same", 400, False)], 2, True),
        ([("other", 900, False), ("same", 900, True)], 1, False),
        ([("same", 4000, False)], 1, False),  # No node would last that long.
    ],
)
def test_a_node_with_600_seconds_left_refuses_what_is_known_to_take_longer(
    tmp_path, monkeypatch, timings, work, is_refused
):
    store, labels = Store(tmp_path), {END_LABEL: str(time.time() + 3600)}
    store.put_timings("m:f", [Timing("", k, 1, s, 0, 0, smoke) for k, s, smoke in timings])
    monkeypatch.setattr(room, "_state", lambda _: ([{"NodeID": "a", "Labels": labels}],))
    machine, request = Machine(1, (), "elastic"), SimpleNamespace(stage="m:f", key="")
    ray_room = room.RayRoom(SimpleNamespace(machine=machine, store=store, enter=lambda: None))
    request.load = Workload("same", work)
    assert not ray_room.ends_too_soon("a", request)
    labels[END_LABEL] = str(time.time() + 600)
    assert ray_room.ends_too_soon("a", request) == is_refused
    ray_room.timed(request, 500)
    assert not ray_room.ends_too_soon("a", request)
