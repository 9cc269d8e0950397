"""The stage queue and its scheduler, with stand-ins for Ray's workers and for the clock."""

import asyncio
import functools
from dataclasses import replace
from types import SimpleNamespace

import pytest

from trialtree.core.stage import Place
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.execution import events
from trialtree.execution.ray import driver_demand, scheduler, stage_queue
from trialtree.execution.ray.driver_demand import DRIVER_SECONDS
from trialtree.execution.ray.failed_starts import MAX_FAILED_NODES, MAX_FAILED_STARTS
from trialtree.execution.ray.scheduler import GRACE_SECONDS, IDLE_SECONDS, PATIENCE_SECONDS
from trialtree.execution.ray.stage_queue import ATTEMPTS, CUT_OFF, PRUNED, STRIKES, StageQueue
from trialtree.execution.request import Request

GPU = WorkerGroupSpec(workers=1, cpus=1, gpus=1.0, device="T4", capacity=2)
PAIR = replace(GPU, workers=2, capacity=1)
CPU = replace(GPU, gpus=0.0, device="cpu", capacity=8)


class Bench:
    """A stage queue, and the room that Ray is said to have."""

    def __init__(self):
        self.now, self.nodes, self.lacking, self.takes = 1000.0, {"a"}, {}, {}
        self.draining, self.too_long = {}, set()

    def open(self, default, scale="fixed", early=()):
        self.queue = StageQueue(default, scale, self, early)
        return self.queue

    def fits(self, shape, avoid):
        return bool(self.nodes - set(avoid))

    def lacks(self, shape):
        return self.lacking.get(shape)

    def leaving(self):
        return self.draining

    def ends_too_soon(self, place, request):
        return (place, request.key) in self.too_long

    def timed(self, request, seconds):
        pass

    def retire(self, place):
        self.draining[place] = False

    async def ask(self, key, spec, trial=None):
        """Request a stage a moment later, and return the task that waits for it."""
        self.now += 0.01
        request = Request(key, "m:f", Place("m", 1, "m:f", 0), "group", spec)
        task = asyncio.create_task(self.queue.compute(trial or key, request))
        await asyncio.sleep(0)
        return task

    async def poll(self, after=0.0, trials=1):
        """Return the groups that the queue wants started, `after` some seconds."""
        self.now += after
        return (await self.queue.poll(trials)).start

    async def start(self, place="a", trials=1):
        """Start the one group that the queue wants, and return its name."""
        [(name, (shape, avoid))] = (await self.poll(trials=trials)).items()
        assert place not in avoid
        await self.arrive(name, place, shape.workers)
        return name

    async def arrive(self, name, place="a", workers=1):
        for rank in range(workers):
            await self.queue.arrive(name, rank, place)
            await self.take(name, rank)

    async def take(self, name, rank=0, done=None):
        take = self.queue.take(name, rank, done and (done, 1.0))
        self.takes[name, rank] = asyncio.create_task(take)
        await asyncio.sleep(0)

    async def has(self, name, rank=0):
        """Return the key of a worker's stage, or `idle`, or `ended`."""
        take = self.takes[name, rank]
        await asyncio.wait([take], timeout=0.01)
        return "idle" if not take.done() else take.result().key if take.result() else "ended"


@pytest.fixture
def bench(monkeypatch):
    made = Bench()
    for module in (driver_demand, scheduler, stage_queue):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: made.now))
    return made


def in_a_loop(test):
    @functools.wraps(test)
    def run(**arguments):
        asyncio.run(asyncio.wait_for(test(**arguments), 60))

    return run


@in_a_loop
@pytest.mark.parametrize(("most", "cpu_groups"), [(2, 1), (4, 2), (100, 5)])
async def test_groups_of_all_shapes_share_one_budget_but_none_is_left_out(bench, most, cpu_groups):
    bench.queue = StageQueue(GPU, "elastic", bench, most_groups=most)
    for number, shape in enumerate([GPU] * 2 + [CPU] * 5):
        await bench.ask(str(number), shape)
    assert [shape for shape, _ in (await bench.poll()).values()] == [GPU] * 2 + [CPU] * cpu_groups
    assert not await bench.poll()


