"""The disks of the state directory: their free space, and whether their change times are true."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.base.errors import NoRoomError
from runner.base.nofollow import opened
from runner.base.state import StateDir

_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")
FULL = 1 << 20
"""Bytes. A file system refuses writes shortly before its count of free space reaches zero."""
CLEARING_SECONDS = 120.0
"""The longest that others wait for the host to take back the room that one run has taken."""
_FEW_INODES = 64


def fullest(state: StateDir) -> tuple[int, Path]:
    """The free bytes of whichever of its disks has the fewest."""
    return min((_free(path), path) for path in {state.root, state.shared})


def _free(path: Path) -> int:
    """A disk on which no file can be made is full too. Some file systems do not count their files."""
    counts = os.statvfs(path)
    return 0 if counts.f_files and counts.f_favail < _FEW_INODES else shutil.disk_usage(path).free


def free_disk(state: StateDir) -> int:
    return fullest(state)[0]


def is_low(state: StateDir, floor: int) -> bool:
    return free_disk(state) < max(floor, FULL)


def low_disk(state: StateDir, floor: int) -> NoRoomError:
    """Its words stay the same while the free space moves, so that it is told once."""
    return NoRoomError(
        f"The disk of {fullest(state)[1]} has less free space than min_free_disk ({floor >> 20} MiB). "
        "Free some space, for example with `covey gc`."
    )


def require_free_disk(state: StateDir, floor: int) -> None:
    await_clearing(state, floor)
    if is_low(state, floor):
        raise low_disk(state, floor)


@contextmanager
def clearing(state: StateDir) -> Iterator[None]:
    """Tells every process that room may soon be back. The lock is on a folder, as no file may fit."""
    with opened(state.root.resolve(), os.O_DIRECTORY) as folder:
        fcntl.flock(folder, fcntl.LOCK_SH)
        yield


def is_being_cleared(state: StateDir) -> bool:
    with opened(state.root.resolve(), os.O_DIRECTORY) as folder:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def await_clearing(state: StateDir, floor: int) -> None:
    """It blocks."""
    deadline = time.monotonic() + CLEARING_SECONDS
    while is_low(state, floor) and is_being_cleared(state) and time.monotonic() < deadline:
        time.sleep(0.1)


def keeps_change_times(state: StateDir) -> bool:
    """A network file system may show a file's old times after another machine has written to it."""
    if state.shared == state.root:
        return True
    mounts = (line.split() for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines())
    kinds = {Path(point.replace("\\040", " ")): kind for _, point, kind, *_ in mounts}
    return (
        next((kinds[path] for path in (state.shared, *state.shared.parents) if path in kinds), "") in _LOCAL
    )
