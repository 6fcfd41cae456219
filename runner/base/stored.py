"""Stored records in directories that only the host writes."""

import hashlib
import json
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any

from runner.base.errors import DamagedError

VERSION = 1


def write_record(path: Path, record: dict[str, Any], *, synced: bool = False) -> None:
    """JSON's ASCII escapes keep names that are not UTF-8."""
    write_whole(path, json.dumps({"version": VERSION, **record}).encode(), synced=synced)


def write_whole(path: Path, data: bytes, *, synced: bool = False) -> None:
    """Replace the file in one step, with one that only its owner can read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        file.write(data)
    if synced:
        sync(Path(file.name))
    os.replace(file.name, path)
    if synced:
        sync(path.parent, path.parent.parent)


def sync(*paths: Path) -> None:
    """Wait until these files and folders would outlast a power cut. Missing ones are passed over."""
    for path in paths:
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def read_record(path: Path, **needed: type | UnionType) -> dict[str, Any] | None:
    """None where there is no such file. `needed` gives the type of each field that it must have."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, RecursionError):
        record = None
    if not (
        isinstance(record, dict)
        and record.pop("version", None) == VERSION
        and all(isinstance(record.get(name, ...), kind) for name, kind in needed.items())
    ):
        raise DamagedError(
            path, "is damaged, or was written by a newer covey-runner. Upgrade, or restore the file."
        )
    return record


def digest(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]


def slug(text: str, width: int) -> str:
    """The text as a file or container name. Different texts can give the same one."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text)[:width].strip("_.-") or "x"
