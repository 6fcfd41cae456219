"""Copies of a checkout, for preparing and for checking.

Setup has written into the trees here, so no link in them is followed. No sandbox runs in one meanwhile.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from runner.base.disk import fullest
from runner.base.errors import NoRoomError, RefusedError
from runner.base.locks import flocked_directory
from runner.base.processes import run_process
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.text import one_line
from runner.checkout.build import write_private
from runner.checkout.changes.lists import compute_changes
from runner.checkout.changes.write import write_files
from runner.checkout.core.access import hand_over, share_top
from runner.checkout.core.git import Git
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import (
    Manifest,
    is_directory,
    list_tree,
    read_manifest,
    size_of,
    write_manifest,
)
from runner.checkout.core.trees import differences, tree_of
from runner.checkout.history import bring_commits, seal_submodules
from runner.checkout.sources.submodules import gitlinks
from runner.config.settings import Settings

_COPY_SECONDS = 3600
_ENDS_WITH_US = ("setpriv", "--pdeathsig", "KILL")


class NotFetched(RefusedError):
    """A commit has a submodule whose files the host lacks."""


@contextmanager
def empty_copy(
    checkout: Checkout, commit: str, later: Callable[[Callable[[], None]], None]
) -> Iterator[Checkout]:
    """A checkout of that commit with the same path inside, and no files. Nothing else can find it.

    Its removal is handed to `later`. Until then its directory is locked, so an unlocked one is abandoned.
    """
    copy = replace(checkout, owner=f"{checkout.owner}.copy-{secrets.token_hex(4)}", baseline=commit)
    root, held = copy.state.work / copy.owner, ExitStack()
    try:
        (copy.path / ".git").mkdir(parents=True)
        held.enter_context(flocked_directory(root))
        held.callback(remove_tree, root)
        copy.path.parent.chmod(0o755)
        share_top(copy.path, copy.user)
        copy.store.mkdir(parents=True)
        write_private(copy, copy.private_dir, borrows=checkout.private_dir)
        yield copy
    finally:
        later(held.close)


def remove_abandoned(state: StateDir) -> None:
    """The copies of runners that were killed."""
    for root in state.work.glob("*.copy-*"):
        with suppress(OSError), flocked_directory(root, wait=False):
            if (root / "checkouts").exists():  # Otherwise its maker may be about to lock it.
                remove_tree(root)


def clone_into(copy: Checkout, original: Checkout, settings: Settings) -> None:
    """What a clone of the copy's commit has. Nothing comes along that a run did to the original."""
    manifest = read_manifest(original.store)
    lines = (line for lines in manifest.directories.values() for line in lines.values())
    require_room(settings, sum(size_of(line) for line in lines if not is_directory(line)))
    with copy.scratch() as scratch:
        shutil.copytree(original.path / ".git", scratch / "git", symlinks=True)
        git = Git.at(scratch / "git").in_tree(copy.path)
        if copy.baseline != original.baseline:
            bring_commits(git, original, copy.baseline)
        git.run("update-ref", "HEAD", copy.baseline)
        (scratch / "git/index").unlink(missing_ok=True)
        git.run("read-tree", "--reset", "-u", copy.baseline)
        listing = list_tree(git, copy.baseline)
        seal_submodules(git, gitlinks(listing))
        inner = copy.git_with_submodules.with_env(GIT_INDEX_FILE=scratch / "index")
        listing |= _fill_submodules(inner, copy.path, listing, manifest)
        hand_over((scratch / "git").rename(copy.git_dir), copy.user)
    write_manifest(copy.store, copy.path, tree_of(copy.git, copy.baseline), listing, copy.user)


def _fill_submodules(git: Git, root: Path, listing: dict[str, str], original: Manifest) -> dict[str, str]:
    """One that the checkout left empty stays so."""
    filled: dict[str, str] = {}
    for path, commit in gitlinks(listing).items():
        if original.directories.get(f"{path}/") == {}:
            continue
        if f"{path}/" not in original.submodules or not git.commit_id(commit):
            raise NotFetched(
                f"The submodule {one_line(path)} is at {commit[:12]}, which the host has not fetched. "
                "Check the branch out afresh."
            )
        Path(git.env["GIT_INDEX_FILE"]).unlink(missing_ok=True)
        git.in_tree(root / path).run("read-tree", "--reset", "-u", commit)
        inside = {f"{path}/{name}": summary for name, summary in list_tree(git, commit).items()}
        filled |= inside | _fill_submodules(git, root, inside, original)
    return filled


def require_room(settings: Settings, size: int) -> None:
    """A copy that crossed the floor would end other tasks' runs."""
    free, path = fullest(settings.state)
    if free - size < settings.min_free_disk:
        raise NoRoomError(
            f"The disk of {path} has {free >> 20} MiB free, too little for a copy of {size >> 20} MiB above "
            f"min_free_disk ({settings.min_free_disk >> 20} MiB). Free some space, as with `covey gc`.",
            size,
        )


def copy_tree(sources: list[Path], into: Path) -> None:
    """cp keeps owners, times and links, and shares the blocks where the file system can."""
    done = run_process(
        [
            *_ENDS_WITH_US,
            "cp",
            "--archive",
            "--reflink=auto",
            f"--target-directory={into}",
            "--",
            *map(str, sources),
        ],
        stdin=b"",
        env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"},
        cwd=into,
        timeout=_COPY_SECONDS,
        umask=0o022,
        interruptible=True,
    )
    if done.returncode:
        raise RefusedError(
            f"What setup left could not be copied ({one_line(os.fsdecode(done.stderr), 300)}). "
            "Check the disk's free space, and that setup leaves no file that its owner cannot read."
        )


def undo(copy: Checkout, only: Callable[[str], bool]) -> None:
    """Give these of the copy's changed files their baseline's content again."""
    changed = differences(copy.git, copy.baseline, compute_changes(copy).tree)
    write_files(copy, copy.baseline, {path: change.old for path, change in changed.items() if only(path)})
