"""A person at a real pseudo-terminal, with a screen that shows what they would see."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
from contextlib import suppress

import pyte
import pytest

from tests.support.covey_fixtures import COMMAND, wait_for

READY = "bypass permissions on"


class Person:
    def __init__(self, args, cwd):
        self._ours, self._theirs = pty.openpty()
        os.set_blocking(self._ours, False)
        self._screen = pyte.Screen(120, 200)
        self._stream = pyte.ByteStream(self._screen)
        self.received = bytearray()
        self.resize(200, 120)
        self._modes = termios.tcgetattr(self._theirs)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        # As its controlling terminal, so that the kernel sends the signals.
        self.process = subprocess.Popen(["setsid", "--ctty", COMMAND, *map(str, args)], cwd=cwd, **streams)

    @property
    def screen(self):
        with suppress(BlockingIOError):
            while chunk := os.read(self._ours, 1 << 16):
                self.received += chunk
                self._stream.feed(chunk)
        return "\n".join(filter(None, map(str.rstrip, self._screen.display)))

    @property
    def has_its_modes(self):
        return termios.tcgetattr(self._theirs) == self._modes

    def sees(self, text):
        def is_shown():
            has_ended = self.process.poll() is not None
            is_there = text in self.screen or text in "".join(self._screen.display)  # It may have wrapped.
            assert is_there or not has_ended
            return is_there

        try:
            wait_for(is_shown, 60)
        except AssertionError:
            pytest.fail(f"The screen never showed {text!r}:\n{self.screen}")
        return self

    def presses(self, keys):
        os.write(self._ours, keys.encode())
        return self

    def types(self, text):
        """Claude Code takes an Enter that arrives together with the text for part of a paste."""
        return self.presses(text).sees(text.removeprefix("!")).presses("\r")

    def leaves(self):
        self.types("/exit")
        return self.waits()

    def waits(self):
        wait_for(lambda: self.screen is not None and self.process.poll() is not None)
        return self.process.returncode

    def resize(self, rows, columns):
        self._screen.resize(rows, columns)
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def hangs_up(self):
        os.close(self._ours)
        self._ours = os.open(os.devnull, os.O_RDONLY)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)


@pytest.fixture
def person(covey):
    """Starts a `covey` command at a terminal of its own."""
    people = []

    def start(*args):
        people.append(Person(args, covey.home))
        return people[-1]

    yield start
    for one in people:
        one.close()