@in_a_loop
async def test_groups_that_started_early_take_stages_and_are_not_started_again(bench):
    bench.open(GPU, early=["first"])
    await bench.arrive("first")
    await bench.ask("one", GPU)
    await bench.ask("two", GPU)
    assert await bench.has("first") == "one" and len(await bench.poll(trials=5)) == 1


@in_a_loop
async def test_drivers_are_added_only_while_the_sweeps_own_groups_lack_stages(bench):
    queue = bench.open(GPU)

    async def drivers(after):
        bench.now += after
        return (await queue.poll(9)).drivers

    await queue.answer([SimpleNamespace(id="a")], [])
    assert await drivers(0) == await drivers(60) == 2, "the first drivers are still starting"
    await queue.trial("a")
    await bench.ask("one", GPU, "a")
    await bench.ask("one", GPU, "b")
    await bench.ask("score", CPU)
    assert await drivers(DRIVER_SECONDS / 2) == 2 and await drivers(DRIVER_SECONDS / 2) == 3
    await bench.ask("two", GPU)
    assert await drivers(60) == 3
    await queue.answer([], ["two"])
    assert await drivers(0) == 3 and await drivers(60) == GPU.drivers


@in_a_loop
async def test_a_poll_waits_unless_a_trial_has_ended_or_needs_an_answer(bench):
    queue = bench.open(GPU)
    poll = asyncio.create_task(queue.poll(1, wait=3600))
    await queue.emit(events.TrialStarted("a"))
    assert not (await asyncio.wait([poll], timeout=0.01))[0]
    await queue.emit(events.TrialEnded("a"))
    assert (await poll).events == [events.TrialStarted("a"), events.TrialEnded("a")]
    driver = asyncio.create_task(queue.wait_for_answer())
    await queue.poll(1, wait=3600)
    assert not driver.done()
    await queue.answer([], [])
    await driver


@in_a_loop
async def test_waiters_share_one_computation_even_if_one_is_cancelled(bench):
    bench.open(PAIR)
    waiters = [await bench.ask("key", PAIR, trial) for trial in "xyz"]
    group = await bench.start()
    assert await bench.has(group, 0) == await bench.has(group, 1) == "key"
    waiters[0].cancel()
    await bench.take(group, 0, done="key")
    await bench.take(group, 1)
    assert await asyncio.gather(*waiters[1:]) == [None, None]
    assert not await bench.poll(IDLE_SECONDS - 1) and await bench.has(group) == "idle"
    assert not await bench.poll(2)
    assert await bench.has(group, 0) == await bench.has(group, 1) == "ended"


@in_a_loop
async def test_a_stage_whose_workers_keep_dying_fails_in_the_end(bench):
    queue = bench.open(GPU)
    waiter = await bench.ask("key", GPU)
    for _ in range(ATTEMPTS):
        group = await bench.start()
        assert await bench.has(group) == "key"
        await queue.end(group, "killed")
    assert f"or out of memory) {ATTEMPTS} times" in (await waiter).note


@in_a_loop
async def test_a_group_that_died_while_idle_is_given_no_stage(bench):
    queue = bench.open(GPU)
    await bench.ask("first", GPU)
    dead = await bench.start()
    await bench.take(dead, done="first")
    await queue.end(dead, "killed")
    await bench.ask("key", GPU)
    assert await bench.has(await bench.start()) == "key" and await bench.has(dead) == "ended"


@in_a_loop
async def test_a_stage_is_wanted_until_the_last_trial_that_needs_it_is_pruned(bench):
    queue = bench.open(GPU)
    x, y = [await bench.ask("key", GPU, trial) for trial in "xy"]
    group = await bench.start()
    await queue.answer([], ["x"])
    assert await x == PRUNED and await queue.wanted("key") and not y.done()
    await queue.answer([], ["y"])
    assert await y == PRUNED and not await queue.wanted("key")
    assert await (await bench.ask("key", GPU, "y")) == PRUNED

    # Another trial requests the stage while the worker is abandoning it.
    z = await bench.ask("key", GPU, "z")
    await queue.finish(group, "key", None, PRUNED)
    await bench.take(group)
    assert await bench.has(group) == "key"
    await bench.take(group, done="key")
    assert await z is None


