"""The host's ends of a sandbox's sockets: its gates and its lifeline."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from runner.base.background import to_the_end
from runner.wall.confinement import Facts, parse_facts
from runner.wall.spec import Connections, Serve

LEAVE_GRACE = 10.0
"""Seconds that a gate gets to finish its books before it is cancelled."""
_MAX_REPORT = 1 << 18


async def read_report(connection: socket.socket) -> Facts | None:
    """What a sandbox says of itself before its command starts, up to an empty line. None if it ends first."""
    said = bytearray()
    while b"\n\n" not in said and len(said) < _MAX_REPORT:
        try:
            said += (data := await asyncio.get_running_loop().sock_recv(connection, _MAX_REPORT))
        except ConnectionError:
            return None
        if not data:
            return None
    return parse_facts(said.decode(errors="replace"))


async def hold_lifeline(listener: socket.socket, admit: Callable[[Facts], None]) -> None:
    """Let the sandbox start unless `admit` raises. Returns when its end closes, as it does at its exit."""
    loop = asyncio.get_running_loop()
    connection, _ = await loop.sock_accept(listener)
    with connection, suppress(ConnectionError):
        if (facts := await read_report(connection)) is not None:
            admit(facts)
            await loop.sock_sendall(connection, b"go\n")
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
