"""Waiting in ways that a cancellation or a failure elsewhere cannot leave half done."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

# Apart from asyncio's own small pool, so that a slow engine does not hold up name lookups and file reads.
_THREADS = ThreadPoolExecutor(16, thread_name_prefix="engine")


async def to_the_end(work: Awaitable[T], stop: asyncio.Event | None = None) -> T:
    """Await `work`. If the caller is cancelled, set `stop` and still wait, then pass the cancellation on."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        if stop:
            stop.set()
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        if not future.cancelled():
            future.exception()
        raise


async def blocking(call: Callable[[], T]) -> T:
    """Run `call` in a thread. A thread cannot be cancelled, so clean-up has to wait for what it makes."""
    return await to_the_end(asyncio.get_running_loop().run_in_executor(_THREADS, call))


class Jobs:
    """Background tasks whose first failure surfaces, as it is, in whatever the owner waits for."""

    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[Any]] = []

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.append(task)
        return task

    async def first_of(self, *wanted: asyncio.Task[Any], timeout: float | None = None) -> bool:
        """Whether one of these tasks ended in time."""
        clock = asyncio.get_running_loop().time
        deadline = None if timeout is None else clock() + timeout
        while True:
            for task in self._tasks:
                if task.done():
                    task.result()
            if any(task.done() for task in wanted):
                return True
            left = None if deadline is None else deadline - clock()
            if left is not None and left <= 0:
                return False
            running = [task for task in self._tasks if not task.done()]
            await asyncio.wait(running, timeout=left, return_when=asyncio.FIRST_COMPLETED)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await to_the_end(asyncio.gather(*self._tasks, return_exceptions=True))
