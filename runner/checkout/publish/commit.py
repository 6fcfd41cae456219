"""Sends a candidate to its branch, without force."""

import re
from dataclasses import replace

from runner.base.locks import flocked
from runner.base.sending import sending
from runner.checkout.core.git import GitError
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import HEADS, Source
from runner.checkout.publish.branches import fetch_branch, is_ancestor
from runner.checkout.publish.candidate import Candidate, authored
from runner.checkout.publish.pushes import BranchRecord, Push, pushes_of, record_push
from runner.checkout.sources.remote import ATTEMPTS, connected, explained, is_transient, list_refs

_MOVED = ("[rejected]", "but expected", "already exists")
# The server refused it, or git failed at its first contact, before it sent anything.
_NO_EFFECT = re.compile(
    r"(?m)^ ! \[(remote )?rejected\]|^fatal: (unable to access '|Could not read from remote repository"
    r"|Authentication failed|could not read Username)"
)


def send(checkout: Checkout, source: Source, branch: str, candidate: Candidate) -> bool:
    """False where the branch has moved since the candidate was built."""
    record = BranchRecord(checkout.state, source.url, branch)
    push = Push(branch, candidate.commit, candidate.offered, target=candidate.target)
    with flocked(record.path.with_suffix(".lock")):
        if candidate.commit != candidate.tip:
            record.add(push.commit, push.target, is_new=not candidate.tip)
            record_push(checkout, push)
            if not _push(checkout, source, push):
                return False
        record_push(checkout, replace(push, confirmed=True))
    return True


def has_landed(checkout: Checkout, source: Source, branch: str, commit: str) -> bool:
    """For a push whose answer never came."""
    tip = fetch_branch(checkout, source, list_refs(source), branch)
    if not (tip and is_ancestor(checkout.git, commit, tip)):
        return False
    for push in pushes_of(checkout):
        if (push.branch, push.commit, push.confirmed) == (branch, commit, False):
            record_push(checkout, replace(push, confirmed=True))
    return True


def _push(checkout: Checkout, source: Source, push: Push) -> bool:
    """To send the same commit again does no harm."""
    for attempt in range(1, ATTEMPTS + 1):
        try:
            git = connected(checkout.git, source)
            with sending(_had_no_effect):
                git.run("push", "--", source.url, f"{push.commit}:{HEADS}{push.branch}")
            break
        except GitError as error:
            is_declined = "declined" in error.stderr
            if not is_declined and any(sign in error.stderr for sign in _MOVED):
                return has_landed(checkout, source, push.branch, push.commit)
            if is_declined or attempt == ATTEMPTS or not is_transient(error):
                raise explained(error, source, "push to") from None
    return True


def _had_no_effect(error: Exception) -> bool:
    return isinstance(error, GitError) and bool(_NO_EFFECT.search(error.stderr))


def push_receipt(checkout: Checkout, source: Source, commit: str, envelope: bytes) -> None:
    """As the one file of a commit of its own, under a ref that names the commit it is for."""
    git = checkout.git
    blob = git.text("hash-object", "-w", "--stdin", stdin=envelope)
    tree = git.text("mktree", stdin=f"100644 blob {blob}\treceipt.json\n".encode())
    holder = authored(git, source, tree, [], f"Receipt of {commit}")
    try:
        connected(git, source).run("push", "--", source.url, f"+{holder}:refs/covey/receipts/{commit}")
    except GitError as error:
        raise explained(error, source, "push the receipt to") from None
