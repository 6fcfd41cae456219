"""The index's SQLite file. A damaged one is replaced, and a copy in memory stands in for one that refuses."""

import math
import os
import sqlite3
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_BUSY_SECONDS = 2
_RETRY_SECONDS = 60
"""How long the copy in memory stands in before the file is tried again."""
_MOST_DISCARDS = 2
"""Within that time. More would mean that another release, or the disk, spoils each new file."""
_REFUSALS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
}
_FAULTS = (sqlite3.DatabaseError, OSError, zlib.error, UnicodeDecodeError)
_META = "CREATE TABLE meta (version TEXT, birth INTEGER, tick INTEGER)"


class ReplacedError(Exception):
    """The index is no longer the one that was compared with the logs."""


class _InMemory(sqlite3.Connection):
    """The copy that stands in."""


class IndexFile:
    """For many threads and processes. It keeps a rollback journal, since WAL fails on network disks."""

    def __init__(self, path: Path, schema: tuple[str, ...], version: str) -> None:
        self.generation = 1
        """It rises whenever the content may have been exchanged or lost."""
        self.tick = 0
        """It rises with each write of any process. This is the one of the latest transaction."""
        self._path, self._schema, self._version = path, schema, version
        self._lock = threading.Lock()
        self._file: sqlite3.Connection | None = None
        self._spare: sqlite3.Connection | None = None
        self._inode = 0
        self._seen: tuple[int, int] | None = None
        self._retry_at = 0.0
        self._discards: deque[float] = deque([-math.inf] * _MOST_DISCARDS, _MOST_DISCARDS)

    @contextmanager
    def transaction(self, generation: int, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Raises ReplacedError where that generation is over, or ends by a fault within the block."""
        with self._lock:
            db = None
            try:
                db = self._connection()
                with db:
                    db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    birth, found = self._verified(db)
                    self._compare(birth, found)
                    if generation != self.generation:
                        raise ReplacedError
                    tick = self._advance(db) if writes else None
                    yield db
                    if tick:
                        self._commit(db, tick)
                        self._seen = (birth, tick)
            except _FAULTS as error:
                if db and db is self._spare:
                    raise
                self._recover(error)
                raise ReplacedError from error

    def _connection(self) -> sqlite3.Connection:
        if self._spare and time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if self._is_writable():
                self._spare.close()
                self._spare = None
                self._begin_generation()
        if self._spare:
            return self._spare
        if self._file and self._inode != _inode_of(self._path):
            self._close()
            self._begin_generation()
        self._file = self._file or self._open(_BUSY_SECONDS)
        return self._file

    def _open(self, timeout: float) -> sqlite3.Connection:
        self._path.parent.mkdir(0o700, exist_ok=True)
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        self._inode = _inode_of(self._path)
        db = _connect(self._path, timeout)
        try:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA journal_mode = TRUNCATE")
            # With no sync at all, a power cut could leave a file that looks sound and is not.
            db.execute("PRAGMA synchronous = NORMAL")
            self._create_if_empty(db)
        except BaseException:
            db.close()
            raise
        return db

    def _create_if_empty(self, db: sqlite3.Connection) -> None:
        def is_empty() -> bool:
            return not db.execute("SELECT 1 FROM sqlite_master").fetchall()

        if is_empty():
            with db:
                db.execute("BEGIN IMMEDIATE")
                if is_empty():
                    for statement in (_META, *self._schema):
                        db.execute(statement)
                    db.execute("INSERT INTO meta VALUES (?, random(), 0)", (self._version,))
                    self._commit(db, self._advance(db))

    def _verified(self, db: sqlite3.Connection) -> tuple[int, int]:
        """Its birth and its tick. SQLite has no checksums, so only the file's time shows a foreign write."""
        version, birth, tick = db.execute("SELECT * FROM meta").fetchone() or (None, 0, 0)
        if version != self._version or not isinstance(tick, int):
            raise sqlite3.DatabaseError("The index is of another version.")
        if not isinstance(db, _InMemory) and self._path.stat().st_mtime != _seal_for(tick):
            raise sqlite3.DatabaseError("Something else has written to the index.")
        return birth, tick

    def _compare(self, birth: int, tick: int) -> None:
        """Notice another file's content under the same inode, or an earlier copy of this one."""
        if self._seen and (birth != self._seen[0] or tick < self._seen[1]):
            self._begin_generation()
        self._seen, self.tick = (birth, tick), max(self.tick, tick)

    def _advance(self, db: sqlite3.Connection) -> int:
        self.tick = max(self.tick + 1, time.time_ns())  # So that it also rises from one file to the next.
        db.execute("UPDATE meta SET tick = ?", (self.tick,))
        return self.tick

    def _commit(self, db: sqlite3.Connection, tick: int) -> None:
        """The file stays locked until it has the time that belongs to its tick."""
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.commit()
        if not isinstance(db, _InMemory):
            os.utime(self._path, (_seal_for(tick),) * 2)
        db.execute("PRAGMA locking_mode = NORMAL")
        db.execute("SELECT 1 FROM meta").fetchall()  # A read gives the lock back.

    def _recover(self, error: Exception) -> None:
        self._close()
        self._begin_generation()
        if self._inode and self._inode != _inode_of(self._path):
            self._inode = 0  # It is gone already, and another process may have made a sound one.
        elif _is_refusal(error) or not self._discard():
            self._spare, self._retry_at = self._copy(), time.monotonic() + _RETRY_SECONDS

    def _discard(self) -> bool:
        if time.monotonic() < self._discards[0] + _RETRY_SECONDS:
            return False
        self._discards.append(time.monotonic())
        try:
            for path in (Path(f"{self._path}-journal"), self._path):
                path.unlink(missing_ok=True)
        except OSError:
            return False
        return True

    def _copy(self) -> sqlite3.Connection:
        """In memory, with what the file holds if that can be read."""
        copy = _connect(":memory:", kind=_InMemory)
        with suppress(*_FAULTS), closing(_connect(f"{self._path.as_uri()}?mode=ro")) as file:
            file.execute("BEGIN")
            self._verified(file)
            if file.execute("PRAGMA quick_check").fetchall() == [("ok",)]:
                file.backup(copy)
        self._create_if_empty(copy)
        return copy

    def _is_writable(self) -> bool:
        try:
            with closing(self._open(0)) as db:
                db.execute("BEGIN IMMEDIATE")
                self.tick = max(self.tick, self._verified(db)[1])
                self._commit(db, self._advance(db))
        except _FAULTS as error:
            return not _is_refusal(error) and self._discard()
        return True

    def _begin_generation(self) -> None:
        self.generation += 1
        self._seen = None

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _connect(
    name: Path | str, timeout: float = 0, kind: type[sqlite3.Connection] = sqlite3.Connection
) -> sqlite3.Connection:
    return sqlite3.connect(
        name, timeout, isolation_level=None, check_same_thread=False, factory=kind, uri=True
    )


def _seal_for(tick: int) -> int:
    """A whole second just before, which any file system can keep and no later write can give."""
    return tick // 10**9 - 1


def _is_refusal(error: Exception) -> bool:
    """A lock, or a full or read-only disk, as opposed to damage."""
    return isinstance(error, OSError) or (getattr(error, "sqlite_errorcode", 0) & 0xFF) in _REFUSALS


def _inode_of(path: Path) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0
