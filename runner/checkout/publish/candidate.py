"""The one commit that is checked, judged by the guards, pushed and sealed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from runner.base.errors import RefusedError, UsageError
from runner.base.stored import digest, read_record, write_record
from runner.base.text import one_line
from runner.checkout.changes.lists import Changes
from runner.checkout.core.git import Git, GitError
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import Source
from runner.checkout.core.trees import (
    Conflict,
    commit_tree,
    differences,
    edited_tree,
    merge,
    some,
    tree_of,
    with_markers,
)
from runner.checkout.publish.branches import (
    Branches,
    followed,
    fork_point,
    is_ancestor,
    last_seen,
    merged_commit,
    merged_paths,
)
from runner.checkout.publish.plan import CommitPlan, whole_change
from runner.checkout.publish.pushes import Push, pushes_of


@dataclass(frozen=True)
class Candidate:
    commit: str
    tree: str
    base: str
    """The commit of the target branch that its tests and its paths are compared with."""
    target: str | None = None
    offered: str = ""
    """The baseline with all that this checkout puts on the branch, and nothing of others."""
    tip: str | None = None
    """That of its own branch. Where the branch has the change already, it is `commit`."""
    paths: tuple[str, ...] = ()
    """Where it differs from the target branch, and what it changes on its own."""
    problems: tuple[str, ...] = ()
    """Why it lacks some of the checkout's changes."""


def draft_candidate(checkout: Checkout, listed: Changes | None = None) -> Candidate:
    """For a check before any push: the whole change, on the branches as they were last seen."""
    git, (plan, changes), last = checkout.git, whole_change(checkout, listed), followed(checkout)
    parent, tree = last.commit if last else checkout.baseline, plan.tree
    target_tips = last_seen(checkout, last.target) if last and last.target else []
    if last:
        with suppress(Conflict):
            tree = _rebase(git, last.tree, tree_of(git, parent), _wanted(checkout, plan, last), last.branch)
    parents = [parent, *filter(None, [merged_commit(checkout, parent, target_tips)])]
    is_new = parents[1:] or tree != tree_of(git, parent)
    commit = commit_tree(git, tree, parents, "The change") if is_new else parent
    base = fork_point(git, commit, target_tips) or checkout.baseline
    target = last.target if last else checkout.ref
    problems = (*changes.problems, *_unresolved(checkout, commit, parents))
    return Candidate(commit, tree, base, target, plan.tree, problems=problems)


def merge_in(checkout: Checkout, branches: Branches) -> tuple[str | None, set[str]]:
    """The commit of the target branch that a run has merged, and the paths that it brings."""
    parent = branches.start or checkout.upstream
    merged = parent and branches.target_tip and merged_commit(checkout, parent, [branches.target_tip])
    return (merged, merged_paths(checkout.git, parent, merged)) if parent and merged else (None, set())


def build_candidate(
    checkout: Checkout,
    source: Source,
    branches: Branches,
    plan: CommitPlan,
    message: str,
    merged: str | None = None,
) -> Candidate:
    """The commit that brings the branch from what this checkout last put there to the plan."""
    if not message.strip() or "\0" in message:
        raise UsageError("The commit message is empty or holds a NUL character. Describe the change.")
    git, tip, last = checkout.git, branches.tip, _last_on(checkout, branches)
    offered, parent = (
        _wanted(checkout, plan, last) if last else plan.tree,
        branches.start or checkout.upstream,
    )
    onto = tree_of(git, parent) if parent else git.text("mktree")
    followed_branch = branches.own if tip else last and branches.target
    where = followed_branch or "the last commit, without the uncommitted changes"
    tree = _rebase(git, last.tree if last else tree_of(git, checkout.baseline), onto, offered, where)
    parents = [commit for commit in (parent, merged) if commit]
    if tree != onto or merged:
        commit = _remembered(checkout, source, tree, parents, message.strip())
    elif tip:
        commit = tip
    else:
        raise RefusedError("There is nothing to commit: no file differs. Name the files that changed.")
    if unresolved := _unresolved(checkout, commit, parents):
        raise Conflict(f"Cannot commit: {some(unresolved, '; ')}. Resolve the conflict first.")
    base = base_of(checkout, commit, branches.target_tip)
    paths = differences(git, base, commit).keys() | (_own_paths(git, tip, commit, base) if tip else set())
    return Candidate(commit, tree, base, branches.target, offered, tip, tuple(sorted(paths)))


