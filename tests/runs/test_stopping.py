import asyncio
import threading

from runner.runs.stopping import in_thread


async def test_calls_that_wait_in_threads_hold_up_no_other():
    everyone = threading.Barrier(100, timeout=60)

    arrivals = await asyncio.gather(*(in_thread(everyone.wait) for _ in range(100)))

    assert sorted(arrivals) == list(range(100))
