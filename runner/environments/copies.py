"""Copies of a checkout, for preparing and for checking.

Setup has written into the trees here, so no link in them is followed. No sandbox runs in one meanwhile.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from runner.base.errors import RefusedError
from runner.base.processes import run_process
from runner.base.removal import remove_tree
from runner.base.text import one_line
from runner.checkout.build import write_private
from runner.checkout.changes.lists import compute_changes
from runner.checkout.core.access import copy_git_dir, open_top, share_top
from runner.checkout.core.git import join_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import MANIFEST, copy_manifest, read_manifest, write_manifest
from runner.checkout.core.trees import ABSENT, SUBMODULE, differences, parents_of
from runner.wall.mounts import own_directory

_COPY_SECONDS = 3600


@contextmanager
def empty_copy(checkout: Checkout) -> Iterator[Checkout]:
    """A checkout with the same baseline and the same path inside, and no files. Nothing else can find it."""
    copy = replace(checkout, owner=f"{checkout.owner}.copy-{secrets.token_hex(4)}")
    try:
        (copy.path / ".git").mkdir(parents=True)
        copy.path.parent.chmod(0o755)
        share_top(copy.path, copy.user)
        copy.store.mkdir(parents=True)
        write_private(copy, copy.private_dir)
        yield copy
    finally:
        remove_tree(copy.state.work / copy.owner)


def fill_with_baseline(copy: Checkout, original: Checkout) -> None:
    """From the mirrors, so that nothing comes along that a run did to the original."""
    manifest = read_manifest(original.store)
    mirrors = os.pathsep.join(f'"{copy.state.mirrors / name}/objects"' for name in copy.mirrors)
    listing = manifest.listing()
    filled = [folder for folder in manifest.submodules if manifest.directories[folder]]
    commits = {"": copy.baseline} | {folder: listing[folder[:-1]].split()[2] for folder in filled}
    with copy.scratch() as scratch:
        for number, (folder, commit) in enumerate(commits.items()):
            git = copy.git.with_env(
                GIT_INDEX_FILE=scratch / str(number), GIT_ALTERNATE_OBJECT_DIRECTORIES=mirrors
            )
            git.in_tree(copy.path / folder).run("read-tree", "--reset", "-u", commit)
    copy_git_dir(original.path / ".git", copy.git_dir, copy.user)
    write_manifest(copy.store, copy.path, manifest.tree, listing, copy.user)


def move_out(copy: Checkout, into: Path) -> None:
    """Make a snapshot of a copy that setup has run in."""
    open_top(copy)
    own_directory(copy.home_dir)
    for name, path in (("tree", copy.path), ("git", copy.git_dir), ("home", copy.home_dir)):
        path.rename(into / name)
    (copy.store / MANIFEST).rename(into / MANIFEST)


def fill_from(snapshot: Path, checkout: Checkout) -> None:
    """Put a copy of the snapshot in place of the files, the home and the sub-run's .git."""
    with checkout.scratch() as scratch:
        copy_tree([snapshot / name for name in ("tree", "git", "home")], scratch)
        (scratch / "old").mkdir()
        # Entry by entry, since a person may have the checkout's directory open.
        for source, target in ((checkout.path, scratch / "old"), (scratch / "tree", checkout.path)):
            for name in set(os.listdir(source)) - {".git"}:
                (source / name).rename(target / name)
        for name, path in (("git", checkout.git_dir), ("home", checkout.home_dir)):
            remove_tree(path)
            (scratch / name).rename(path)
    copy_manifest(snapshot, snapshot / "tree", checkout.store, checkout.path)


def copy_tree(sources: list[Path], into: Path) -> None:
    """cp keeps owners, times and links, and shares the blocks where the file system can."""
    done = run_process(
        ["cp", "--archive", "--reflink=auto", f"--target-directory={into}", "--", *map(str, sources)],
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


def reset_to(
    copy: Checkout, original: Checkout, tree: str, only: Callable[[str], bool] = lambda _: True
) -> list[str]:
    """Give the copy the files of a tree of the original, and leave ignored ones. Gives what it changed."""
    has = differences(copy.git, copy.baseline, compute_changes(copy).tree)
    wants = differences(original.git, original.baseline, tree)
    entries = {path: change.old for path, change in has.items()}
    entries |= {path: change.new for path, change in wants.items()}
    paths = [path for path in sorted(entries) if only(path) and has.get(path) != wants.get(path)]
    files = [path for path in paths if entries[path].mode not in (ABSENT, SUBMODULE)]
    for path in paths:
        _remove(copy.path, path)
    if files:
        with copy.scratch() as scratch:
            (stage := scratch / "stage").mkdir()
            git = original.git.with_env(GIT_INDEX_FILE=scratch / "index").in_tree(stage)
            git.run("read-tree", tree)
            git.run("checkout-index", "-z", "--stdin", stdin=join_nul(files))
            own_directory(copy.path, {os.path.dirname(path) for path in files})
            for path in files:
                os.chown(stage / path, *copy.user, follow_symlinks=False)
                (stage / path).rename(copy.path / path)
    return paths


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
