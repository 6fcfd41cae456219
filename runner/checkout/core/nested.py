"""Keeps the repositories that runs make inside a checkout from counting as such for anyone else.

Git runs what a repository's config names, for whoever runs git in it. So between runs each of them has a
stopper in the place of its `.git`, and the next run in the checkout gets it back.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.base.nofollow import accessible_directory, open_directory, opened_regular, read_file
from runner.base.processes import run_process
from runner.base.removal import remove_tree
from runner.base.stored import digest, write_whole
from runner.checkout.core.layout import Checkout

# Git looks at `.git` first, and gives up on one that leads nowhere. It prints this path.
_STOPPER = b"gitdir: /dev/null/ covey-runner has set this repository aside, as a run could write to it\n"
_SEARCH_SECONDS = 3600
_SEARCH = (
    *("find", ".", "-path", "./.git", "-prune"),
    *("-o", "-name", ".git", "-prune", "-print0"),
    *("-o", "-name", "HEAD", "!", "-type", "d", "-print0"),
    # Git can enter a folder that cannot be listed.
    *("-o", "-type", "d", "!", "-perm", "-u=rwx", "-execdir", "chmod", "u+rwx", "{}", ";"),
)


@contextmanager
def repositories_in_place(checkout: Checkout) -> Iterator[None]:
    """For the time of a run. The caller holds the checkout's lock."""
    _marker(checkout).touch()
    try:
        _put_back(checkout)
        yield
    finally:
        set_aside(checkout)


def set_aside(checkout: Checkout) -> None:
    """Unless that was done after the last run. No sandbox may be writing to the checkout."""
    # On a full disk the marker stays, and whoever next takes the lock does this.
    with suppress(OSError):
        if _marker(checkout).exists():
            _set_aside(checkout)
            _marker(checkout).unlink()


def _set_aside(checkout: Checkout) -> None:
    for folder in _candidates(checkout.path):
        with open_directory(checkout.path, folder) as inside:
            names = set(os.listdir(inside))
            is_bare = "commondir" in names or {"objects", "refs"} <= names
            if _has_stopper(checkout, folder) or not (".git" in names or is_bare):
                continue
            remove_tree(place := _places(checkout) / digest(folder))
            write_whole(place / "folder", os.fsencode(folder))
            if ".git" in names:
                _let_move(inside)
                os.rename(".git", place / "git", src_dir_fd=inside)
            with opened_regular(".git", os.O_WRONLY | os.O_CREAT | os.O_EXCL, inside) as stopper:
                os.write(stopper, _STOPPER)
                os.fsync(stopper)


def _put_back(checkout: Checkout) -> None:
    for place in _places(checkout).glob("*"):
        # Its folder may have gone with a person's commit, or the runner was killed on the way.
        with suppress(OSError):
            folder = os.fsdecode((place / "folder").read_bytes())
            with open_directory(checkout.path, folder) as inside:
                if _has_stopper(checkout, folder):
                    os.unlink(".git", dir_fd=inside)
                if ".git" not in os.listdir(inside):
                    os.rename(place / "git", ".git", dst_dir_fd=inside)
        remove_tree(place)


def _candidates(tree: Path) -> set[str]:
    """`find` follows no link, and goes to any depth."""
    done = run_process(
        _SEARCH,
        stdin=b"",
        env={"PATH": os.defpath, "LC_ALL": "C"},
        cwd=tree,
        timeout=_SEARCH_SECONDS,
        umask=0o022,
        interruptible=False,
    )
    return {os.path.dirname(path)[2:] for path in os.fsdecode(done.stdout).split("\0")} - {""}


def _let_move(inside: int) -> None:
    """A directory needs its own permission to get another parent."""
    with suppress(NotADirectoryError), accessible_directory(".git", inside):
        pass


def _has_stopper(checkout: Checkout, folder: str) -> bool:
    try:
        return read_file(checkout.path, f"{folder}/.git", len(_STOPPER)) == _STOPPER
    except OSError:
        return False


def _places(checkout: Checkout) -> Path:
    return checkout.store / "nested"


def _marker(checkout: Checkout) -> Path:
    """There from a run's start until its repositories are set aside, also if the runner was killed."""
    return checkout.store / "nested-in-place"
