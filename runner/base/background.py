"""Work beside other work, which neither a cancellation nor a failure can leave half done or unseen."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from runner.base.stop import Stop

T = TypeVar("T")


async def to_the_end(work: Awaitable[T], stop: Stop | None = None) -> T:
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


class Background:
    def __init__(self, group: asyncio.TaskGroup) -> None:
        self._group = group
        self._tasks: list[asyncio.Task[Any]] = []

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.append(task := self._group.create_task(work))
        task.add_done_callback(self._tasks.remove)
        return task

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()


@asynccontextmanager
async def alongside(*watchers: Coroutine[Any, Any, None]) -> AsyncIterator[Background]:
    """Run tasks for as long as the block lasts. One that fails cancels the block, and its error is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            background = Background(group)
            for watcher in watchers:
                background.start(watcher)
            yield background
            background.cancel()
        return
    except BaseExceptionGroup as failures:
        first = failures.exceptions[0]
    raise first


async def first_of(*tasks: asyncio.Task[Any], timeout: float | None = None) -> bool:
    """Whether one of the tasks ended in time."""
    ended, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    return bool(ended)
