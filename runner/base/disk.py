"""Free disk space."""

import shutil
from pathlib import Path

from runner.base.errors import RefusedError


def free_disk(path: Path) -> int:
    return shutil.disk_usage(path).free


def require_free_disk(path: Path, floor: int) -> None:
    if (free := free_disk(path)) < floor:
        raise RefusedError(
            f"The disk of {path} has {free >> 20} MiB free, less than min_free_disk "
            f"({floor >> 20} MiB). Free some space, for example with `covey gc`."
        )
