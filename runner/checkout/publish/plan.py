"""From the two lists to the tree that a checkout offers."""

import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from runner.base.errors import RefusedError
from runner.base.text import one_line
from runner.checkout.changes.lists import Changes, compute_changes, refuse_problems
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import ABSENT, differences, edited_tree, some
from runner.checkout.publish.pushes import pushes_of


@dataclass(frozen=True)
class CommitPlan:
    tree: str
    """The baseline with the named changes."""
    changed_files: tuple[str, ...]
    deleted: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    """Changed, but not named. Where an earlier commit took one, the branch keeps that version."""


def whole_change(checkout: Checkout, listed: Changes | None = None) -> tuple[CommitPlan, Changes]:
    """All that is listed, but for what only the project's setup changed."""
    changes = _changes_with(checkout, _pushed_paths(checkout), listed=listed)
    actual = differences(checkout.git, checkout.baseline, changes.tree)
    undone = {path: actual[path].old for path in changes.from_setup}
    tree = edited_tree(checkout, changes.tree, undone) if undone else changes.tree
    own = (
        tuple(path for path in paths if path not in undone)
        for paths in (changes.changed_files, changes.deleted)
    )
    return CommitPlan(tree, next(own), next(own), changes.from_setup), changes


def plan_commit(
    checkout: Checkout,
    changed_files: Iterable[str] | None = None,
    deleted: Iterable[str] | None = None,
    merged: Collection[str] = (),
) -> CommitPlan:
    """Fix what a commit will hold: without lists, the whole change. Later writes do not alter it.

    The `merged` paths go in whether or not they are named, since a merge without them would undo them.
    """
    if not checkout.published:
        raise RefusedError(
            f"{checkout.ref} is on no branch or tag of the project, so a push would publish commits that no "
            "guard has seen. Check a branch out, and make the change there."
        )
    if changed_files is None and deleted is None:
        whole, changes = whole_change(checkout)
        refuse_problems(changes, "commit")
        if not merged and (whole.changed_files or whole.deleted):
            return whole
        changed_files, deleted = whole.changed_files, whole.deleted
    git, lists = checkout.git, (tuple(changed_files or ()), tuple(deleted or ()))
    changed, removed = set(map(_normal, lists[0])), set(map(_normal, lists[1]))
    earlier = _pushed_paths(checkout)
    changes = _changes_with(checkout, earlier | set(merged), changed)
    refuse_problems(changes, "commit")
    actual = differences(git, checkout.baseline, changes.tree)
    # A path that an earlier commit changed may be named although it is the baseline's again.
    reverted = earlier - actual.keys()
    named = (changed | removed) - reverted
    for path in sorted(named):
        if path not in actual:
            below = any(other.startswith(f"{path}/") for other in actual)
            raise _refused(
                path, "is a directory; name its files" if below else "did not change, or is ignored"
            )
        if actual[path].new.mode == ABSENT and path in changed:
            raise _refused(path, "was deleted; name it in `deleted`")
        if actual[path].new.mode != ABSENT and path in removed:
            raise _refused(path, "still exists; name it in `changed_files`")
    named |= actual.keys() & set(merged)
    if not named and not earlier:
        raise RefusedError("There is nothing to commit: no file has changed, or none is named.")
    tree = edited_tree(checkout, checkout.baseline, {path: actual[path].new for path in named})
    if displaced := differences(git, checkout.baseline, tree).keys() - named:
        raise _refused(some(displaced), "must make way for a named path; name it in `deleted`")
    return CommitPlan(tree, *lists, tuple(sorted(actual.keys() - named)))


def _pushed_paths(checkout: Checkout) -> set[str]:
    trees = {push.tree for push in pushes_of(checkout)}
    return {path for tree in trees for path in differences(checkout.git, checkout.baseline, tree)}


def _changes_with(
    checkout: Checkout, tracked: set[str], named: Collection[str] = (), listed: Changes | None = None
) -> Changes:
    """With those ignored files that a branch has already, and the hidden ones that are named."""
    changes = listed or compute_changes(checkout)
    folders = tuple(path for path in changes.hidden if path.endswith("/"))
    hidden = {path for path in named if path in changes.hidden or path.startswith(folders)}
    keep = (tracked | hidden) - {*changes.changed_files, *changes.deleted}
    return compute_changes(checkout, keep=keep) if keep else changes


def _normal(path: str) -> str:
    normal = posixpath.normpath(path)
    if normal.startswith("/") or normal.partition("/")[0] in (".", ".."):
        raise _refused(path, "is not a file's path inside the checkout")
    return normal


def _refused(path: str, reason: str) -> RefusedError:
    return RefusedError(f"Cannot commit: '{one_line(path)}' {reason}. Use the paths of the latest lists.")