@in_a_loop
async def test_a_queued_stage_that_only_a_pruned_trial_needed_never_starts(bench):
    queue = bench.open(GPU)
    waiter = await bench.ask("key", GPU, "x")
    [group] = await bench.poll()
    await queue.answer([], ["x"])
    await bench.arrive(group)
    assert await waiter == PRUNED and await bench.has(group) == "idle"


@in_a_loop
async def test_a_driver_waits_for_the_answer_to_a_later_poll(bench):
    queue = bench.open(GPU)
    await bench.poll()
    answered = asyncio.create_task(queue.wait_for_answer())
    await asyncio.sleep(0)
    await queue.answer([], [])
    await bench.poll()
    await asyncio.sleep(0.01)
    assert not answered.done()
    await queue.answer([], [])
    await answered


@in_a_loop
async def test_a_stage_that_fails_only_on_one_node_comes_to_avoid_it(bench):
    queue, bench.nodes = bench.open(CPU, "elastic"), {"a", "b"}
    for number in range(STRIKES):
        waiter = await bench.ask(key := f"key {number}", CPU)
        if number == 0:
            bad = await bench.start("a")
        assert await bench.has(bad) == key
        await queue.retry(bad, key, "no Java", "failed", only_elsewhere=True)
        await bench.take(bad)
        if number == 0:
            good = await bench.start("b")
        assert await bench.has(good) == key and await bench.has(bad) == "idle"
        await bench.take(good, done=key)
        assert await waiter is None
    await bench.ask("later", CPU)
    assert await bench.has(good) == "later" and await bench.has(bad) == "idle"


@pytest.mark.parametrize("other_node", ["none", "fails too", "leaves"])
@in_a_loop
async def test_an_error_stands_once_no_other_node_can_try_the_stage(bench, other_node):
    queue, bench.nodes = bench.open(GPU), {"a"} if other_node == "none" else {"a", "b"}
    waiter = await bench.ask("key", GPU)
    await queue.retry(first := await bench.start("a"), "key", "bad", "failed", only_elsewhere=True)
    await bench.take(first)
    assert await bench.has(first) == "ended"  # Its GPU may be in a bad state.
    await queue.end(first, None)
    if other_node == "fails too":
        await queue.retry(await bench.start("b"), "key", "bad", "failed", only_elsewhere=True)
    bench.nodes = {"a"}
    assert not await bench.poll() and str(await waiter) == "bad"


@pytest.mark.parametrize(("scale", "nodes"), [("machine", 1), ("elastic", MAX_FAILED_NODES)])
@in_a_loop
async def test_workers_that_die_after_arriving_are_not_started_for_ever(bench, scale, nodes):
    queue, bench.nodes = bench.open(GPU, scale), set("abcdefg")
    waiter = await bench.ask("key", GPU)
    starts = 0
    while started := await bench.poll():
        [(name, (_, avoid))] = started.items()
        await queue.arrive(name, 0, min(bench.nodes - avoid))
        await queue.end(name, "a broken driver")
        starts += 1
    assert starts == nodes * MAX_FAILED_STARTS
    assert str(await waiter) == "No worker group could be started:\na broken driver"


@in_a_loop
async def test_a_cpu_stage_uses_a_gpus_worker_only_if_there_is_no_other_room(bench):
    queue = bench.open(GPU)
    await bench.ask("train", GPU)
    warm = await bench.start()
    await bench.take(warm, done="train")
    await bench.ask("score", CPU)
    assert list((await bench.poll()).values()) == [(CPU, frozenset())]
    assert not await bench.poll(2 * GRACE_SECONDS) and await bench.has(warm) == "idle"
    bench.lacking[CPU] = "other"
    assert (await queue.poll(1)).gpus == 1 and await bench.has(warm) == "score"


@in_a_loop
async def test_the_ranks_of_a_group_run_device_stages_side_by_side_but_not_for_ever(bench):
    bench.open(PAIR)
    for key, spec in (("one", GPU), ("train", PAIR), ("two", GPU), ("three", GPU)):
        await bench.ask(key, spec)
    group = await bench.start(trials=4)
    assert [await bench.has(group, rank) for rank in (0, 1)] == ["one", "two"]
    assert not await bench.poll(2 * GRACE_SECONDS, trials=4)
    await bench.take(group, 1, done="two")
    assert await bench.has(group, 1) == "idle"
    await bench.take(group, 0, done="one")
    assert [await bench.has(group, rank) for rank in (0, 1)] == ["train", "train"]


