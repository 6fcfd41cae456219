"""The host signs each line of a task's log, with the task's id and all that stands before the line."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.store import jsonl
from runner.store.receipts.chain import Chain
from runner.store.receipts.envelope import holds

_SIGNED = re.compile(rb'(.*),"sig":"([0-9a-f]{128})"\}\n', re.DOTALL)


class LineSigner:
    """Without a key, lines are written unsigned, since a task must always be able to stop."""

    def __init__(self, state: StateDir, task: str) -> None:
        self._chain, self._task = Chain(state), task
        self._key: Ed25519PrivateKey | None = None
        self._key_version: tuple[int, int] | None = None
        self._before, self._length = hashlib.sha256(), 0

    def append(self, path: Path, line: bytes) -> None:
        if self._key is None and not self._chain.keys.path.exists():
            with suppress(DamagedError, OSError):
                self._chain.key()
        jsonl.append(path, line, self._signed)

    def _signed(self, fd: int, line: bytes) -> bytes:
        with suppress(OSError):
            stat = self._chain.keys.path.stat()
            if (version := (stat.st_ino, stat.st_mtime_ns)) != self._key_version:
                self._key, self._key_version = self._chain.keys.read() or self._key, version
        if self._key is None:
            return line
        while block := os.pread(fd, 1 << 16, self._length):
            self._before.update(block)
            self._length += len(block)
        start = line.removesuffix(b"}\n")
        signature = self._key.sign(_message(self._task, self._before.hexdigest(), start))
        return b'%b,"sig":"%b"}\n' % (start, signature.hex().encode())


class Line(NamedTuple):
    text: bytes
    start: int
    before: str
    """The SHA-256 of the log up to this line."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def is_signed(self, task: str, keys: Iterable[Ed25519PublicKey]) -> bool:
        if not (parts := _SIGNED.fullmatch(self.text)):
            return False
        signature, message = bytes.fromhex(parts[2].decode()), _message(task, self.before, parts[1])
        return any(holds(key, signature, message) for key in keys)


def lines_of(log: bytes, start: int) -> Iterator[Line]:
    """From the line in which `start` lies. The last one may be unfinished."""
    start = log.rfind(b"\n", 0, start) + 1
    before = hashlib.sha256(memoryview(log)[:start])
    while text := log[start : log.find(b"\n", start) + 1 or None]:
        yield Line(text, start, before.hexdigest())
        before.update(text)
        start += len(text)


def _message(task: str, before: str, start: bytes) -> bytes:
    return b"covey-runner event of %b after %b %b" % (task.encode(), before.encode(), start)
