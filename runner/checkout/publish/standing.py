"""A checkout's whole change as it stands, for a person to read. Looking leaves nothing behind."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from runner.checkout.changes.lists import DIFF, Changes, compute_changes, refuse_problems
from runner.checkout.changes.preview import diff_to_review
from runner.checkout.core.git import Git
from runner.checkout.core.layout import Checkout
from runner.checkout.core.limits import MAX_REVIEWED_BYTES, MAX_REVIEWED_FILE_BYTES
from runner.checkout.core.trees import tree_of
from runner.checkout.publish.branches import followed, is_ancestor
from runner.checkout.publish.candidate import draft_candidate
from runner.store.change import Change


@dataclass(frozen=True)
class Standing:
    tree: str
    base: str
    target: str | None
    branch: str | None
    """The one that its work is pushed to."""
    commit: str | None
    """That of the branch, where it has exactly this tree."""
    is_merged: bool
    problems: Sequence[str]
    left_out: Sequence[str]
    """Changed only by the project's setup, or hidden by an ignore rule."""
    listed: str = ""
    """The tree of the files, as a run's lists name it."""


@dataclass(frozen=True)
class _Looked(Checkout):
    """Git's new objects go to a scratch directory, or each look at a working run would fill the disk."""

    objects: Path

    @property
    def git(self) -> Git:
        config = {"core.fsync": "none", "core.bigFileThreshold": str(MAX_REVIEWED_FILE_BYTES)}
        return super().git.with_env(GIT_OBJECT_DIRECTORY=self.objects).with_config(config)


def standing_now(checkout: Checkout, pushed: Change | None) -> Standing:
    with _looking_at(checkout) as looked:
        return _standing(looked, compute_changes(looked), pushed)


def standing_change(
    checkout: Checkout, listed: Changes | None, pushed: Change | None
) -> tuple[Standing, str]:
    """What a push would leave on its branch, and the diff against the target. It asks no server."""
    with _looking_at(checkout) as looked:
        found = _standing(looked, listed or compute_changes(looked), pushed)
        return found, diff_to_review(looked, found.base, found.tree, MAX_REVIEWED_BYTES)


def standing_patch(checkout: Checkout, pushed: Change | None) -> tuple[Standing, bytes]:
    """The same change, whole and binary-safe, for `git apply` on the target."""
    with _looking_at(checkout) as looked:
        refuse_problems(changes := compute_changes(looked), "make a patch")
        found = _standing(looked, changes, pushed)
        options = ("--binary", "--full-index", "--find-renames")
        return found, looked.git.run(*DIFF, *options, found.base, found.tree)


@contextmanager
def _looking_at(checkout: Checkout) -> Iterator[Checkout]:
    with checkout.scratch() as objects:
        (objects / "info").mkdir()
        (objects / "info/alternates").write_text("../private/objects\n")
        yield _Looked(**vars(checkout), objects=objects)


def _standing(checkout: Checkout, changes: Changes, pushed: Change | None) -> Standing:
    git, last, draft = checkout.git, followed(checkout), draft_candidate(checkout, changes)
    rest = draft.problems, (*changes.from_setup, *changes.hidden), changes.tree
    if last and is_ancestor(git, last.commit, draft.base):
        # The target has all that was pushed, so against it the task would seem to have done nothing.
        if pushed and pushed.head and draft.tree in (tree_of(git, draft.base), tree_of(git, last.commit)):
            base = pushed.check.baseline if pushed.check else checkout.baseline
            return Standing(pushed.head.tree, base, pushed.target, pushed.branch, pushed.commit, True, *rest)
        if last.branch == last.target:
            last = None
    commit = last.commit if last and last.commit == draft.commit else None
    return Standing(draft.tree, draft.base, draft.target, last.branch if last else None, commit, False, *rest)
