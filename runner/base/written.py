"""How much was written below folders that a run controls. find follows no link, and takes any depth."""

import os
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

_BLOCK = 512
_LEAST = 4096
"""What any entry counts as, since a disk can run out of entries too."""
LARGE = 4 << 20


@dataclass(frozen=True)
class LargeFile:
    root: Path
    path: str
    inode: int
    size: int
    """Bytes on the disk."""

    @property
    def place(self) -> Path:
        return self.root / self.path


@dataclass(frozen=True)
class Written:
    size: int = 0
    place: str = ""
    """The file, or else the folder, that has most of it."""
    is_whole: bool = True
    """False where a folder could not be read."""


def written_since(moment: float, roots: Sequence[Path]) -> Written:
    """The bytes on disk of all that has changed since then. No program can set a change time. It blocks."""
    tops, sums = Counter[bytes](), Counter[bytes]()
    largest, linked, is_whole = (0, b""), set[bytes](), True
    closed = ["-type", "d", "!", "(", "-readable", "-executable", ")", "-printf", r"closed\0", "-prune"]
    changed = ["-newerct", f"@{moment:.3f}"]
    for folder in roots:
        root = os.fsencode(folder)
        with _find(folder, *closed, "-o", *changed, "-printf", r"%b %n %i %.1000P\0") as find:
            for entry in _entries(find):
                if entry == b"closed":
                    is_whole = False
                    continue
                blocks, links, inode, name = entry.split(b" ", 3)
                size = 0 if inode in linked else max(int(blocks) * _BLOCK, _LEAST)
                if links != b"1":
                    linked.add(inode)
                tops[root + b"/" + name.partition(b"/")[0]] += size
                sums[root] += size
                largest = max(largest, (size, root + b"/" + name))
    total, places = sums.total(), [largest[::-1], *tops.most_common(1), *sums.most_common(1)]
    place = next((name for name, size in places if 2 * size >= total), places[-1][0])
    return Written(total, os.fsdecode(place), is_whole)


def large_files(roots: Sequence[Path], unchanged_since: float | None = None) -> list[LargeFile]:
    """It blocks."""
    files = []
    older = ("!", "-newermt", f"@{unchanged_since:.3f}") if unchanged_since else ()
    for root in roots:
        with _find(root, "-type", "f", "-size", f"+{LARGE}c", *older, "-printf", r"%b %i %P\0") as find:
            for blocks, inode, path in (entry.split(b" ", 2) for entry in _entries(find)):
                files.append(LargeFile(root, os.fsdecode(path), int(inode), int(blocks) * _BLOCK))
    return files


def _find(root: Path, *expression: str) -> subprocess.Popen[bytes]:
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    command = ["find", str(root), "-xdev", *expression]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env)


def _entries(find: subprocess.Popen[bytes]) -> Iterator[bytes]:
    assert find.stdout
    rest = b""
    while chunk := find.stdout.read(1 << 16):
        *entries, rest = (rest + chunk).split(b"\0")
        yield from entries