def base_of(checkout: Checkout, commit: str, target_tip: str | None) -> str:
    found = fork_point(checkout.git, commit, [target_tip] if target_tip else [])
    return found or checkout.upstream or checkout.baseline


def authored(git: Git, source: Source, tree: str, parents: Sequence[str], message: str) -> str:
    """A commit by the project's author, signed with its key."""
    try:
        return commit_tree(_as_author(git, source.author), tree, parents, message, source.signing_key)
    except GitError as error:
        if source.signing_key is None:
            raise
        raise UsageError(
            f"Cannot sign with {source.signing_key}: {error.reason}. Nothing was pushed. "
            "`signing_key` needs ssh-keygen, and a private key without a passphrase."
        ) from None


def _last_on(checkout: Checkout, branches: Branches) -> Push | None:
    """The checkout's last push that reached the branch. A person may have rebased it since."""
    if not (tip := branches.tip):
        return branches.merged_work if branches.start else None
    mine = (push for push in reversed(pushes_of(checkout)) if push.branch == branches.own)
    return next(
        (push for push in mine if push.confirmed or is_ancestor(checkout.git, push.commit, tip)), None
    )


def _wanted(checkout: Checkout, plan: CommitPlan, last: Push) -> str:
    before, now = (differences(checkout.git, checkout.baseline, tree) for tree in (last.tree, plan.tree))
    kept = {path: before[path].new for path in before.keys() & set(plan.left_out)}
    named = {path: change.new for path, change in now.items()}
    return edited_tree(checkout, checkout.baseline, kept | named) if kept else plan.tree


def _own_paths(git: Git, tip: str, commit: str, base: str) -> set[str]:
    """What it changes on its branch, other than by taking the target's work over."""
    before = fork_point(git, tip, [base]) or base
    taken = differences(git, before, base).keys() - differences(git, before, tip).keys()
    return differences(git, tip, commit).keys() - taken


def _remembered(checkout: Checkout, source: Source, tree: str, parents: list[str], message: str) -> str:
    """A call that is repeated after its approval gets the very commit that was checked and shown."""
    path = checkout.store / "candidate.json"
    key = digest(tree, *parents, message, source.author, str(source.signing_key))
    known = read_record(path, key=str, commit=str)
    if known and known["key"] == key and (commit := checkout.git.commit_id(known["commit"])):
        return commit
    commit = authored(checkout.git, source, tree, parents, message)
    write_record(path, {"key": key, "commit": commit})
    return commit


def _unresolved(checkout: Checkout, commit: str, parents: list[str]) -> list[str]:
    if not (parents[1:] or checkout.conflict_marker.exists()):
        return []
    marked, *before = (with_markers(checkout.git, one) for one in (commit, *parents))
    return [f"{path}: holds conflict markers" for path in sorted(marked.difference(*before))]


def _rebase(git: Git, base: str, onto: str, wanted: str, where: str) -> str:
    merged = merge(git, base, onto, wanted)
    # A merge follows renames, and would so change a path that no guard has seen.
    strays = differences(git, onto, merged.tree).keys() - differences(git, base, wanted).keys()
    if conflicts := merged.conflicts or strays:
        raise Conflict(
            f"The change is in conflict with {where}, in {some(conflicts)}. Nothing was pushed. "
            "Have a sub-run resolve it, which starts from the branch as it now is, or commit to a new branch."
        )
    return merged.tree


def _as_author(git: Git, author: str) -> Git:
    name, _, rest = author.partition("<")
    name, email = name.strip(), rest.strip().removesuffix(">")
    if not name or not email:
        raise UsageError(f"The author '{one_line(author)}' is incomplete. Write it as Name <address>.")
    return git.with_env(
        GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email
    )
