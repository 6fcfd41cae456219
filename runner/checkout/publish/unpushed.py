"""Saves a checkout's unpushed work before `fresh` discards the tree."""

import os
from pathlib import Path

from runner.base.nofollow import open_directory
from runner.base.stored import write_whole
from runner.checkout.changes.lists import Changes, compute_changes, make_patch, refuse_problems
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.pushes import pushes_of

# Tools mark what they can make again: caches with the first, Python's environments with the second.
_DISPOSABLE = ("CACHEDIR.TAG", "pyvenv.cfg")


def save_unpushed(checkout: Checkout) -> Path | None:
    """The patch, hidden files included; None where all has been pushed. Refuses rather than lose anything."""
    changes = whole_work(checkout, "start afresh")
    pushed = {push.tree for push in pushes_of(checkout) if push.confirmed}
    if changes.tree in pushed or not (changes.changed_files or changes.deleted):
        return None
    folder = checkout.state.tasks / checkout.owner.partition(".")[0] / "patches"
    write_whole(
        path := folder / f"{checkout.name}-{checkout.generation[:8]}.patch", make_patch(checkout, changes)
    )
    return path


def whole_work(checkout: Checkout, purpose: str) -> Changes:
    """With the hidden files. Refuses where its tree would lack a change."""
    changes = compute_changes(checkout)
    if hidden := [path for path in changes.hidden if not _is_disposable(checkout.path, path)]:
        changes = compute_changes(checkout, keep=hidden)
    refuse_problems(changes, purpose)
    return changes


def _is_disposable(root: Path, path: str) -> bool:
    """Whether the path is a marked directory, or lies directly in one below the top."""
    directories = {path.rpartition("/")[0], path.rstrip("/").rpartition("/")[0]} - {""}
    return any(_holds(root, directory, name) for directory in directories for name in _DISPOSABLE)


def _holds(root: Path, directory: str, name: str) -> bool:
    try:
        with open_directory(root, directory) as descriptor:
            os.lstat(name, dir_fd=descriptor)
    except OSError:
        return False
    return True
