"""Opens what a run may be writing to: no link is followed, and no FIFO is waited on."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_SAFE = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


@contextmanager
def opened(name: str | Path, flags: int, parent: int | None = None) -> Iterator[int]:
    """O_NOFOLLOW covers only a path's last part, so `name` is one part, or a path that no run can change."""
    descriptor = os.open(name, flags | _SAFE, 0o644, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def opened_regular(name: str, flags: int, parent: int) -> Iterator[int]:
    with opened(name, flags, parent) as descriptor:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        yield descriptor


@contextmanager
def accessible_directory(name: str | Path, parent: int | None = None) -> Iterator[int]:
    """A handle on a directory, which is first given back its owner's permissions."""
    # chmod follows links, and fchmod needs a directory that can be opened. An O_PATH handle does neither.
    with opened(name, os.O_PATH | os.O_DIRECTORY, parent) as handle:
        if (mode := os.fstat(handle).st_mode) & 0o700 != 0o700:
            os.chmod(path_of(handle), mode & 0o777 | 0o700)
        yield handle


def path_of(descriptor: int) -> str:
    """A path to what is open, whatever has become of its name."""
    return f"/proc/self/fd/{descriptor}"


@contextmanager
def open_directory(root: Path, path: str) -> Iterator[int]:
    """Opens the path's parts one by one, and keeps only the last open."""
    descriptor = os.open(root, _SAFE | os.O_DIRECTORY)
    try:
        for name in filter(None, path.split("/")):
            parent, descriptor = descriptor, os.open(name, _SAFE | os.O_DIRECTORY, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def open_file(root: Path, path: str) -> Iterator[BinaryIO]:
    parent, _, name = path.rpartition("/")
    with ExitStack() as stack:
        with open_directory(root, parent) as directory:
            descriptor = stack.enter_context(opened_regular(name, os.O_RDONLY, directory))
        with open(descriptor, "rb", closefd=False) as file:
            yield file


def entries_below(root: Path, top: str) -> Iterator[str]:
    """`top` itself, and the path of all that lies below it. What cannot be read is passed over."""
    yield top
    folders = [top]
    for folder in folders:
        with suppress(OSError), open_directory(root, folder) as inside, os.scandir(inside) as entries:
            for entry in entries:
                yield (path := os.path.join(folder, entry.name))
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)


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
