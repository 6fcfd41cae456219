"""Stopping by signal and not by cancellation, so that a run always gets to write its ending."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from runner.processes import unwanted
from runner.sandbox.waiting import to_the_end

T = TypeVar("T")

# A thread for each call, made on demand: in a small pool, one run's slow fetches would hold up every other.
_THREADS = ThreadPoolExecutor(4096, thread_name_prefix="work")


async def in_thread(function: Callable[..., T], *args: Any, stop: asyncio.Event | None = None) -> T:
    """A thread cannot be cancelled, so whoever holds a lock for it must outlast it.

    On `stop` or a cancellation, a wait for a remote repository is given up.
    """
    stop = stop or asyncio.Event()
    context = copy_context()
    context.run(unwanted.set, stop.is_set)
    work = asyncio.get_running_loop().run_in_executor(_THREADS, lambda: context.run(function, *args))
    return await to_the_end(work, stop)


@asynccontextmanager
async def entered(manager: AbstractContextManager[T], stop: asyncio.Event | None = None) -> AsyncIterator[T]:
    """`with manager`, for one that blocks on the way in and on the way out."""
    stack = ExitStack()
    try:
        yield await in_thread(stack.enter_context, manager, stop=stop)
    finally:
        await in_thread(stack.__exit__, *sys.exc_info())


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
