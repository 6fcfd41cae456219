"""A change's two branches: its own, which the runner made, and the target that it is held against."""

import os
import re
from dataclasses import dataclass

from runner.base.errors import RefusedError, UsageError
from runner.base.nofollow import read_file
from runner.base.stored import digest
from runner.base.text import one_line
from runner.checkout.core.git import Git
from runner.checkout.core.layout import MERGED, Checkout
from runner.checkout.core.source import HEADS, Source
from runner.checkout.core.trees import differences, tree_of
from runner.checkout.publish.message import TRAILER
from runner.checkout.publish.pushes import BranchRecord, Push, pushes_of
from runner.checkout.sources.remote import Refs, fetch, list_refs
from runner.checkout.sources.revision import COMMIT_ID, TAGS, is_ref_name

# Git would take a branch of such a name for another ref.
_AMBIGUOUS = ("refs/", "heads/", "tags/", "remotes/", "origin/")


@dataclass(frozen=True)
class Branches:
    """As the remote has them now. Their commits have been fetched."""

    own: str
    tip: str | None
    """None where there is no such branch yet."""
    target: str | None
    """None for a change to a tag or a commit."""
    target_tip: str | None
    default: str | None = None
    default_tip: str | None = None
    merged_work: Push | None = None
    """The checkout's last push, where that was merged. A new branch then starts from the target."""

    @property
    def start(self) -> str | None:
        """The parent of the next commit. None where that is the commit that was checked out."""
        return self.tip or (self.target_tip if self.merged_work else None)


def branch_name(branch: str) -> str:
    """The name that a push would use: without `refs/heads/`, and valid."""
    name = branch.removeprefix(HEADS)
    if not is_ref_name(name) or name.startswith(_AMBIGUOUS) or name.upper() in ("HEAD", "@"):
        raise UsageError(f"'{one_line(branch)}' is not a valid name for a branch. Use one like fix/login.")
    return name


def look_at(
    checkout: Checkout, source: Source, branch: str, target: str | None = None, *, has_request: bool = False
) -> Branches:
    """Refuses a branch that is not the runner's. That of the task's request is, whatever its commits."""
    record = BranchRecord(checkout.state, source.url, branch_name(branch))
    refs = list_refs(source, TAGS + record.branch)
    defaults = [refs.head] if refs.head else [refs.unborn_head or "", "main", "master"]
    if record.branch.lower() in map(str.lower, defaults):
        raise RefusedError(f"{record.branch} is the default branch of {source.url}. Commit to a new branch.")
    exists = HEADS + record.branch in refs.ids
    if not exists and (TAGS + record.branch in refs.ids or _names_a_commit(checkout.git, record.branch)):
        raise RefusedError(
            f"{record.branch} names a tag or a commit of {source.url}, and whoever asks for that could get "
            "the branch instead. Choose another name."
        )
    target = (
        target
        or (record.target() if exists and record.is_own() else None)
        or _usual_target(checkout, source.url, refs)
    )
    target_tip = fetch_branch(checkout, source, refs, target) if target else None
    tip = fetch_branch(checkout, source, refs, record.branch) if has_request or record.is_own() else None
    if exists and not (tip and (has_request or _has_own_work(checkout.git, record, tip, target_tip))):
        raise RefusedError(
            f"The branch {record.branch} exists, and covey-runner did not make it or it has been rewritten. "
            "Commit to a new branch."
        )
    default = refs.default_branch
    default_tip = (
        fetch_branch(checkout, source, refs, default) if default and default != target else target_tip
    )
    return Branches(record.branch, tip, target if target_tip else None, target_tip, default, default_tip)


def fetch_branch(checkout: Checkout, source: Source, refs: Refs, branch: str) -> str | None:
    """Its tip, or None where the remote has no such branch."""
    git, ref = checkout.git, _kept_as(branch)
    if (tip := refs.ids.get(HEADS + branch)) is None:
        return None
    if tip in (git.commit_id(ref), checkout.upstream):
        git.run("update-ref", ref, tip)
        return tip
    fetch(git, source, f"+{HEADS}{branch}:{ref}")
    return git.text("rev-parse", ref)


def last_seen(checkout: Checkout, branch: str) -> list[str]:
    """The branch's tips that the checkout and its mirror have fetched. It asks no server."""
    mirror = Git.at(checkout.state.mirrors / checkout.mirrors[0])
    return [
        tip for tip in (checkout.git.commit_id(_kept_as(branch)), mirror.commit_id(HEADS + branch)) if tip
    ]


def followed(checkout: Checkout) -> Push | None:
    """The branch that its work goes on from: that of its last push, or a checked-out one of the runner's."""
    if push := next((push for push in reversed(pushes_of(checkout)) if push.confirmed), None):
        return push
    record = BranchRecord(checkout.state, checkout.url, checkout.ref)
    if not (checkout.upstream and record.is_own()):
        return None
    origin = Git.at(checkout.path / ".git").text("symbolic-ref", "refs/remotes/origin/HEAD", ok=(0, 128))
    target = record.target() or origin.removeprefix("refs/remotes/origin/") or None
    return Push(checkout.ref, checkout.upstream, tree_of(checkout.git, checkout.baseline), True, target)


def fork_point(git: Git, commit: str, target_tips: list[str]) -> str | None:
    """The newest commit of the target branch that `commit` holds."""
    return git.text("merge-base", commit, *target_tips, ok=(0, 1)) or None if target_tips else None


def merged_commit(checkout: Checkout, parent: str, target_tips: list[str]) -> str | None:
    """The commit of the target branch that a run has merged, if `parent` lacks it.

    The run's own git names it. A false claim only makes a merge that undoes the target's work, in plain view.
    """
    git = checkout.git
    try:
        commit = os.fsdecode(read_file(checkout.git_dir, MERGED, 100)).strip()
    except OSError:
        return None
    is_target = re.fullmatch(r"[0-9a-f]{40,64}", commit) and any(
        is_ancestor(git, commit, tip) for tip in target_tips
    )
    return git.commit_id(commit) if is_target and not is_ancestor(git, commit, parent) else None


def merged_paths(git: Git, parent: str, merged: str) -> set[str]:
    """What the target branch has changed since `parent` left it."""
    return set(differences(git, fork_point(git, parent, [merged]) or git.text("mktree"), merged))


def is_ancestor(git: Git, commit: str, tip: str) -> bool:
    return git.succeeds("merge-base", "--is-ancestor", commit, tip)


def _names_a_commit(git: Git, name: str) -> bool:
    return bool(COMMIT_ID.fullmatch(name) and (len(name) >= 40 or git.commit_id(name)))


def _usual_target(checkout: Checkout, url: str, refs: Refs) -> str | None:
    record = BranchRecord(checkout.state, url, checkout.ref)
    if record.is_own():
        return record.target() or refs.default_branch
    return refs.default_branch if checkout.from_head else checkout.ref


def _has_own_work(git: Git, record: BranchRecord, tip: str, target_tip: str | None) -> bool:
    """A rebase gives the runner's commits new ids, and keeps their messages."""
    if any(is_ancestor(git, commit, tip) for commit in reversed(record.commits())):
        return True
    own = [tip, f"^{target_tip}"] if target_tip else []
    return bool(own and git.text("rev-list", "--max-count=1", f"--grep=^{TRAILER}: ", *own))


def _kept_as(branch: str) -> str:
    return f"refs/covey/heads/{digest(branch)}"
