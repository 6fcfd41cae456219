"""The disks of the state directory: their free space, and whether their change times are true."""

import os
import shutil
from pathlib import Path

from runner.base.errors import RefusedError
from runner.base.state import StateDir

_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")


def fullest(state: StateDir) -> tuple[int, Path]:
    """The free bytes of whichever of its disks has the fewest."""
    return min((shutil.disk_usage(path).free, path) for path in {state.root, state.shared})


def free_disk(state: StateDir) -> int:
    return fullest(state)[0]


def require_free_disk(state: StateDir, floor: int) -> None:
    free, path = fullest(state)
    if free < floor:
        raise RefusedError(
            f"The disk of {path} has {free >> 20} MiB free, less than min_free_disk "
            f"({floor >> 20} MiB). Free some space, for example with `covey gc`."
        )


def keeps_change_times(state: StateDir) -> bool:
    """A network file system may show a file's old times after another machine has written to it."""
    if state.shared == state.root:
        return True
    mounts = (line.split() for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines())
    kinds = {Path(point.replace("\\040", " ")): kind for _, point, kind, *_ in mounts}
    return (
        next((kinds[path] for path in (state.shared, *state.shared.parents) if path in kinds), "") in _LOCAL
    )
