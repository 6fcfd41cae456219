"""The parts of a setup's snapshot, and how a checkout gets them.

Each part has a `tree` and a `home`, with its entries at their own paths. A checkout keeps its tracked files,
and gets a copy of what is small. The rest lies below its folders as layers of an overlay, or is copied too.
"""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

from runner.base.nofollow import accessible_directory
from runner.base.removal import remove_tree
from runner.checkout.changes.write import is_real
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import set_times
from runner.checkout.core.trees import parents_of
from runner.environments.copies import copy_tree
from runner.environments.reads import Traces
from runner.environments.snapshots import Snapshot, sizes_below
from runner.reports.probes import REPORTS
from runner.wall.mounts import own_directory

Part = Literal["own", "bulk", "compiled", "caches", "installers"]

PARTS: tuple[Part, ...] = ("own", "bulk", "compiled", "caches", "installers")
"""Small files; large folders that git ignores; compiled dependencies; downloads that programs use; and
downloads that only installers use, which are not worth a copy."""

# Below these sizes a copy is as quick, and its folders can be renamed.
_FOLDER_ENTRIES, _FOLDER_BYTES = 100, 1 << 20
_LAYER_ENTRIES, _LAYER_BYTES = 1000, 16 << 20
# The host reads or clears these, so they must be real.
_OF_THE_HOST = re.compile(rf"\.(claude|config|git)|repos|wiki|{re.escape(REPORTS)}")
_MARKS = (".gitignore", "CACHEDIR.TAG", "pyvenv.cfg")


def is_folder(root: Path, path: str) -> bool:
    return is_real(root, f"{path}/") and (root / path).is_dir()


def move(source: Path, path: str, target: Path) -> None:
    """To the same path below `target`. No link may lie on the way to it."""
    own_directory(target, [os.path.dirname(path)])
    for folder in (*parents_of(path), path):
        with suppress(NotADirectoryError), accessible_directory(source / folder):
            pass
    (source / path).rename(target / path)


def ignored_folders(tree: Path, left: Iterable[str], changed: Iterable[str]) -> list[str]:
    """Those that setup made and that hold no change, so that the change lists need not see into them."""
    listed = {parent for path in changed for parent in parents_of(path)}
    return [path for path in left if path not in listed and is_folder(tree, path)]


def move_out(copy: Checkout, snapshot: Snapshot, left: Iterable[str], ignored: Collection[str]) -> None:
    """Take what setup left in the tree and the home, other than the caches."""
    own, bulk = snapshot.path / "own", snapshot.path / "bulk"
    own_directory(own / "tree")
    for path in left:
        if path in ignored and _is_large(copy.path / path):
            move(copy.path, path, bulk / "tree")
            own_directory(own / "tree", [path])
            for mark in (f"{path}/{name}" for name in _MARKS):
                if os.path.lexists(bulk / "tree" / mark):
                    move(bulk / "tree", mark, own / "tree")
        else:
            move(copy.path, path, own / "tree")
    for name in os.listdir(home := copy.home_dir):
        if not _OF_THE_HOST.fullmatch(name) and is_folder(home, name) and _is_large(home / name):
            move(home, name, bulk / "home")
    home.rename(own / "home")


def move_out_git(copy: Checkout, snapshot: Snapshot, traces: Traces, *, whole: bool) -> None:
    if whole:
        copy.git_dir.rename(snapshot.path / "own/git")
    for path in () if whole else traces.left:
        move(copy.git_dir, path, snapshot.path / "own/git")


def _is_large(folder: Path) -> bool:
    totals = enumerate(accumulate(sizes_below(folder)), 1)
    return any(entries >= _FOLDER_ENTRIES or size >= _FOLDER_BYTES for entries, size in totals)


def measure(snapshot: Snapshot) -> dict[str, tuple[int, int]]:
    """The entries and bytes of each part."""
    sizes = {part: list(sizes_below(snapshot.path / part)) for part in (*PARTS, "downloads")}
    return {part: (len(each), sum(each)) for part, each in sizes.items()}


def bytes_in(record: dict[str, Any], parts: Iterable[Part]) -> int:
    return sum(record["sizes"][part][1] for part in parts)


def is_worth_an_overlay(record: dict[str, Any], parts: Collection[Part]) -> bool:
    entries = sum(record["sizes"][part][0] for part in parts)
    return entries >= _LAYER_ENTRIES or bytes_in(record, parts) >= _LAYER_BYTES


def fill_from(snapshot: Snapshot, record: dict[str, Any], checkout: Checkout, copied: Iterable[Part]) -> None:
    """Put what setup left into a checkout that no run has seen. After a kill it can be done again."""
    with checkout.scratch() as scratch:
        _copy(snapshot, copied, scratch)
        checkout.filling_marker.touch()
        # Build tools take a source that is newer than their output for a changed one.
        set_times(checkout.store, checkout.path, record["cloned_at"])
        _put(scratch / "tree", checkout.path, record["left"], record["gone"])
        _put(scratch, checkout.store, ["home", *(["git"] if record["git_left"] is None else [])], ())
        _put(scratch / "git", checkout.git_dir, record["git_left"] or (), record["git_gone"])


def lend(snapshot: Snapshot, parts: Iterable[Part], clone: Checkout) -> None:
    """Copy caches into a clone in which setup is yet to run."""
    with clone.scratch() as scratch:
        _copy(snapshot, parts, scratch)
        if (scratch / "home").exists():
            _put(scratch, clone.store, ["home"], ())
        _put_new(scratch / "tree", clone.path)


def _copy(snapshot: Snapshot, parts: Iterable[Part], into: Path) -> None:
    """The parts hold different files, so their folders merge."""
    for part in parts:
        if roots := sorted((snapshot.path / part).glob("*")):
            copy_tree(roots, into)


def _put(source: Path, target: Path, left: Iterable[str], gone: Iterable[str]) -> None:
    for path in gone:
        if is_real(target, path):
            remove_tree(target / path)
    for path in left:
        if folder := os.path.dirname(path):
            own_directory(target, [folder])
        remove_tree(target / path)
        (source / path).rename(target / path)


def _put_new(source: Path, target: Path) -> None:
    for name in os.listdir(source) if source.exists() else ():
        if not os.path.lexists(target / name):
            (source / name).rename(target / name)
        elif is_folder(source, name) and is_folder(target, name):
            _put_new(source / name, target / name)
