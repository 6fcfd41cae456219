"""This process's standard streams, joined to a command in a sandbox."""

import asyncio
import os
import select
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

from runner.sandbox.spec import Sink

_CHUNK_BYTES = 1 << 18


async def stdin_chunks() -> AsyncIterator[bytes]:
    """Read by a daemon thread: a file cannot be polled, and a waiting read must not hold up the exit."""
    loop = asyncio.get_running_loop()
    chunks: asyncio.Queue[bytes] = asyncio.Queue()
    wanted = threading.Semaphore(1)

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            while wanted.acquire():
                loop.call_soon_threadsafe(chunks.put_nowait, _read_stdin())

    threading.Thread(target=read, daemon=True).start()
    while chunk := await chunks.get():
        yield chunk
        wanted.release()


def _read_stdin() -> bytes:
    try:
        select.select([0], [], [])
        return os.read(0, _CHUNK_BYTES)
    except OSError:
        return b""


def sink_to(fd: int, on_closed: asyncio.Event) -> Sink:
    """Writes in a thread, so that a slow reader holds back the command and not the gates."""

    def write(chunk: bytes) -> None:
        view = memoryview(chunk)
        while view and not on_closed.is_set():
            if select.select([], [fd], [], 0.2)[1]:
                with suppress(BlockingIOError):
                    view = view[os.write(fd, view) :]

    async def sink(chunk: bytes) -> None:
        try:
            await asyncio.to_thread(write, chunk)
        except BrokenPipeError:
            on_closed.set()

    return sink
