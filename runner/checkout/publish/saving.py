"""Saves all that only a checkout has, before `gc` removes it."""

import os
import re
import shlex
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from runner.base.errors import RefusedError
from runner.base.nofollow import entries_below, open_file, read_file
from runner.base.stored import write_whole
from runner.checkout.changes.lists import DIFF, Changes, make_patch
from runner.checkout.changes.walk import LEFT_OUT
from runner.checkout.core.git import Git
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import differences, some
from runner.checkout.publish.apply import applied_trees
from runner.checkout.publish.branches import last_seen
from runner.checkout.publish.home_files import member, new_archive
from runner.checkout.publish.pushes import pushes_of
from runner.checkout.publish.unpushed import whole_work
from runner.checkout.publish.vouched import default_branches

_OBJECT = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,64}\.(pack|idx))")
_REF = re.compile(r"(?m)^([0-9a-f]{40}|[0-9a-f]{64}) (\S+)$")
_HEAD = re.compile(r"worktrees/[^/]+/HEAD")
_MAX_REFS_BYTES = 16 << 20
_MAX_COMMITS_BYTES = 2 << 30
_OPENING = """\
# Usage: sh {name}.restore.sh [NEW_FOLDER [URL]]
set -e
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd)
into=${{1:-restored-{name}}}
url={url}
# So that git works in the new clone, and never in a repository of the caller's.
unset CDPATH $(git rev-parse --local-env-vars)
git clone -- "${{2:-$url}}" "$into"
cd -- "$into"
"""


def save_whole(checkout: Checkout, folder: Path, prefix: str) -> bool:
    """Gives whether there was work to save, and raises rather than lose it. The caller holds the lock."""
    changes, tips = whole_work(checkout, "save it"), _own_tips(checkout)
    if submodules := [note for note in changes.notes if note.endswith(LEFT_OUT)]:
        raise RefusedError(
            f"Cannot save it without losing work: {some(submodules, '; ')}. Remove them first."
        )
    is_needed = not _is_elsewhere(checkout, changes)
    if not (is_needed or tips):
        return False
    name, steps = f"{prefix}{checkout.name}-{checkout.generation[:8]}", []
    if _save_commits(checkout, tips, folder / f"{name}.commits.tar"):
        steps.append(f'tar -xf "$here/{name}.commits.tar" -C .git  # They get refs below refs/saved/.')
    if checkout.upstream:
        steps.append(f"git checkout --detach {checkout.upstream}")
    start = checkout.upstream or checkout.git.text("mktree")
    patches = {
        "uncommitted.patch": checkout.git.run(*DIFF, "--binary", "--full-index", start, checkout.baseline),
        "patch": make_patch(checkout, changes),
    }
    for suffix, patch in patches.items():
        if patch:
            write_whole(folder / f"{name}.{suffix}", patch)
            steps.append(f'git apply --index --whitespace=nowarn "$here/{name}.{suffix}"')
    script = _OPENING.format(name=name, url=shlex.quote(checkout.url)) + "\n".join(steps)
    write_whole(folder / f"{name}.restore.sh", os.fsencode(f'{script}\necho "Restored in $PWD"\n'))
    return True


def _is_elsewhere(checkout: Checkout, changes: Changes) -> bool:
    """Whether the baseline, a push or a working copy has it, apart from what only setup changed."""
    pushed = (push.tree for push in pushes_of(checkout) if push.confirmed)
    return any(
        differences(checkout.git, tree, changes.tree).keys() <= set(changes.from_setup)
        for tree in (checkout.baseline, *pushed, *applied_trees(checkout))
    )


def _own_tips(checkout: Checkout) -> dict[str, str]:
    """By ref, the commits that runs have made. Host git never opens their .git, so it is read as files."""
    texts = []
    heads = (path for path in entries_below(checkout.git_dir, "worktrees") if _HEAD.fullmatch(path))
    for path in ("packed-refs", "HEAD", *heads, *entries_below(checkout.git_dir, "refs")):
        with suppress(OSError):
            text = os.fsdecode(read_file(checkout.git_dir, path, _MAX_REFS_BYTES))
            texts.append(text if path == "packed-refs" else f"{text[:80].strip()} {path}")
    with suppress(OSError):  # Only this log names the older stashes.
        stashes = os.fsdecode(read_file(checkout.git_dir, "logs/refs/stash", _MAX_REFS_BYTES)).splitlines()
        texts += [f"{id} stash-{place}" for place, line in enumerate(stashes) for id in line.split()[1:2]]
    tips = {name.removeprefix("refs/"): id for id, name in _REF.findall("\n".join(texts)) if ".." not in name}
    asked = "".join(f"{id}\n" for id in tips.values()).encode()
    known = Git.at(checkout.path / ".git").text("cat-file", "--batch-check", stdin=asked).splitlines()
    missing = {line.split()[0] for line in known if line.endswith(" missing")}
    return {name: id for name, id in tips.items() if id in missing}


def _save_commits(checkout: Checkout, tips: dict[str, str], path: Path) -> bool:
    """Only objects and refs, so that unpacking it in a clone sets nothing that git would run."""
    clone_has_baseline = checkout.published and checkout.baseline == checkout.upstream
    known = set(entries_below(checkout.path / ".git", "objects")) if clone_has_baseline else set()
    own = set(entries_below(checkout.git_dir, "objects")) - known if tips else set()
    with checkout.scratch() as scratch:
        if _pack_unmerged(checkout, scratch, with_branches=bool(tips)) and checkout.upstream:
            tips = tips | {"baseline": checkout.upstream}
        if not tips:
            return False
        roots = dict.fromkeys(own, checkout.git_dir) | dict.fromkeys(entries_below(scratch, ""), scratch)
        room = _MAX_COMMITS_BYTES
        with new_archive(path) as archive:
            for name in filter(_OBJECT.fullmatch, roots):
                with open_file(roots[name], name) as file:
                    if (room := room - (size := os.fstat(file.fileno()).st_size)) < 0:
                        raise RefusedError("Its commits are too large to save. Remove it by hand.")
                    archive.addfile(member(name, size), file)
            for name, id in tips.items():
                archive.addfile(member(f"refs/saved/{name}", len(id)), BytesIO(id.encode()))
    return True


def _pack_unmerged(checkout: Checkout, into: Path, *, with_branches: bool) -> bool:
    """What the work builds on and the default branch lacks, since a squash leaves nothing of a branch."""
    refs = (
        Git.at(checkout.path / ".git").text("rev-parse", "--branches", "--remotes") if with_branches else ""
    )
    bases = filter(None, map(checkout.git.commit_id, {checkout.upstream or "", *refs.split()} - {""}))
    merged = (f"^{tip}" for name in default_branches(checkout) for tip in last_seen(checkout, name))
    revisions = "".join(f"{one}\n" for one in (*bases, *merged)).encode()
    if not checkout.git.text("rev-list", "--max-count=1", "--stdin", stdin=revisions):
        return False
    (into / "objects/pack").mkdir(parents=True)
    checkout.git.run("pack-objects", "--quiet", "--revs", str(into / "objects/pack/pack"), stdin=revisions)
    return True
