"""Writes the .git that people and runs find in a checkout. It stands alone, and holds no credentials."""

from collections.abc import Collection
from pathlib import Path

from runner.checkout.git import Git, join_nul, object_format
from runner.checkout.model import BASELINE_TAG, Checkout
from runner.checkout.remote import HEADS

_CONFIG = """\
[user]
\tname = covey-runner
\temail = covey-runner@localhost
[diff]
\tignoreSubmodules = all
"""


def write_history(checkout: Checkout, tree: Path, branch: str | None, depth: int) -> Git:
    """Make `tree` a repository with the baseline's files and history. A depth of 0 is all of it."""
    Git.at(tree / ".git").in_tree(tree).run(
        "init", "--quiet", "--template=", f"--object-format={object_format(checkout.baseline)}"
    )
    with (tree / ".git" / "config").open("a") as config:
        config.write(_CONFIG)
    git = Git.at(tree / ".git").in_tree(tree).with_config({"core.logAllRefUpdates": "false"})
    mirror = checkout.state.mirrors / checkout.mirrors[0]
    options = ["--quiet", "--keep", "--update-shallow", "--no-auto-gc", "--no-write-fetch-head"]
    options += [f"--depth={depth}"] if depth > 0 else []
    git.run(
        "fetch", *options, "--no-recurse-submodules", str(mirror), f"+{checkout.pin}:refs/tags/{BASELINE_TAG}"
    )
    if branch:
        git.run("symbolic-ref", "HEAD", HEADS + branch)
    git.run("update-ref", *([] if branch else ["--no-deref"]), "HEAD", checkout.baseline)
    git.run("read-tree", "--reset", "-u", checkout.baseline)
    return git


def seal_submodules(git: Git, paths: Collection[str]) -> None:
    """Keep a person's `git status` out of a repository that a run plants in a submodule's path.

    `diff.ignoreSubmodules` is not enough: .gitmodules overrides it, and a run can write that.
    """
    if paths:
        git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=join_nul(paths))
