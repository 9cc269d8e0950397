import asyncio

from trialtree.cluster.hub import ATTEMPTS, Hub
from trialtree.execution import Request

REQUEST = Request("key", "m:f", "group", {})


def test_waiters_share_one_computation_and_outlast_one_that_leaves():
    async def scenario():
        hub = Hub(workers=2, idle_seconds=0.01)
        waiters = [asyncio.create_task(hub.compute(REQUEST)) for _ in range(3)]
        assert await hub.take("a", 0) == await hub.take("a", 1) == REQUEST
        assert await hub.take("b", 0) is await hub.take("b", 1) is None
        waiters[0].cancel()
        await hub.finish("a", "key", 1.0, None)
        assert await asyncio.gather(*waiters[1:]) == [None, None]

    asyncio.run(scenario())


def test_a_stage_whose_workers_keep_dying_fails_in_the_end():
    async def scenario():
        hub = Hub(workers=1, idle_seconds=60)
        waiter = asyncio.create_task(hub.compute(REQUEST))
        for attempt in range(ATTEMPTS):
            assert await asyncio.create_task(hub.take(f"group {attempt}", 0)) == REQUEST
            assert await hub.lose(f"group {attempt}", "killed")
        assert f"died {ATTEMPTS} times" in await waiter
        assert not await hub.lose("a group that never started", "no")

    asyncio.run(scenario())


def test_a_group_that_died_while_idle_takes_no_stage_with_it():
    async def scenario():
        hub = Hub(workers=1, idle_seconds=5)
        idle = asyncio.create_task(hub.take("dead", 0))
        await asyncio.sleep(0)
        await hub.lose("dead", "killed")
        waiter = asyncio.create_task(hub.compute(REQUEST))
        assert await hub.take("alive", 0) == REQUEST
        assert idle.cancelled() and not waiter.done()

    asyncio.run(scenario())
