"""A checkout as Claude Code sees it, read on the host: a link counts only while it stays inside."""

import errno
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from runner.base.nofollow import open_directory, read_file, read_link

MAX_ENTRIES = 1_000_000
MAX_LINKED_ENTRIES = 10_000
"""Links to directories can multiply a small tree."""
MAX_DEPTH = 64
MAX_FILE_BYTES = 2 << 20
MAX_TOTAL_BYTES = 64 << 20
_MAX_LINKS = 16
_MAX_STEPS = 500_000


@dataclass(frozen=True)
class Entry:
    path: PurePosixPath
    problem: str | None = None
    """Set where the entry is a directory that could not be listed."""


class Tree:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._bytes_left = MAX_TOTAL_BYTES
        self._steps_left = _MAX_STEPS
        self._link_target = functools.cache(self._read_link)

    def read(self, path: PurePosixPath) -> bytes:
        """Raises OSError, with a reason for the user, for all but a regular file within the limits."""
        if self._bytes_left <= 0:
            raise OSError(errno.EFBIG, f"Past the limit of {MAX_TOTAL_BYTES >> 20} MB for all files")
        content = read_file(self._root, self.resolve(path), MAX_FILE_BYTES)
        self._bytes_left -= len(content)
        return content

    def text(self, path: PurePosixPath) -> str:
        return self.read(path).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def is_executable(self, path: PurePosixPath) -> bool:
        parent, _, name = self.resolve(path).rpartition("/")
        with open_directory(self._root, parent) as directory:
            return bool(os.lstat(name, dir_fd=directory).st_mode & 0o100)

    def resolve(self, path: PurePosixPath) -> str:
        """The same place, spelt with no link in it."""
        done: list[str] = []
        pending, links = list(path.parts), 0
        while pending:
            part = pending.pop(0)
            self._steps_left -= 1
            if self._steps_left < 0 or len(done) > MAX_DEPTH:
                raise OSError(errno.ELOOP, "Too many files or links to follow")
            if part.startswith("/") or part == ".git" or (part == ".." and not done):
                raise OSError(errno.EXDEV, "A link that leads out of the working tree")
            if part == "..":
                done.pop()
            elif (target := self._link_target("/".join([*done, part]))) is None:
                done.append(part)
            elif (links := links + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, "Too many links in a row")
            else:
                pending[:0] = PurePosixPath(target).parts
        return "/".join(done)

    def _read_link(self, path: str) -> str | None:
        try:
            return os.fsdecode(read_link(self._root, path))
        except OSError as error:
            if error.errno == errno.EINVAL:
                return None
            raise

    def walk(self, start: PurePosixPath | None = None) -> Iterator[Entry]:
        """All but directories and `.git`, shallow ones first. Linked directories count in `.claude`."""
        pending = [(start, self.resolve(start)) if start else (PurePosixPath(), "")]
        count = linked = 0
        for path, real in pending:
            try:
                names = self._list(path, real)
            except OSError as error:
                yield Entry(path, error.strerror)
                continue
            count += len(names)
            linked += len(names) if path != PurePosixPath(real) else 0
            if count > MAX_ENTRIES or linked > MAX_LINKED_ENTRIES:
                yield Entry(path, "Too many files: this and all that follows was not searched")
                return
            for name, is_directory, is_link in names:
                child = path / name
                if is_directory:
                    pending.append((child, f"{real}/{name}".lstrip("/")))
                elif is_link and ".claude" in child.parts and (target := self._directory(real, name)):
                    pending.append((child, target))
                else:
                    yield Entry(child)

    def _list(self, path: PurePosixPath, real: str) -> list[tuple[str, bool, bool]]:
        if len(path.parts) > MAX_DEPTH:
            raise OSError(errno.ELOOP, f"More than {MAX_DEPTH} directories deep")
        with open_directory(self._root, real) as directory, os.scandir(directory) as scan:
            return sorted(
                (entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink())
                for entry, _ in zip(scan, range(MAX_ENTRIES + 1), strict=False)
                if entry.name != ".git"
            )

    def _directory(self, parent: str, link: str) -> str | None:
        """Where the link leads, if that is a directory inside and not one above the link."""
        try:
            target = self.resolve(PurePosixPath(parent, link))
            with open_directory(self._root, target):
                return None if PurePosixPath(parent).is_relative_to(target) else target
        except OSError:
            return None
