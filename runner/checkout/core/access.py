"""Who owns a checkout's directories, and how they are put right after a run."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from runner.base.removal import remove_tree
from runner.checkout.core.blanks import blank_files, short_packs
from runner.checkout.core.layout import Checkout


def share_top(tree: Path, user: tuple[int, int]) -> None:
    """Let the sandbox write to the top, which the runner must still own for its git to accept the tree."""
    if user[0] == os.geteuid():
        tree.chmod(0o755)
    else:
        os.chown(tree, -1, user[1])
        tree.chmod(0o775)


def open_top(checkout: Checkout) -> None:
    """Undo a chmod of the top directories. They are mount points, so no run can make links of them."""
    for top in (checkout.path, checkout.git_dir):
        with suppress(FileNotFoundError):
            mode = top.lstat().st_mode
            if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
                top.chmod(0o755)


def copy_git_dir(clean: Path, target: Path, user: tuple[int, int]) -> None:
    """Copy it without hard links, through which a run could overwrite the original."""
    shutil.copytree(clean, target, symlinks=True)
    hand_over(target, user)


def hand_over(git_dir: Path, user: tuple[int, int]) -> None:
    """For one that no run has seen yet."""
    if user[0] != os.geteuid():
        for path in (git_dir, *git_dir.rglob("*")):
            os.chown(path, *user, follow_symlinks=False)


def mend(checkout: Checkout) -> None:
    """Give the next sub-run a new .git if a run or a power cut destroyed it. The caller holds the lock."""
    open_top(checkout)
    clean = checkout.path / ".git"
    whole = all(os.path.lexists(checkout.git_dir / name) for name in ("HEAD", "objects", "refs"))
    whole = whole and not (any(blank_files(checkout.git_dir)) or any(short_packs(checkout.git_dir, clean)))
    if not whole and clean.is_dir() and not clean.is_symlink():
        remove_tree(checkout.git_dir)
        copy_git_dir(clean, checkout.git_dir, checkout.user)
