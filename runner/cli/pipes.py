"""This process's standard streams, joined to a command in a sandbox."""

import asyncio
import os
import queue
import select
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from runner.base.errors import CoveyError
from runner.wall.spec import Sink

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


def sink_to(fd: int, on_closed: Callable[[], None]) -> Sink:
    """Written by a daemon thread: a slow reader holds back the command, but not the gates or the exit."""
    loop = asyncio.get_running_loop()
    chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    results: asyncio.Queue[OSError | None] = asyncio.Queue()

    def write() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            while True:
                loop.call_soon_threadsafe(results.put_nowait, _write_all(fd, chunks.get()))

    async def sink(chunk: bytes) -> None:
        chunks.put(chunk)
        if isinstance(error := await results.get(), BrokenPipeError):
            on_closed()
        elif error:
            raise CoveyError(f"The command's output cannot be written: {error.strerror}. Send it elsewhere.")

    threading.Thread(target=write, daemon=True).start()
    return sink


def _write_all(fd: int, chunk: bytes) -> OSError | None:
    view = memoryview(chunk)
    while view:
        try:
            view = view[os.write(fd, view) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except OSError as error:
            return error
    return None
