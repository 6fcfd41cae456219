"""Waits until files would outlast a power cut. It never waits for the rest of the file system."""

import errno
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath

from runner.base.nofollow import entries_below, open_directory, opened

_AT_ONCE = 8
"""Syncs that wait together share one flush of the disk."""
_DISK_FAULTS = (errno.EIO, errno.ENOSPC, errno.EDQUOT)


def sync(*paths: Path) -> None:
    """For files and folders that only the host writes. Missing ones are passed over."""
    for path in paths:
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def naming_folders(path: Path) -> list[Path]:
    """Its folder, and the one above each that is still to be made. A new file is lost without them."""
    return [path.parent, *(folder.parent for folder in takewhile(lambda one: not one.exists(), path.parents))]


def sync_paths(root: Path, paths: Iterable[str]) -> None:
    """These entries and the folders that lead to them, in a tree that a run can write to."""
    wanted = {str(step) for path in map(PurePosixPath, paths) for step in (path, *path.parents)}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(partial(_sync_entry, root), wanted))


def sync_tree(root: Path, tops: Iterable[str] = ("",), most: int | None = None) -> None:
    """As `sync_paths`, with all that lies below each of `tops`, or its first `most` entries."""
    sync_paths(root, (path for top in tops for path in islice(entries_below(root, top), most)))


def _sync_entry(root: Path, path: str) -> None:
    folder, _, name = path.rpartition("/")
    try:
        with open_directory(root, folder) as parent, opened(name, os.O_RDONLY, parent) as descriptor:
            os.fsync(descriptor)
    except OSError as error:
        # A link, a FIFO or a removal is kept by its folder.
        if error.errno in _DISK_FAULTS:
            raise
