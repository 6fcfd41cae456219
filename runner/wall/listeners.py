"""The host's ends of a sandbox's sockets: its gates and its lifeline."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from runner.base.background import to_the_end
from runner.wall.spec import Connections, Serve

LEAVE_GRACE = 10.0
"""Seconds that a gate gets to finish its books before it is cancelled."""


async def lifeline_closed(listener: socket.socket) -> None:
    """Hold the sandbox's lifeline until its end closes, which it does when the container exits."""
    loop = asyncio.get_running_loop()
    connection, _ = await loop.sock_accept(listener)
    with connection:
        await loop.sock_recv(connection, 1)


async def _next_connection(listener: socket.socket, over: asyncio.Future[None]) -> socket.socket | None:
    loop = asyncio.get_running_loop()
    while not over.done():
        called: asyncio.Future[None] = loop.create_future()
        loop.add_reader(listener, _resolve, called)
        try:
            await asyncio.wait([called, over], return_when=asyncio.FIRST_COMPLETED)
        finally:
            loop.remove_reader(listener)
        try:
            return listener.accept()[0] if called.done() else None
        except OSError:
            await asyncio.sleep(0.1)  # Out of descriptors, most likely: let some close.
    return None


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def _serve_on_demand(serve: Serve, listener: socket.socket, over: asyncio.Future[None]) -> None:
    async def connections(connection: socket.socket | None) -> Connections:
        while connection:
            yield connection
            connection = await _next_connection(listener, over)

    listener.setblocking(False)
    if first := await _next_connection(listener, over):
        await serve(connections(first))


async def _leave(tasks: Sequence[asyncio.Task[None]]) -> list[BaseException | None]:
    if tasks:
        _, late = await asyncio.wait(tasks, timeout=LEAVE_GRACE)
        for task in late:
            task.cancel()
    return await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def serving(*gates: tuple[Serve, socket.socket]) -> AsyncIterator[Sequence[asyncio.Task[None]]]:
    """Serve each gate from its first connection. A task that ends within the block has failed."""
    over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    tasks = [asyncio.create_task(_serve_on_demand(serve, listener, over)) for serve, listener in gates]
    try:
        yield tasks
    finally:
        over.set_result(None)
        outcomes = await to_the_end(asyncio.create_task(_leave(tasks)))
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
