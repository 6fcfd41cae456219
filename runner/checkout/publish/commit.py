"""From the two lists to a commit on a branch of the source."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace

from runner.base.errors import RefusedError, TargetError, UsageError
from runner.base.locks import flocked
from runner.base.text import one_line
from runner.checkout.changes.lists import compute_changes, refuse_problems
from runner.checkout.core.git import Git, GitError
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import HEADS, Source
from runner.checkout.core.trees import (
    ABSENT,
    Conflict,
    commit_tree,
    differences,
    edited_tree,
    merge,
    some,
    tree_of,
)
from runner.checkout.publish.pushes import BranchRecord, Push, pushes_of, record_push
from runner.checkout.sources.remote import ATTEMPTS, connected, explained, fetch, is_transient, list_refs
from runner.checkout.sources.revision import is_ref_name

# Git would take a branch of such a name for another ref.
_AMBIGUOUS = ("refs/", "heads/", "tags/", "remotes/", "origin/")


@dataclass(frozen=True)
class CommitPlan:
    tree: str
    """The baseline with the named changes."""
    paths: tuple[str, ...]
    """Where `tree` differs from the baseline, and what it reverts of earlier commits."""
    left_out: tuple[str, ...] = ()
    """Changed, but not named. Where an earlier commit took one, the branch keeps that version."""


def plan_commit(checkout: Checkout, changed_files: Iterable[str], deleted: Iterable[str]) -> CommitPlan:
    """Fix what a commit will hold. Later writes to the checkout do not alter it."""
    if not checkout.published:
        raise RefusedError(
            f"{checkout.ref} is on no branch or tag of the project, so a push would publish commits that no "
            "guard has seen. Check a branch out, and make the change there."
        )
    git = checkout.git
    changed, removed = set(map(_normal, changed_files)), set(map(_normal, deleted))
    earlier = {
        path for push in pushes_of(checkout) for path in differences(git, checkout.baseline, push.tree)
    }
    changes = compute_changes(checkout)
    unlisted = (changed | earlier) - set(changes.changed_files)
    hidden = tuple(path for path in changes.hidden if path.endswith("/"))
    if keep := {
        path for path in unlisted if path in earlier or path in changes.hidden or path.startswith(hidden)
    }:
        changes = compute_changes(checkout, keep=keep)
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
    if not named and not earlier:
        raise RefusedError("There is nothing to commit: both lists are empty. Name the files that changed.")
    tree = edited_tree(checkout, checkout.baseline, {path: actual[path].new for path in named})
    paths = differences(git, checkout.baseline, tree).keys()
    if displaced := paths - named:
        raise _refused(some(displaced), "must make way for a named path; name it in `deleted`")
    return CommitPlan(tree, tuple(sorted(paths | reverted)), tuple(sorted(actual.keys() - named)))


def tree_to_push(checkout: Checkout, source: Source, plan: CommitPlan, branch: str) -> str:
    """The tree that the branch would have after a push now, with what others have put there."""
    record = BranchRecord(checkout.state, source.url, branch_name(branch))
    push = _prepare(checkout, source, plan, record.branch, _own_tip(checkout, source, record), "Not pushed")
    return tree_of(checkout.git, push.commit)


def push_commit(
    checkout: Checkout,
    source: Source,
    plan: CommitPlan,
    branch: str,
    message: str,
    only_tree: str | None = None,
) -> str:
    """Put the plan on the branch, and return the commit. A second call with the same plan adds nothing."""
    if not message.strip() or "\0" in message:
        raise UsageError("The commit message is empty or holds a NUL character. Describe the change.")
    record = BranchRecord(checkout.state, source.url, branch_name(branch))
    with flocked(record.path.with_suffix(".lock")):
        for attempt in range(1, ATTEMPTS + 1):
            tip = _own_tip(checkout, source, record)
            push = _prepare(checkout, source, plan, record.branch, tip, message.strip())
            if only_tree not in (None, tree_of(checkout.git, push.commit)):
                raise RefusedError(f"The branch {record.branch} has moved since its check. Commit again.")
            if push.confirmed or _send(checkout, source, record, push, last_try=attempt == ATTEMPTS):
                record_push(checkout, replace(push, confirmed=True))
                return push.commit
    raise TargetError(f"The branch {record.branch} kept moving during the push. Try again.")


def push_receipt(checkout: Checkout, source: Source, commit: str, envelope: bytes) -> None:
    """As the one file of a commit of its own, under a ref that names the commit it is for."""
    git = checkout.git
    blob = git.text("hash-object", "-w", "--stdin", stdin=envelope)
    tree = git.text("mktree", stdin=f"100644 blob {blob}\treceipt.json\n".encode())
    holder = _commit(git, source, tree, None, f"Receipt of {commit}")
    try:
        connected(git, source).run("push", "--", source.url, f"+{holder}:refs/covey/receipts/{commit}")
    except GitError as error:
        raise explained(error, source, "push the receipt to") from None


def branch_name(branch: str) -> str:
    """The name that a push would use: without `refs/heads/`, and valid."""
    name = branch.removeprefix(HEADS)
    if not is_ref_name(name) or name.startswith(_AMBIGUOUS) or name.upper() in ("HEAD", "@"):
        raise UsageError(f"'{one_line(branch)}' is not a valid name for a branch. Use one like fix/login.")
    return name


def _own_tip(checkout: Checkout, source: Source, record: BranchRecord) -> str | None:
    """The fetched tip of a branch that the runner made, or None where there is no such branch yet."""
    refs = list_refs(source)
    defaults = [refs.head] if refs.head else [refs.unborn_head or "", "main", "master"]
    if record.branch.lower() in map(str.lower, defaults):
        raise RefusedError(f"{record.branch} is the default branch of {source.url}. Commit to a new branch.")
    if HEADS + record.branch not in refs.ids:
        return None
    if commits := record.commits():
        fetch(checkout.git, source, f"+{HEADS}{record.branch}:refs/fetched")
        tip = checkout.git.text("rev-parse", "refs/fetched")
        if any(_is_ancestor(checkout.git, commit, tip) for commit in reversed(commits)):
            return tip
    raise RefusedError(
        f"The branch {record.branch} exists, and covey-runner did not make it or it has been rewritten. "
        "Commit to a new branch."
    )


def _prepare(
    checkout: Checkout, source: Source, plan: CommitPlan, branch: str, tip: str | None, message: str
) -> Push:
    """The commit that brings the branch from what this checkout last put there to the plan."""
    git = checkout.git
    mine = (push for push in reversed(pushes_of(checkout)) if push.branch == branch)
    last = next((push for push in mine if tip and _is_ancestor(git, push.commit, tip)), None)
    base, wanted = tree_of(git, checkout.baseline), plan.tree
    if last:
        before = differences(git, base, last.tree)
        kept = {path: before[path].new for path in before.keys() & set(plan.left_out)}
        named = {path: change.new for path, change in differences(git, base, plan.tree).items()}
        base, wanted = last.tree, edited_tree(checkout, base, kept | named)
        if wanted == base:
            return replace(last, confirmed=True)
    parent = tip or checkout.upstream
    onto = tree_of(git, parent) if parent else git.text("mktree")
    tree = _rebase(
        git, base, onto, wanted, branch if tip else "the last commit, without the uncommitted changes"
    )
    if tree != onto:
        return Push(branch, _commit(git, source, tree, parent, message), wanted)
    if tip is None:
        raise RefusedError("There is nothing to commit: no file differs. Name the files that changed.")
    return Push(branch, tip, wanted, confirmed=True)


def _commit(git: Git, source: Source, tree: str, parent: str | None, message: str) -> str:
    try:
        return commit_tree(_as_author(git, source.author), tree, parent, message, source.signing_key)
    except GitError as error:
        if source.signing_key is None:
            raise
        raise UsageError(
            f"Cannot sign with {source.signing_key}: {error.reason}. Nothing was pushed. "
            "`signing_key` needs ssh-keygen, and a private key without a passphrase."
        ) from None


def _rebase(git: Git, base: str, onto: str, wanted: str, where: str) -> str:
    merged = merge(git, base, onto, wanted)
    # A merge follows renames, and would so change a path that no guard has seen.
    strays = differences(git, onto, merged.tree).keys() - differences(git, base, wanted).keys()
    if conflicts := merged.conflicts or strays:
        raise Conflict(
            f"The change is in conflict with {where}, in {some(conflicts)}. Nothing was pushed. "
            "Check that branch out afresh and redo the change, or commit to a new branch."
        )
    return merged.tree


def _send(checkout: Checkout, source: Source, record: BranchRecord, push: Push, last_try: bool) -> bool:
    """Push without force. False where it is worth looking at the branch again."""
    record.add(push.commit)
    record_push(checkout, push)
    try:
        connected(checkout.git, source).run("push", "--", source.url, f"{push.commit}:{HEADS}{push.branch}")
    except GitError as error:
        moved = any(sign in error.stderr for sign in ("[rejected]", "but expected", "already exists"))
        if last_try or "declined" in error.stderr or not (moved or is_transient(error)):
            raise explained(error, source, "push to") from None
        return False
    return True


def _is_ancestor(git: Git, commit: str, tip: str) -> bool:
    return git.succeeds("merge-base", "--is-ancestor", commit, tip)


def _as_author(git: Git, author: str) -> Git:
    name, _, rest = author.partition("<")
    name, email = name.strip(), rest.strip().removesuffix(">")
    if not name or not email:
        raise UsageError(f"The author '{one_line(author)}' is incomplete. Write it as Name <address>.")
    return git.with_env(
        GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email
    )


def _normal(path: str) -> str:
    normal = posixpath.normpath(path)
    if normal.startswith("/") or normal.partition("/")[0] in (".", ".."):
        raise _refused(path, "is not a file's path inside the checkout")
    return normal


def _refused(path: str, reason: str) -> RefusedError:
    return RefusedError(f"Cannot commit: '{one_line(path)}' {reason}. Use the paths of the latest lists.")
