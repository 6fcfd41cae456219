"""How work is stopped. It is asked and not cancelled, so that it always gets to write its ending."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import TypeVar
from weakref import WeakSet

T = TypeVar("T")

_STEP_SECONDS = 0.1
_GRACE_SECONDS = 2.0


class Stop(asyncio.Event):
    """Setting one sets all that were made below it. Any thread may ask `is_set`."""

    def __init__(self, parent: "Stop | None" = None) -> None:
        super().__init__()
        self._children: WeakSet[Stop] = WeakSet()
        self._parent = parent  # Keeps the chain to the top alive.
        if parent:
            parent._children.add(self)
            if parent.is_set():
                self.set()

    def set(self) -> None:
        super().set()
        for child in self._children:
            child.set()


class GivenUp(Exception):
    """A wait was ended by a stop. Not a CoveyError, so that no code takes it for a failure and goes on."""


thread_stop: ContextVar[Stop | None] = ContextVar("thread_stop", default=None)
"""The stop of the work that `in_thread` runs in this thread."""


def give_up_if_stopped() -> None:
    if (stop := thread_stop.get()) and stop.is_set():
        raise GivenUp


def sleep_unless_stopped(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        give_up_if_stopped()
        time.sleep(min(left, _STEP_SECONDS))


def unless_stopped(call: Callable[[], T], check: Callable[[], None] = lambda: None) -> T:
    """Wait for a call that cannot be interrupted, such as one to a silent server. `check` may raise too.

    A call that is quick is finished in spite of a stop. Any other is left to a thread that nobody waits for.
    """
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="call", daemon=True).start()
    patience = _GRACE_SECONDS
    while not wait([result], patience).done:
        give_up_if_stopped()
        check()
        patience = _STEP_SECONDS
    return result.result()
