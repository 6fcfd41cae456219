"""What preparing leaves behind. A run gets a copy or a read-only mount of it, and so cannot change it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.base.errors import RefusedError, UsageError
from runner.base.locks import flocked, flocked_unless_stopped, is_locked
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record
from runner.base.syncing import sync, sync_tree

_RECORD = "snapshot.json"


def key_of(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Snapshot:
    """A directory that counts only once it has its record."""

    path: Path

    @classmethod
    def of(cls, state: StateDir, kind: str, *inputs: object) -> "Snapshot":
        """`inputs` is all that goes into it."""
        return cls(state.snapshots / f"{kind}-{key_of(*inputs)}")

    @property
    def downloads(self) -> Path:
        """What the hosts of [setup] answered while it was made."""
        return self.path / "downloads"

    @property
    def last_used(self) -> float:
        with suppress(FileNotFoundError):
            return self.path.stat().st_mtime
        return 0

    def locked(self) -> AbstractContextManager[int]:
        """For whoever makes it."""
        return flocked_unless_stopped(self._lock_file)

    def is_locked(self) -> bool:
        return is_locked(self._lock_file)

    def in_use(self) -> AbstractContextManager[int]:
        """Keeps it from being removed. Any number of tasks can hold this."""
        return flocked(self._users_file, shared=True)

    def is_busy(self) -> bool:
        return any(lock.exists() and is_locked(lock) for lock in (self._lock_file, self._users_file))

    def record(self) -> dict[str, Any] | None:
        """None where it has to be made."""
        try:
            return read_record(self.path / _RECORD)
        except UsageError:
            return None

    def use(self) -> dict[str, Any] | None:
        """As `record`. What was used last is removed last."""
        if (record := self.record()) is not None:
            with suppress(FileNotFoundError):
                os.utime(self.path)
        return record

    def begin(self) -> None:
        """Start from an empty directory. The caller holds the lock."""
        self.discard()
        self.path.mkdir(parents=True)

    def finish(self, record: dict[str, Any]) -> None:
        """The record comes last, so that no power cut leaves one beside half-written files."""
        sync_tree(self.path)
        write_record(self.path / _RECORD, record)

    def discard(self) -> None:
        (self.path / _RECORD).unlink(missing_ok=True)
        sync(self.path)
        remove_tree(self.path)

    def remove(self) -> None:
        try:
            with flocked(self._lock_file, wait=False), flocked(self._users_file, wait=False):
                self.discard()
                self._lock_file.unlink()
                self._users_file.unlink()
        except BlockingIOError:
            raise RefusedError("A task is using it.") from None

    @property
    def _lock_file(self) -> Path:
        return self.path.parent / "locks" / self.path.name

    @property
    def _users_file(self) -> Path:
        return self._lock_file.with_suffix(".users")


def all_snapshots(state: StateDir, kind: str = "*") -> list[Snapshot]:
    """The one that was used last comes first."""
    return sorted(map(Snapshot, state.snapshots.glob(f"{kind}-*")), key=lambda one: -one.last_used)


def sizes_below(root: Path) -> Iterator[int]:
    """The bytes on disk of each entry. No link is followed, and a file with several names counts once."""
    seen = set()
    with suppress(FileNotFoundError):
        for _, folders, files, descriptor in os.fwalk(root):
            for name in (*folders, *files):
                status = os.lstat(name, dir_fd=descriptor)
                yield 0 if status.st_ino in seen else status.st_blocks * 512
                if status.st_nlink > 1:
                    seen.add(status.st_ino)
