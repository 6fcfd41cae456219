"""Stored records in directories that only the host writes."""

import hashlib
import json
import os
import re
import tempfile
from pathlib import Path
from types import UnionType
from typing import Any

from runner.base.errors import DamagedError
from runner.base.syncing import naming_folders, sync

VERSION = 1


def write_record(path: Path, record: dict[str, Any], *, synced: bool = True) -> None:
    """JSON's ASCII escapes keep names that are not UTF-8."""
    write_whole(path, json.dumps({"version": VERSION, **record}).encode(), synced=synced)


def write_whole(path: Path, data: bytes, *, synced: bool = True) -> None:
    """Replace the file in one step, with one that only its owner can read.

    Without `synced` a power cut can leave it empty, so its reader must be able to do without it.
    """
    folders = naming_folders(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        if synced:
            sync(Path(draft))
        os.replace(draft, path)
    except OSError:  # Half a file would keep a full disk full.
        os.unlink(draft)
        raise
    if synced:
        sync(*folders)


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
