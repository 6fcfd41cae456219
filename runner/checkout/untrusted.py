"""Reads where a run may be writing: no link is followed, and no FIFO is waited on."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


@contextmanager
def open_directory(root: Path, path: str) -> Iterator[int]:
    """O_NOFOLLOW covers only a path's last part, so the parts are opened one by one."""
    descriptor = os.open(root, _FLAGS | os.O_DIRECTORY)
    try:
        for name in filter(None, path.split("/")):
            parent, descriptor = descriptor, os.open(name, _FLAGS | os.O_DIRECTORY, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def open_file(root: Path, path: str) -> Iterator[BinaryIO]:
    parent, _, name = path.rpartition("/")
    with open_directory(root, parent) as directory:
        descriptor = os.open(name, _FLAGS, dir_fd=directory)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        with open(descriptor, "rb", closefd=False) as file:
            yield file
    finally:
        os.close(descriptor)


def read_file(root: Path, path: str, limit: int) -> bytes:
    with open_file(root, path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise OSError(errno.EFBIG, f"Larger than {limit} bytes")
        return file.read(size)


def read_link(root: Path, path: str) -> bytes:
    parent, _, name = path.rpartition("/")
    with open_directory(root, parent) as directory:
        return os.readlink(os.fsencode(name), dir_fd=directory)
