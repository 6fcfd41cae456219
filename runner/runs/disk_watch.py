"""Stops the one run that fills the disk, or passes its own limit, before the others feel it."""

import asyncio
import shlex
import time
from collections import deque
from contextlib import ExitStack, suppress
from typing import Literal

from runner.base.disk import FULL, await_clearing, clearing, free_disk, is_low
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.base.units import format_size
from runner.base.written import LargeFile, Written, large_files, written_since
from runner.checkout.core.layout import Checkout
from runner.runs.clearing import clear, made_by_the_run
from runner.runs.context import TaskContext
from runner.wall.spec import SandboxSpec

_LOOK_SECONDS = 0.1
_MEASURE_SECONDS = 15.0
"""Free space alone can mislead, as when something else is removed meanwhile."""
_FALL_SECONDS = 2.0
"""How long before the disk became tight a write still counts as a part of that fall."""
_LEAST = 4 << 20
_MOST_IN_AN_ERROR = 20


class DiskWatch:
    """Looking at the free space costs nothing. The run's files are measured only when that gives cause."""

    def __init__(self, task: TaskContext, sandbox: SandboxSpec, checkout: Checkout | None) -> None:
        self._task, self._limit, self._checkout = task, sandbox.limits.disk, checkout
        self._state, self._floor = task.settings.state, max(sandbox.min_free_disk, FULL)
        self._roots = {mount.source: mount.target for mount in sandbox.mounts if mount.writable}
        self._own = [root for root in self._roots if root.is_relative_to(self._state.work)]
        self._large_before: list[LargeFile] | None = None
        self._clearing = ExitStack()
        self._began = time.time()
        self._most_free = self._free = free_disk(self._state)
        self._written, self._taken_since = Written(), 0
        self._measured, self._cost = time.monotonic(), 0.0
        self._roomy = deque([(self._began, self._free)])
        """The time and the free space at the last looks that found room."""
        self._acquitted_at: int | None = None
        self.fault: Literal["limit", "filled"] | None = None

    async def watch(self, stop: Stop, *, is_setup: bool = False) -> None:
        # A listing moves the access times that tell what a setup has read.
        self._large_before = None if is_setup else await in_thread(large_files, self._own)
        while not self.fault:
            await asyncio.sleep(_LOOK_SECONDS)
            await in_thread(self._look, False)
        stop.set()

    def verdict(self, *, names_place: bool) -> str | None:
        """Once the run has ended: its error, if it has taken too much. It blocks.

        An error that goes to a model must not name the host's files, so a notice does.
        """
        with self._clearing:
            self._look(True)  # A program can write it all and end between two looks.
            error = self._after_filling() if self.fault == "filled" else self.fault and self._after_limit()
        if not error:
            await_clearing(self._state, self._floor)  # So that this run's ending finds room.
        if not (error and self._written.place):
            return error
        where = (
            f"Most of what it wrote is in {shlex.quote(one_line(self._written.place, 1200))}. "
            "Delete what you do not need there: `covey gc` keeps the work of a task that can go on."
        )
        if names_place:
            return f"{error} {where}"
        self._task.record.write_ending(lambda: self._task.notify(f"{error} {where}"))
        return error

    @property
    def left(self) -> int:
        """The bytes that the run has left behind, as last measured."""
        return self._written.size

    @property
    def _margin(self) -> int:
        """How far above the floor a run is stopped, so that it has ended before the floor holds the queue."""
        return max(0, min(self._floor, (self._most_free - self._floor) // 4))

    def _look(self, is_last: bool) -> None:
        free = free_disk(self._state)
        self._taken_since += max(0, self._free - free)
        self._free, self._most_free = free, max(self._most_free, free)
        taken, least = self._most_free - free, max(_LEAST, self._floor // 8)
        is_tight = free < self._floor + (0 if is_last else self._margin)
        could_be, rested = self._written.size + self._taken_since, time.monotonic() - self._measured
        is_suspect = is_tight and could_be >= max(least, taken // 3)
        if free >= self._floor + self._margin:
            self._note_room(free)
        if self._acquitted_at is not None and not is_last:  # Each measure makes the others wait.
            is_suspect &= self._acquitted_at - free > max(_LEAST, (self._roomy[0][1] - free) // 4)
        if self._limit is not None:
            is_suspect |= is_last or could_be > self._limit or rested > max(_MEASURE_SECONDS, 20 * self._cost)
        if not (is_suspect and (is_last or rested >= 2 * self._cost)):
            return
        if is_tight:
            self._clearing.enter_context(clearing(self._state))
        self._measure()
        size = self._written.size
        if is_tight and size >= max(least, taken // 3) and self._wrote_during_the_fall(free):
            self.fault = "filled"
        # What a run hides from the measure may be all that the disk has lost.
        elif self._limit is not None and max(size, 0 if self._written.is_whole else taken) > self._limit:
            self.fault = self.fault or "limit"
        if not self.fault:
            self._clearing.close()

    def _note_room(self, free: int) -> None:
        self._roomy.append((now := time.time(), free))
        while self._roomy[1][0] < now - _FALL_SECONDS:
            self._roomy.popleft()
        self._acquitted_at = None

    def _wrote_during_the_fall(self, free: int) -> bool:
        """What it wrote while there was room does not make it the cause."""
        moment, free_then = self._roomy[0]
        if self.fault == "filled" or 3 * written_since(moment, list(self._roots)).size > free_then - free:
            return True
        self._acquitted_at = free
        return False

    def _measure(self) -> None:
        began = time.monotonic()
        self._written, self._taken_since = written_since(self._began, list(self._roots)), 0
        self._measured = time.monotonic()
        self._cost = self._measured - began

    def _after_limit(self) -> str:
        return (
            f"The run went past its disk limit of {format_size(self._limit or 0)}. "
            "Raise `limits.disk` in the policy, or have it write less."
        )

    def _after_filling(self) -> str:
        self._measure()
        error = (
            f"The run was stopped because it was filling the disk: it wrote {self._written.size >> 20} MiB."
        )
        # With some room to spare, or the next task would meet the floor at once.
        if (needed := self._floor + self._margin // 2 - free_disk(self._state)) > 0:
            error += self._take_back(needed)
        if self._written.size < _LEAST:
            self._written = Written()
        elif is_low(self._state, self._floor):
            with suppress(OSError):  # Another run's mark may be there.
                self._state.filled_by.symlink_to(self._task.record.id)
        return error

    def _take_back(self, needed: int) -> str:
        record = self._task.record
        record.give_up_reserve()  # Git needs a little room to say what is ignored.
        before = self._large_before
        if before is None:
            before = large_files(self._own, unchanged_since=self._began)
        files = made_by_the_run(large_files(self._own), before)
        phrases = clear(files, needed, self._checkout, self._roots)
        record.keep_reserve()
        if not phrases:
            return ""
        self._measure()
        with suppress(OSError):
            self._task.notify(f"To make room, the host {'; '.join(phrases)}.")
        if phrases[_MOST_IN_AN_ERROR:]:
            phrases[_MOST_IN_AN_ERROR:] = ["and did so with more files, which a notice names"]
        return f" To make room, the host {'; '.join(phrases)}. The run's other work is kept."
