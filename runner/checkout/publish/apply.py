"""Brings a checkout's changes into the user's own working copy."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.base.errors import RefusedError, UsageError
from runner.base.stored import read_record, write_record
from runner.base.syncing import sync_paths
from runner.checkout.changes.lists import Changes, refuse_problems
from runner.checkout.changes.stage import is_unchanged
from runner.checkout.core.git import Git, join_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import read_manifest
from runner.checkout.core.trees import (
    ABSENT,
    SUBMODULE,
    Conflict,
    Difference,
    differences,
    edited_tree,
    merge,
    parents_of,
    some,
)
from runner.checkout.sources.lookup import repository_root
from runner.checkout.sources.working_copy import borrowed_git, holds_file, snapshot

_RECORD = "applied.json"

Hold = Callable[[Path, str, list[str]], Mapping[str, str]]
"""Takes the working copy, its tree and the paths that would be written. Gives those to hold, with why."""


@dataclass(frozen=True)
class Brought:
    tree: str
    """The checkout's, without what was left out."""
    new: list[str]
    held: dict[str, str]
    touched: dict[str, bool]
    """The paths that it changed in the working copy, and whether each is still there."""


def apply_changes(checkout: Checkout, changes: Changes, target: Path, hold: Hold | None = None) -> Brought:
    """A three-way merge into the files. The index stays as it is, and on a conflict so does all else.

    It brings what is new since the last time in that working copy. What is left out stays new, and stays
    held until a call without `hold`: what was written beside it, such as a .gitignore, may hide the reason.
    """
    refuse_problems(changes, "apply the changes")
    root = repository_root(target, checkout.state)
    if Git.of_user(root).text("rev-parse", "--is-inside-work-tree") != "true":
        raise UsageError(f"{root} is a bare repository. Name a working copy with --to.")
    manifest, record = read_manifest(checkout.store), checkout.store / _RECORD
    stored = read_record(record, trees=dict) or {"trees": {}}
    applied, holds = stored["trees"], stored.get("held", {})
    base = applied.get(str(root), manifest.tree)
    earlier = differences(checkout.git, manifest.tree, base)
    diverged = [
        path
        for path, change in (earlier | differences(checkout.git, manifest.tree, changes.tree)).items()
        if not _is_as_in_baseline(root, path, change, manifest.line(path))
    ]
    with checkout.scratch() as scratch:
        git = borrowed_git(root, checkout.private_dir / "objects", scratch / "index")
        ours = snapshot(git, manifest.tree, diverged)
        if earlier.keys().isdisjoint(differences(checkout.git, manifest.tree, ours)):
            base = manifest.tree  # All of it was thrown away, or another branch is checked out now.
        coming = differences(checkout.git, base, changes.tree)
        lacking = sorted(coming.keys() & differences(checkout.git, ours, changes.tree))
        ever_held = {**holds.get(str(root), {}), **hold(root, ours, lacking)} if hold else {}
        reasons = {path: ever_held[path] for path in lacking if path in ever_held}
        kept = {path: coming[path].old for path in reasons}
        theirs = edited_tree(checkout, changes.tree, kept) if kept else changes.tree
        merged = merge(checkout.git, base, ours, theirs)
        steps = differences(checkout.git, ours, merged.tree)
        if conflicts := merged.conflicts or set(_obstacles(root, steps)):
            raise Conflict(
                f"The changes are in conflict with {root}, in {some(conflicts)}. Nothing was touched. "
                "Set your own changes there aside, or merge the output of `covey changes --patch` by hand."
            )
        _require_writable(root, steps)
        git.run("read-tree", merged.tree)
        if hold:
            write_record(record, {"trees": applied, "held": {**holds, str(root): ever_held}})
        _write(git, root, steps)
    write_record(record, {"trees": {**applied, str(root): theirs}, "held": {**holds, str(root): ever_held}})
    left_out = differences(checkout.git, theirs, changes.tree)
    held = {path: reasons.get(path, "a held path is in its way") for path in left_out}
    touched = {path: step.new.mode != ABSENT for path, step in steps.items()}
    return Brought(theirs, sorted(differences(checkout.git, base, theirs)), held, touched)


def still_applied(checkout: Checkout, target: Path) -> list[str]:
    """The paths that it brought there and that are not back at the baseline. With none, that is forgotten."""
    root, record = repository_root(target, checkout.state), checkout.store / _RECORD
    stored = read_record(record, trees=dict)
    if not stored or str(root) not in stored["trees"]:
        return []
    baseline = read_manifest(checkout.store).tree
    brought = differences(checkout.git, baseline, stored["trees"].pop(str(root)))
    with checkout.scratch() as scratch:
        git = borrowed_git(root, checkout.private_dir / "objects", scratch / "index")
        left = brought.keys() & differences(checkout.git, baseline, snapshot(git, baseline, list(brought)))
    if not left:
        write_record(record, stored)
    return sorted(left)


def applied_trees(checkout: Checkout) -> list[str]:
    """What each working copy was last given."""
    return list((read_record(checkout.store / _RECORD, trees=dict) or {"trees": {}})["trees"].values())


def _is_as_in_baseline(root: Path, path: str, change: Difference, line: str | None) -> bool:
    if change.old.mode == SUBMODULE:
        return (root / path).is_dir()
    return holds_file(root, path) and is_unchanged(root, path, (root / path).lstat(), line)


def _obstacles(root: Path, steps: Mapping[str, Difference]) -> Iterator[str]:
    """The user's files, ignored ones included, that stand where a directory or a file must go."""
    removed = {path for path, step in steps.items() if step.new.mode == ABSENT}
    for path in steps.keys() - removed:
        blocking = next((parent for parent in parents_of(path) if holds_file(root, parent)), None)
        if blocking is None:
            yield from (inside for inside in _files_below(root, path) if inside not in removed)
        elif blocking not in removed:
            yield blocking


def _files_below(root: Path, path: str) -> Iterator[str]:
    if not (root / path).is_symlink():
        for directory, directories, files in os.walk(root / path):
            links = [name for name in directories if os.path.islink(os.path.join(directory, name))]
            yield from (os.path.relpath(os.path.join(directory, name), root) for name in files + links)


def _require_writable(root: Path, paths: Collection[str]) -> None:
    for path in paths:
        directory = next(parent for parent in (root / path).parents if parent.is_dir())
        if not os.access(directory, os.W_OK | os.X_OK):
            raise RefusedError(f"Cannot write to {directory}. Nothing was touched. Check its permissions.")


def _write(git: Git, root: Path, steps: Mapping[str, Difference]) -> None:
    """Every file is written aside first, so a filter that fails or a full disk costs the user nothing."""
    removed = {path for path, step in steps.items() if step.new.mode == ABSENT}
    written = sorted(steps.keys() - removed)
    with tempfile.TemporaryDirectory(dir=root, prefix=".covey-apply-") as aside:
        git.run("checkout-index", f"--prefix={aside}/", "-z", "--stdin", stdin=join_nul(written))
        for path in removed:
            _remove(root, path)
        for path in written:
            if (root / path).is_dir() and not (root / path).is_symlink():
                shutil.rmtree(root / path)  # Only empty directories: a file in it was an obstacle.
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            os.replace(os.path.join(aside, path), root / path)
    sync_paths(root, steps)


def _remove(root: Path, path: str) -> None:
    if holds_file(root, path):
        (root / path).unlink()
    # Like git, leave no directory that only the removed files kept, and keep a filled submodule.
    for directory in reversed([*parents_of(path), path]):
        with suppress(OSError):
            (root / directory).rmdir()