@in_a_loop
async def test_a_cluster_that_autoscales_starts_one_worker_for_a_device_stage(bench):
    bench.open(PAIR, "elastic")
    await bench.ask("decode", GPU)
    assert list((await bench.poll(trials=9)).values()) == [(GPU, frozenset())]


@in_a_loop
async def test_groups_that_always_have_work_make_room_for_another_shape(bench):
    queue = bench.open(GPU)
    await bench.ask("score", CPU)
    scorer = await bench.start()
    await bench.take(scorer, done="score")
    await bench.ask("0", GPU)
    small = await bench.start()
    await bench.ask("large", PAIR)
    [large] = await bench.poll()
    bench.lacking[PAIR] = "GPUs"
    for number in range(1, 9):
        await bench.ask(str(number), GPU)
        assert not await bench.poll(PATIENCE_SECONDS / 4)
        await bench.take(small, done=str(number - 1))
        if await bench.has(small) == "idle":
            break
    assert number == 4 and not await bench.poll(GRACE_SECONDS + 1)
    assert await bench.has(small) == "ended"
    await queue.end(small, None)
    assert not await bench.poll(GRACE_SECONDS + 1), "a new small group would take the room"
    assert await bench.has(scorer) == "idle", "it holds no GPU, so it is not in the way"
    await bench.arrive(large, workers=2)
    assert await bench.has(large) == "large"
    assert list((await bench.poll()).values()) == [(GPU, frozenset())]


@in_a_loop
async def test_an_old_node_takes_only_what_fits_and_is_then_replaced(bench):
    queue, bench.too_long = bench.open(replace(GPU, capacity=1), "elastic"), {("old", "long")}
    for key in ("long", "short"):
        await bench.ask(key, replace(GPU, capacity=1))
    old = await bench.start("old")
    assert await bench.has(old) == "short" and not await bench.poll() and not bench.draining
    await bench.take(old, done="short")
    await bench.poll()
    assert await bench.has(old) == "ended" and bench.draining == {"old": False}
    await queue.end(old, None)
    assert await bench.has(await bench.start("new")) == "long"


@in_a_loop
async def test_a_warned_node_saves_its_stage_and_any_node_resumes_it(bench):
    queue = bench.open(GPU, "elastic")
    await bench.ask("key", GPU)
    warned = await bench.start("a")
    bench.draining = {"a": False}
    assert not (poll := await queue.poll(1)).doomed and poll.busy_gpus == 1
    bench.draining = {"a": True}
    assert (await queue.poll(1)).doomed == {"key"}
    await queue.emit(events.StageSaved("key"))
    await queue.retry(warned, "key", "terminated", "failed", only_elsewhere=True)
    await queue.end(warned, None)
    poll, bench.too_long = await queue.poll(1), {("b", "key")}
    assert events.StageRetried("key", CUT_OFF) in poll.events
    assert not poll.doomed and not poll.busy_gpus
    await bench.arrive(*poll.start, "b")
    assert await bench.has(*poll.start) == "key"


@in_a_loop
async def test_a_request_for_a_node_is_withdrawn_once_no_stage_needs_it(bench):
    queue, withdrawn = bench.open(GPU, "elastic"), []
    for round_ in range(MAX_FAILED_STARTS + 1):  # Withdrawn groups are no failed starts.
        for key in ("one", "two"):
            await bench.ask(f"{key} {round_}", GPU)
        *first, spare = await bench.poll()
        if first:
            await bench.arrive(worker := first[0])
        await queue.requested(spare, functools.partial(withdrawn.append, spare))
        await bench.poll(after=2 * IDLE_SECONDS)
        await bench.take(worker, done=f"one {round_}")
        await bench.poll(after=IDLE_SECONDS - 1)
        assert spare not in withdrawn
        await bench.poll(after=2)
        assert withdrawn.count(spare) == 1
        await queue.end(spare, "its controller was killed")
        await bench.take(worker, done=f"two {round_}")
