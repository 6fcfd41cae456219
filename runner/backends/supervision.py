"""What every back end waits for while a sandbox runs."""

import asyncio
from collections.abc import Sequence

from runner.base.background import first_of
from runner.base.disk import CLEARING_SECONDS, FULL, free_disk, is_being_cleared
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.wall.spec import Exit, ExitCause, SandboxSpec

TERM_GRACE = 2.0
SETTLE = 5.0
"""Seconds within which the signs of a sandbox's end (streams, lifeline, exit status) follow each other."""
KILLED = 137

LOW_DISK_GRACE = 5.0
FULL_DISK_GRACE = 1.0
"""Seconds below the floor, and with no byte left. In that time a run that fills the disk is found."""

_DISK_INTERVAL = 0.25


def exit_of(code: int, cause: ExitCause, killed_for_memory: bool) -> Exit:
    if killed_for_memory and (code, cause) == (KILLED, "exited"):
        cause = "out_of_memory"
    return Exit(code, cause, killed_for_memory)


async def await_limit(spec: SandboxSpec, state: StateDir, stop: Stop) -> ExitCause:
    clock = asyncio.get_running_loop().time
    deadline, had_room, was_cleared = clock() + spec.limits.timeout, clock(), clock()
    while clock() < deadline:
        try:
            async with asyncio.timeout_at(min(deadline, clock() + _DISK_INTERVAL)):
                await stop.wait()
            return "stopped"
        except TimeoutError:
            if (free := await in_thread(free_disk, state)) >= spec.min_free_disk:
                had_room = clock()
                continue
            grace = FULL_DISK_GRACE if free < FULL else LOW_DISK_GRACE
            if await in_thread(is_being_cleared, state):
                was_cleared = clock()
            if clock() - max(had_room, was_cleared) > grace or clock() - had_room > CLEARING_SECONDS:
                return "disk_full"
    return "timeout"


async def raise_when_one_fails(gates: Sequence[asyncio.Task[None]]) -> None:
    if gates:
        ended, _ = await asyncio.wait(gates, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()


async def drained(
    delivered: asyncio.Task[None], limit: asyncio.Task[ExitCause], cause: ExitCause
) -> ExitCause:
    """A slow sink gets all the output, but a stuck one must not defeat a stop or the time limit."""
    await first_of(delivered, limit)
    return limit.result() if not await first_of(delivered, timeout=SETTLE) and cause == "exited" else cause
