"""Stopping by signal and not by cancellation, so that a run always gets to write its ending."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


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


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """A thread cannot be cancelled, so whoever holds a lock for it must outlast it."""
    return await to_the_end(asyncio.to_thread(function, *args))


@asynccontextmanager
async def entered(manager: AbstractContextManager[T]) -> AsyncIterator[T]:
    """`with manager`, for one that blocks on the way in."""
    with ExitStack() as stack:
        yield await in_thread(stack.enter_context, manager)


@asynccontextmanager
async def alongside(*watchers: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run the watchers for as long as the block lasts."""
    tasks = [asyncio.create_task(watcher) for watcher in watchers]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
