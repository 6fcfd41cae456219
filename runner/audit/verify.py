"""Holds a receipt against public keys and a repository."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runner.base.errors import UsageError
from runner.base.text import decode, one_line
from runner.checkout.core.git import Git
from runner.checkout.core.trees import tree_of
from runner.store.receipts.envelope import MAX_BYTES, RECEIPT, Json, NotValid, Verified, verified
from runner.store.receipts.keys import public_key_in
from runner.store.receipts.words import check_of_push, verdict_of

_MAX_KEY_BYTES = 1 << 16


@dataclass
class Verdict:
    problems: list[str] = field(default_factory=list)
    facts: Json = field(default_factory=dict)

    def as_json(self) -> Json:
        return {"valid": not self.problems, "problems": self.problems, **self.facts}


def verify_file(
    receipt: Path,
    key_files: Sequence[Path],
    repo: Path | None = None,
    checked: str | None = None,
    full: Path | None = None,
) -> Verdict:
    """`checked` names a commit in `repo` that must have been pushed with a tree that passed the check.

    `full` must be the receipt that this one is an extract of.
    """
    git = Git.of_user(repo) if repo else None
    if git and not (git.cwd.is_dir() and git.succeeds("rev-parse", "--git-dir")):
        raise UsageError(f"{repo} is not a git repository that this user may use. Name one with --repo.")
    try:
        keys = public_keys(key_files)
        statement, digest, _ = read_verified(receipt, keys)
        if statement["predicateType"] != RECEIPT:
            raise NotValid("It is the mark of a removed task or of a new key, and no receipt.")
        said = statement["predicate"]
        pushes, checks = said["did"]["pushes"], said["did"]["checks"]
        facts = {"digest": digest, "full": said.get("full", digest), "task": said["task"]["id"]}
        wanted = _to_compare(git, pushes, checked) if git else []
        problems = list(_against_repository(git, wanted, checks, checked)) if git else []
        if full and read_verified(full, keys).digest != facts["full"]:
            problems.append(f"{full} is not the receipt that this one was taken from.")
        return Verdict(problems, {**facts, "compared": [push["commit"] for push in wanted], "receipt": said})
    except NotValid as error:
        return Verdict([str(error)])
    except (LookupError, TypeError, AttributeError):
        return Verdict(["It is signed, but lacks a part that every receipt has."])


def read_verified(path: Path, keys: Sequence[Ed25519PublicKey]) -> Verified:
    return verified(_start_of(path, MAX_BYTES), keys)


def public_keys(files: Sequence[Path]) -> list[Ed25519PublicKey]:
    """A file may hold several, one after the other."""
    keys = []
    for path in files:
        text = decode(_start_of(path, _MAX_KEY_BYTES), "replace")
        blocks = re.findall(r"-----BEGIN [^-]*-----[^-]*-----END [^-]*-----", text)
        for block in blocks or [""]:
            if (key := public_key_in(block.encode())) is None:
                raise NotValid(
                    f"{path} holds no Ed25519 public key as PEM. `covey key` prints the install's."
                )
            keys.append(key)
    return keys


def _start_of(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _to_compare(git: Git, pushes: list[Json], checked: str | None) -> list[Json]:
    if checked is not None:
        commit = git.commit_id(checked)
        return [push for push in pushes if push["commit"] == commit][-1:]
    # A task can push to several projects, and this is one of them.
    here = {push["url"] for push in pushes if git.commit_id(push["commit"])}
    return [push for push in pushes if push["url"] in here or not here]


def _against_repository(
    git: Git, pushes: list[Json], checks: list[Json], checked: str | None
) -> Iterator[str]:
    if not pushes and checked:
        yield f"{one_line(checked, 80)} is not a commit that this task pushed."
    elif not pushes:
        yield "The receipt names no push, so nothing was compared with the repository."
    for push in pushes:
        commit, check = push["commit"], check_of_push(checks, push)
        if git.commit_id(commit) != commit:
            yield f"The repository lacks the commit {commit} of branch {push['branch']}. Try fetching it."
        elif tree_of(git, commit) != push["tree"]:
            yield f"The commit {commit} has another tree than the receipt names."
        elif checked and check is None:
            yield f"The commit {commit} was not checked."
        elif checked and check and check["passed"] is not True:
            yield f"The commit {commit} failed its check, with the verdict {verdict_of(check)}."
