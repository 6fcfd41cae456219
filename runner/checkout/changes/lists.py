"""The change lists and the patch: the working tree against the baseline that the host stored."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from runner.base.disk import keeps_change_times
from runner.base.errors import RefusedError
from runner.base.nofollow import read_file
from runner.base.stored import read_record
from runner.checkout.changes.stage import add_to_index, copy_out, filter_problem, filters_of, is_unchanged
from runner.checkout.changes.walk import Findings, Walk
from runner.checkout.core import limits
from runner.checkout.core.access import open_top
from runner.checkout.core.git import Git, join_nul, split_nul
from runner.checkout.core.layout import FORCE_ADDED, Checkout
from runner.checkout.core.lost_files import is_cut_short, restore_lost_files
from runner.checkout.core.manifest import Manifest, read_manifest
from runner.checkout.core.trees import ABSENT, differences, some
from runner.store.run_state import ChangeLists

DIFF = ("diff-tree", "-p", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
# A filter that only the change names is set up nowhere, so git passes over it. With these that is a loss.
_VITAL = re.compile("lfs|crypt|secret|sops")


@dataclass(frozen=True)
class Changes:
    changed_files: tuple[str, ...]
    deleted: tuple[str, ...]
    hidden: tuple[str, ...]
    """New, but kept out by a new ignore rule, or ignored and force-added. A directory ends with a slash."""
    problems: tuple[str, ...]
    """`path: reason` for each change that `tree` lacks or misstates."""
    notes: tuple[str, ...]
    tree: str
    from_setup: tuple[str, ...] = ()
    """Those of the listed files that are still as the project's setup left them."""


def compute_changes(checkout: Checkout, keep: Collection[str] = ()) -> Changes:
    """`keep` names ignored files, or directories with a final slash, to take all the same."""
    manifest = read_manifest(checkout.store)
    open_top(checkout)
    with checkout.scratch() as scratch:
        git = replace(checkout.git, timeout=limits.GIT_SECONDS).with_env(GIT_INDEX_FILE=scratch / "index")
        forced, is_local = _force_added(checkout), keeps_change_times(checkout.state)
        found = Walk(checkout.path, manifest, git, scratch, keep, forced, trusts_stamps=is_local).run()
        if is_local and any(
            is_cut_short(seen, manifest.line(path)) for path, seen in found.candidates.items()
        ):
            restore_lost_files(checkout)
            if read_manifest(checkout.store) != manifest:
                return compute_changes(checkout, keep)
        _narrow(checkout.path, manifest, found)
        tree, unstored = manifest.tree, set[str]()
        if found.candidates or found.gone:
            shutil.copyfile(checkout.private_dir / "index", scratch / "index")
            tree, unstored = _store(checkout.path, manifest, git, scratch / "stage", found)
    changed = differences(checkout.git, manifest.tree, tree) if tree != manifest.tree else {}
    deleted = {path for path, change in changed.items() if change.new.mode == ABSENT}
    left = (read_record(checkout.setup_record) or {}).get("files", {})
    return Changes(
        changed_files=tuple(sorted(changed.keys() - deleted | unstored)),
        deleted=tuple(sorted(deleted)),
        hidden=tuple(sorted(found.hidden)),
        problems=_lines(found.problems),
        notes=_lines(found.notes),
        tree=tree,
        from_setup=tuple(path for path in sorted(changed) if left.get(path) == " ".join(changed[path].new)),
    )


def ignored_paths(checkout: Checkout) -> set[str]:
    """What is new and ignored, but not hidden. A directory ends with a slash."""
    manifest, is_local = read_manifest(checkout.store), keeps_change_times(checkout.state)
    with checkout.scratch() as scratch:
        git = replace(checkout.git, timeout=limits.GIT_SECONDS).with_env(GIT_INDEX_FILE=scratch / "index")
        found = Walk(checkout.path, manifest, git, scratch, (), (), trusts_stamps=is_local).run()
    return found.ignored - found.hidden


def make_patch(checkout: Checkout, changes: Changes) -> bytes:
    """A binary-safe patch for `git apply`; empty where nothing changed."""
    refuse_problems(changes, "make a patch")
    return checkout.git.run(*DIFF, "--binary", "--full-index", checkout.baseline, changes.tree)


def refuse_problems(changes: Changes, purpose: str) -> None:
    if changes.problems:
        raise RefusedError(
            f"Cannot {purpose} without losing work: {some(changes.problems, '; ')}. "
            "Fix or remove these paths in the checkout, then try again."
        )


def _force_added(checkout: Checkout) -> list[str]:
    """Only a hint: it can move a file that the walk finds into `hidden`, and nothing else."""
    try:
        paths = split_nul(read_file(checkout.git_dir, FORCE_ADDED, limits.HINT_BYTES))
    except OSError:
        return []
    return [path for path in paths if len(path) <= limits.PATH_BYTES and path.count("/") <= limits.DEPTH]


def _narrow(root: Path, manifest: Manifest, found: Findings) -> None:
    """Drop what was only touched, and turn changes inside submodules into problems."""
    found.candidates = {
        path: status
        for path, status in found.candidates.items()
        if not is_unchanged(root, path, status, manifest.line(path))
    }
    for path in [*found.candidates, *found.gone] if manifest.submodules else ():
        if submodule := manifest.submodule_of(path):
            found.problems[path] = f"changed inside the submodule {submodule}, which a commit cannot carry"
            found.candidates.pop(path, None)
            found.gone.discard(path)


def _store(root: Path, manifest: Manifest, git: Git, stage: Path, found: Findings) -> tuple[str, set[str]]:
    """The new tree, and the changed files that it lacks."""
    stage.mkdir()
    git = git.in_tree(stage).with_config({"index.skipHash": "true"})
    copied, problems = copy_out(root, found.candidates, stage)
    has_attributes = any(".gitattributes" in names for names in manifest.directories.values())
    # By the baseline's rules too, since a commit can leave an edit to those rules out.
    filtered = filters_of(git, copied, "--cached") if has_attributes else {}
    if found.gone:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=join_nul(found.gone))
    problems |= add_to_index(git, copied)
    stored = [path for path in copied if path not in problems]
    if has_attributes or any(os.path.basename(path) == ".gitattributes" for path in stored):
        filtered |= {path: name for path, name in filters_of(git, stored).items() if _VITAL.search(name)}
    found.problems |= problems | {path: filter_problem(name) for path, name in filtered.items()}
    return git.text("write-tree"), found.candidates.keys() - set(stored)


def _lines(reasons: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(sorted(f"{path}: {reason}" for path, reason in reasons.items()))


def lists_of(found: Changes) -> ChangeLists:
    """As the record keeps them."""
    return ChangeLists(
        found.changed_files, found.deleted, found.hidden, found.problems, found.notes, found.from_setup
    )
