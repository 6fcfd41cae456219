"""The way off the event loop, for work that blocks."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from contextvars import copy_context
from importlib import import_module
from typing import TypeVar, TypeVarTuple

from runner.base.background import to_the_end
from runner.base.stop import Stop, thread_stop

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# A thread for each call, made on demand: in a small pool, one run's slow fetches would hold up every other.
_THREADS = ThreadPoolExecutor(4096, thread_name_prefix="work")


async def in_thread(function: Callable[[*Ts], T], *args: *Ts, stop: Stop | None = None) -> T:
    """A thread cannot be cancelled, so a cancelled caller waits for it before it lets go of its locks.

    On `stop` or a cancellation, a wait for a remote repository is given up.
    """
    stop = Stop(stop)
    context = copy_context()
    context.run(thread_stop.set, stop)
    work = asyncio.get_running_loop().run_in_executor(_THREADS, lambda: context.run(function, *args))
    return await to_the_end(work, stop)


async def load(module: str) -> None:
    """Import it, which is too slow for the event loop, and can be done while other work waits."""
    await in_thread(import_module, module)


@asynccontextmanager
async def entered(manager: AbstractContextManager[T], stop: Stop | None = None) -> AsyncIterator[T]:
    """`with manager`, for one that blocks on the way in and on the way out."""
    stack = ExitStack()
    try:
        yield await in_thread(stack.enter_context, manager, stop=stop)
    finally:
        await in_thread(stack.__exit__, *sys.exc_info())
