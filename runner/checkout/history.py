"""Writes the .git that people and runs find in a checkout. It stands alone, and holds no credentials."""

import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner.base.text import one_line
from runner.checkout.changes.stage import filters_of
from runner.checkout.core.git import Git, join_nul, object_format, split_nul
from runner.checkout.core.layout import BASELINE_REF, Checkout
from runner.checkout.core.source import HEADS
from runner.checkout.core.trees import some
from runner.checkout.sources.revision import Revision

_ORIGIN = "refs/remotes/origin/"
_TAG_REACH = 3
"""How many times the depth a checkout may have, to hold the nearest tag."""
_FETCH = (
    "--quiet",
    "--keep",
    "--update-shallow",
    "--no-auto-gc",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
)
_CONFIG = """\
[user]
\tname = covey-runner
\temail = covey-runner@localhost
[core]
\tfsync = loose-object,reference,index
\tfsyncMethod = batch
[diff]
\tignoreSubmodules = all
"""


def write_history(checkout: Checkout, tree: Path, revision: Revision, depth: int) -> Git:
    """Make `tree` a repository with the baseline's files and history. A depth of 0 is all of it."""
    Git.at(tree / ".git").in_tree(tree).run(
        "init", "--quiet", "--template=", f"--object-format={object_format(checkout.baseline)}"
    )
    with (tree / ".git" / "config").open("a") as config:
        config.write(_CONFIG)
    for name in ("hooks", "info"):
        (tree / ".git" / name).mkdir()
        (tree / ".git" / name).chmod(0o755)
    git = Git.at(tree / ".git").in_tree(tree).with_config({"core.logAllRefUpdates": "false"})
    mirror = checkout.state.mirrors / checkout.mirrors[0]
    branch = revision.ref if revision.is_branch else None
    with ThreadPoolExecutor(1) as pool:
        # Straight from the mirror, so that the files need not wait for the history.
        from_mirror = git.with_env(GIT_OBJECT_DIRECTORY=mirror / "objects")
        files = pool.submit(from_mirror.run, "read-tree", "--reset", "-u", checkout.baseline)
        _fetch_history(git.without_syncing_refs(), checkout, revision, depth)
        files.result()
    if (tree / ".git" / _ORIGIN / (revision.default_branch or "HEAD")).is_file():
        git.run("symbolic-ref", f"{_ORIGIN}HEAD", f"{_ORIGIN}{revision.default_branch}")
    if branch:
        git.run("symbolic-ref", "HEAD", HEADS + branch)
    git.run("update-ref", *([] if branch else ["--no-deref"]), "HEAD", checkout.baseline)
    return git


def _fetch_history(git: Git, checkout: Checkout, revision: Revision, depth: int) -> None:
    mirror = checkout.state.mirrors / checkout.mirrors[0]
    options = [f"--depth={_reaching_a_tag(Git.at(mirror), checkout.baseline, depth)}"] if depth > 0 else []
    branches = _branches(
        Git.at(mirror), revision.ref if revision.is_branch else None, revision.default_branch
    )
    git.run(
        "fetch",
        *_FETCH,
        *options,
        "--update-head-ok",
        str(mirror),
        f"+{checkout.pin}:{BASELINE_REF}",
        *branches,
    )


def bring_commits(git: Git, checkout: Checkout, *refspecs: str) -> None:
    """Fetch commits that only the host's own directory of the checkout has."""
    git.with_config({"core.logAllRefUpdates": "false"}).run(
        "fetch", *_FETCH, "--no-tags", str(checkout.private_dir), *refspecs
    )


def _reaching_a_tag(mirror: Git, commit: str, depth: int) -> int:
    """A build may take its version from `git describe`, so the history goes back to a tag that is near."""
    described = re.search(r"-(\d+)-g\w+$", mirror.text("describe", "--tags", "--long", commit, ok=(0, 128)))
    needed = int(described[1]) + 1 if described else 0
    return needed if depth < needed <= _TAG_REACH * depth else depth


def _branches(mirror: Git, own: str | None, default: str | None) -> list[str]:
    """Those that a review compares with, as a clone has them. In a working copy HEAD is not the default."""
    wanted = {HEADS + name for name in (own, default, "main", "master") if name}
    refspecs = []
    for ref in wanted & set(mirror.text("for-each-ref", "--format=%(refname)", *wanted).split("\n")):
        name = ref.removeprefix(HEADS)
        refspecs += [f"+{ref}:{_ORIGIN}{name}", *([] if name == own else [f"+{ref}:{ref}"])]
    return refspecs


def leave_submodules(tree: Path, names: Iterable[str]) -> None:
    """Make `git submodule update` skip them. Their files are there, and it could not clone them."""
    with (tree / ".git" / "config").open("a", errors="surrogateescape") as config:
        for name in names:
            quoted = re.sub(r'(["\\])', r"\\\1", name)
            config.write(f'[submodule "{quoted}"]\n\tupdate = none\n')


def filter_notes(git: Git) -> list[str]:
    """Tell the user of files that have a git filter, since the host runs none."""
    by_filter: dict[str, list[str]] = {}
    for path, name in filters_of(git, split_nul(git.run("ls-files", "-z")), "--cached").items():
        by_filter.setdefault(name, []).append(path)
    return [
        f"Git LFS files are pointers in this checkout, and cannot be changed: {some(paths)}."
        if name == "lfs"
        else f"The filter {one_line(name, 60)} is not run, so these files cannot be changed: {some(paths)}."
        for name, paths in list(by_filter.items())[:10]
    ]


def seal_submodules(git: Git, paths: Collection[str]) -> None:
    """Keep a person's `git status` out of a repository that a run plants in a submodule's path.

    `diff.ignoreSubmodules` is not enough: .gitmodules overrides it, and a run can write that.
    """
    if paths:
        git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=join_nul(paths))
