"""Removes a tree that a run wrote: any depth, any permissions, and no link followed."""

import os
import secrets
import stat
from pathlib import Path

_DIRECTORY = os.O_DIRECTORY | os.O_NOFOLLOW


def remove_tree(path: Path) -> None:
    """Remove whatever is at `path`, if anything is."""
    try:
        is_directory = stat.S_ISDIR(path.lstat().st_mode)
    except FileNotFoundError:
        return
    if not is_directory:
        path.unlink()
        return
    _make_accessible(str(path), None)
    top = os.open(path, _DIRECTORY)
    try:
        pending = _clear(top, top)
        while pending:
            name = pending.pop()
            directory = os.open(name, _DIRECTORY, dir_fd=top)
            try:
                pending += _clear(directory, top)
            finally:
                os.close(directory)
            os.rmdir(name, dir_fd=top)
    finally:
        os.close(top)
    path.rmdir()


def _clear(directory: int, top: int) -> list[str]:
    """Unlink the files and move the directories to the top, so that depth costs no stack or descriptors."""
    with os.scandir(directory) as scan:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in scan]
    moved = []
    for name, is_directory in entries:
        if is_directory:
            _make_accessible(name, directory)
            moved.append(secrets.token_hex(12))
            os.rename(name, moved[-1], src_dir_fd=directory, dst_dir_fd=top)
        else:
            os.unlink(name, dir_fd=directory)
    return moved


def _make_accessible(name: str, parent: int | None) -> None:
    # chmod follows links, and fchmod needs a directory that can be opened. An O_PATH handle does neither.
    handle = os.open(name, os.O_PATH | _DIRECTORY, dir_fd=parent)
    try:
        if os.fstat(handle).st_mode & 0o700 != 0o700:
            os.chmod(f"/proc/self/fd/{handle}", 0o700)
    finally:
        os.close(handle)
