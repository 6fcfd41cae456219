"""This process's terminal, lent to a sandbox."""

import asyncio
import os
import signal
import termios
import tty
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from runner.base.errors import CoveyError
from runner.base.stop import Stop
from runner.cli.pipes import sink_to, stdin_chunks
from runner.cli.screen import Screen
from runner.store.people import at_the_terminal

_SUSPEND = b"\x1a"
_CLEAR_BELOW = b"\x1b[J\r\n"


class OwnTerminal:
    """Make it on the event loop. When the terminal goes away, the task is stopped and ends as usual."""

    def __init__(self, stop: Stop, *, has_a_shell: bool) -> None:
        self.user = at_the_terminal().user
        self._stop = stop
        self._has_a_shell = has_a_shell
        self._screen = Screen()
        self._write = sink_to(1, stop.set)
        self._typed: asyncio.Queue[bytes] = asyncio.Queue()
        self._modes: list[Any] | None = None
        if os.isatty(0):
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._hang_up)

    def size(self) -> os.terminal_size:
        with suppress(OSError):
            if (size := os.get_terminal_size(0)).columns:
                return size
        return os.terminal_size((80, 24))

    async def keys(self) -> AsyncIterator[bytes]:
        """Raw only from here on, so that Ctrl-C still stops the preparing."""
        if not os.isatty(0):
            async for chunk in stdin_chunks():
                yield chunk
            return
        self._modes = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)
        asyncio.get_running_loop().add_reader(0, self._read)
        while True:
            yield await self._typed.get()

    async def show(self, chunk: bytes) -> None:
        try:
            await self._write(self._screen.filtered(chunk))
        except CoveyError:
            if self._modes is None:
                raise
            self._hang_up()

    def release(self) -> None:
        """Unread input is dropped: it may be the terminal's answer to the sandbox, and no command."""
        if (modes := self._modes) is None:
            return
        self._modes = None
        asyncio.get_running_loop().remove_reader(0)
        with suppress(OSError, termios.error):
            if os.isatty(1):
                # A Claude Code that is stopped leaves the cursor in the middle of what it has drawn.
                os.write(1, self._screen.reset() + (b"" if self._has_a_shell else _CLEAR_BELOW))
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)

    def _read(self) -> None:
        chunk = b""
        with suppress(OSError):
            chunk = os.read(0, 1 << 16)
        if not chunk:
            self._hang_up()
        # Claude Code would suspend itself, with no shell to bring it back.
        elif kept := chunk if self._has_a_shell else chunk.replace(_SUSPEND, b""):
            self._typed.put_nowait(kept)

    def _hang_up(self) -> None:
        """A write to a terminal that is gone fails, which must not keep the ending off the record."""
        self.release()
        self._stop.set()
        with open(os.devnull, "wb") as nowhere:
            for stream in (1, 2):
                os.dup2(nowhere.fileno(), stream)
