import asyncio
import threading

import pytest

from runner.base.background import alongside
from runner.base.stop import Stop
from runner.base.threads import in_thread


async def test_calls_that_wait_in_threads_hold_up_no_other():
    everyone = threading.Barrier(100, timeout=60)

    arrivals = await asyncio.gather(*(in_thread(everyone.wait) for _ in range(100)))

    assert sorted(arrivals) == list(range(100))


async def test_a_watcher_that_fails_ends_its_owner_with_its_own_error():
    async def watch():
        raise LookupError("lost")

    with pytest.raises(LookupError, match="lost"):
        async with alongside(watch()):
            await asyncio.Event().wait()


async def test_watchers_have_ended_when_the_block_is_left_however_it_is_left():
    ended = []

    async def watch():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    async with alongside(watch()):
        await asyncio.sleep(0)
    with pytest.raises(KeyError):
        async with alongside(watch()):
            await asyncio.sleep(0)
            raise KeyError
    assert ended == [True, True]


def test_a_stop_reaches_all_below_it_and_nothing_above_or_beside():
    top = Stop()
    left, grandchild = Stop(top), Stop(Stop(top))
    left.set()
    assert not (top.is_set() or grandchild.is_set())
    top.set()
    assert grandchild.is_set() and Stop(top).is_set()
