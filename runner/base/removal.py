"""Removes a tree that a run wrote: any depth, any permissions, and no link followed."""

import os
import secrets
import stat
from pathlib import Path

from runner.base.nofollow import accessible_directory, opened


def remove_tree(path: Path) -> None:
    """Remove whatever is at `path`, if anything is."""
    try:
        is_directory = stat.S_ISDIR(path.lstat().st_mode)
    except FileNotFoundError:
        return
    if not is_directory:
        path.unlink()
        return
    with accessible_directory(path), opened(path, os.O_DIRECTORY) as top:
        pending = _clear(top, top)
        while pending:
            name = pending.pop()
            with opened(name, os.O_DIRECTORY, top) as directory:
                pending += _clear(directory, top)
            os.rmdir(name, dir_fd=top)
    path.rmdir()


def _clear(directory: int, top: int) -> list[str]:
    """Unlink the files and move the directories to the top, so that depth costs no stack or descriptors."""
    with os.scandir(directory) as scan:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in scan]
    moved = []
    for name, is_directory in entries:
        if is_directory:
            moved.append(secrets.token_hex(12))
            with accessible_directory(name, directory):
                os.rename(name, moved[-1], src_dir_fd=directory, dst_dir_fd=top)
        else:
            os.unlink(name, dir_fd=directory)
    return moved
