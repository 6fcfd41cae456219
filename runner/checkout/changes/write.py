"""Writes into a tree in which runs have worked. No link is followed, and no sandbox runs in it meanwhile."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.base.removal import remove_tree
from runner.base.syncing import sync_paths
from runner.checkout.core.git import join_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import ABSENT, SUBMODULE, Entry, parents_of
from runner.wall.mounts import own_directory


def write_files(checkout: Checkout, tree: str, entries: Mapping[str, Entry]) -> None:
    """Make these paths as `tree` has them. All are written aside first, so a full disk costs nothing."""
    files = [path for path, entry in entries.items() if entry.mode not in (ABSENT, SUBMODULE)]
    with checkout.scratch() as scratch:
        checkout.listing_record.unlink(missing_ok=True)
        (stage := scratch / "stage").mkdir()
        git = checkout.git.with_env(GIT_INDEX_FILE=scratch / "index").in_tree(stage)
        if files:
            git.run("read-tree", tree)
            git.run("checkout-index", "-z", "--stdin", stdin=join_nul(files))
        for path in entries.keys() - files:
            _remove(checkout.path, path)
        for path in files:
            if folder := os.path.dirname(path):
                own_directory(checkout.path, [folder])
            os.chown(stage / path, *checkout.user, follow_symlinks=False)
            if (checkout.path / path).is_dir():
                remove_tree(checkout.path / path)
            (stage / path).rename(checkout.path / path)
        sync_paths(checkout.path, entries)


def is_real(root: Path, path: str) -> bool:
    """Whether no link lies on the way to this path."""
    return not any((root / parent).is_symlink() for parent in parents_of(path))


def _remove(root: Path, path: str) -> None:
    """With the folders that this empties, as git would."""
    if is_real(root, path) and os.path.lexists(root / path):
        remove_tree(root / path)
        with suppress(OSError):
            for parent in reversed(parents_of(path)):
                (root / parent).rmdir()
