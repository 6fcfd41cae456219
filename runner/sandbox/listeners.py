"""The host's ends of a sandbox's sockets: its gates and its lifeline."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from runner.sandbox.spec import Gate
from runner.sandbox.waiting import to_the_end

LEAVE_GRACE = 10.0
"""Seconds that a gate gets to finish its books before it is cancelled."""


async def lifeline_closed(listener: socket.socket) -> None:
    """Hold the sandbox's lifeline until its end closes, which it does when the container exits."""
    loop = asyncio.get_running_loop()
    connection, _ = await loop.sock_accept(listener)
    with connection:
        await loop.sock_recv(connection, 1)


async def _serve_on_demand(gate: Gate, listener: socket.socket, over: asyncio.Future[None]) -> None:
    loop = asyncio.get_running_loop()
    called: asyncio.Future[None] = loop.create_future()
    loop.add_reader(listener, lambda: None if called.done() else called.set_result(None))
    try:
        await asyncio.wait([called, over], return_when=asyncio.FIRST_COMPLETED)
    finally:
        loop.remove_reader(listener)
    if called.done():
        async with gate.serve(listener):
            await asyncio.shield(over)


async def _leave(tasks: Sequence[asyncio.Task[None]]) -> list[BaseException | None]:
    if tasks:
        _, late = await asyncio.wait(tasks, timeout=LEAVE_GRACE)
        for task in late:
            task.cancel()
    return await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def serving(gates: Sequence[tuple[Gate, socket.socket]]) -> AsyncIterator[Sequence[asyncio.Task[None]]]:
    """Serve each gate from its first connection. A task that ends within the block has failed."""
    over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    tasks = [asyncio.create_task(_serve_on_demand(gate, listener, over)) for gate, listener in gates]
    try:
        yield tasks
    finally:
        over.set_result(None)
        outcomes = await to_the_end(asyncio.create_task(_leave(tasks)))
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
