"""How work is stopped. It is asked and not cancelled, so that it always gets to write its ending."""

import asyncio
from contextvars import ContextVar
from weakref import WeakSet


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
