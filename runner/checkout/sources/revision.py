"""Finds the commit that a branch, a tag or a commit id names in a source."""

import re
from dataclasses import dataclass

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.checkout.core.git import Git
from runner.checkout.core.source import HEADS, Source
from runner.checkout.sources.remote import list_refs

TAGS = "refs/tags/"
COMMIT_ID = re.compile(r"[0-9a-fA-F]{4,64}")
_MAX_REF = 1000


@dataclass(frozen=True)
class Revision:
    ref: str
    """What the checkout is named after."""
    object_id: str | None
    """Perhaps abbreviated, or a tag's. None where the source is empty."""
    is_branch: bool
    is_head: bool
    object_format: str
    default_branch: str | None = None


def is_ref_name(name: str) -> bool:
    if not name.isprintable() or name.startswith("-") or len(name) > _MAX_REF:
        return False
    return Git.at(None).succeeds("check-ref-format", HEADS + name)


def find_revision(source: Source, ref: str | None) -> Revision:
    if ref is None:
        return _find_head(source)
    if not is_ref_name(ref):
        raise UsageError(f"'{one_line(ref)}' is not a valid ref. Name a branch, a tag or a commit id.")
    # A local clone often has a branch only as its remote's.
    prefixes = (HEADS, TAGS, "", "refs/remotes/", "refs/remotes/origin/")
    names = [prefix + ref for prefix in prefixes]
    refs = list_refs(source, *names, f"{TAGS}{ref}^{{}}")
    branch, tag = (refs.ids.get(name) for name in names[:2])
    if branch and tag and branch not in (tag, refs.ids.get(f"{TAGS}{ref}^{{}}")) and ref != refs.head:
        raise UsageError(f"{source.url} has both a branch and a tag {ref}. Name {names[0]} or {names[1]}.")
    for name in names:
        if name in refs.ids:
            is_branch = name.startswith(HEADS)
            label = name.removeprefix(HEADS) if is_branch else ref
            return Revision(
                label, refs.ids[name], is_branch, label == refs.head, refs.object_format, refs.head
            )
    if not refs.ids and ref == refs.default_branch:
        return Revision(ref, None, True, True, refs.object_format)
    if COMMIT_ID.fullmatch(ref):
        return Revision(ref, ref.lower(), False, False, refs.object_format, refs.head)
    raise no_such_ref(source, ref)


def no_such_ref(source: Source, ref: str) -> UsageError:
    return UsageError(
        f"{source.url} has no branch, tag or commit '{one_line(ref)}'. "
        "Check the name, or leave it out to get the default branch."
    )


def _find_head(source: Source) -> Revision:
    refs = list_refs(source)
    if branch := refs.default_branch:
        return Revision(branch, refs.ids.get(HEADS + branch), True, True, refs.object_format, branch)
    if detached := refs.ids.get("HEAD"):
        return Revision(detached[:12], detached, False, True, refs.object_format)
    raise UsageError(f"{source.url} has no default branch. Name the ref to check out.")
