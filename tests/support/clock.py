"""Moves the event loop's clock, so that a time limit is reached when the test says and never before."""

import asyncio


def skip_ahead(seconds):
    loop = asyncio.get_running_loop()
    before = loop.time
    loop.time = lambda: before() + seconds


async def skipping_until_done(work, seconds):
    """For a limit that the code under test may not have begun to count yet."""
    task = asyncio.ensure_future(work)
    while not task.done():
        skip_ahead(seconds)
        await asyncio.wait([task], timeout=0.05)
    return task.result()
