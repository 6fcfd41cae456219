"""Locks and stored records in directories that only the host writes."""

import fcntl
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from runner.errors import UsageError
from runner.processes import POLL_SECONDS, give_up_if_unwanted

VERSION = 1


@contextmanager
def flocked(path: Path, operation: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold a lock on the file. With LOCK_NB, a busy one raises BlockingIOError."""
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, operation)
            # The holder before us may have removed the file, and a lock on that excludes nobody.
            if os.fstat(descriptor).st_nlink:
                yield descriptor
                return
        finally:
            os.close(descriptor)


@contextmanager
def flocked_while_wanted(path: Path) -> Iterator[int]:
    """As `flocked`, where the holder may be waiting for a server: a stop ends the wait for it."""
    with ExitStack() as stack:
        while True:
            try:
                descriptor = stack.enter_context(flocked(path, fcntl.LOCK_EX | fcntl.LOCK_NB))
                break
            except BlockingIOError:
                give_up_if_unwanted()
                time.sleep(POLL_SECONDS)
        yield descriptor


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Replace the file in one step. JSON's ASCII escapes keep names that are not UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".", delete=False) as file:
        file.write(json.dumps({"version": VERSION, **record}))
    os.replace(file.name, path)


def read_record(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        record = None
    if not isinstance(record, dict) or record.pop("version", None) != VERSION:
        raise UsageError(
            f"{path} is damaged, or was written by a newer covey-runner. Upgrade, or restore the file."
        )
    return record


def digest(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]


def slug(text: str, width: int) -> str:
    """The text as a file or container name. Different texts can give the same one."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text)[:width].strip("_.-") or "x"
