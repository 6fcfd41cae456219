"""Reads the user's own working copy as their git would, and leaves its index and objects alone."""

import os
from collections.abc import Collection
from pathlib import Path

from runner.checkout.core.git import Git, join_nul, split_nul
from runner.checkout.core.trees import parents_of


def uncommitted_paths(root: Path) -> list[str]:
    """Changed, deleted and untracked files. A bare repository has none."""
    git = Git.of_user(root)
    if git.text("rev-parse", "--is-inside-work-tree") != "true":
        return []
    status = git.run(
        "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all"
    )
    # An entry that ends with a slash is a nested repository.
    return sorted({line[3:] for line in split_nul(status) if not line.endswith("/")})


def borrowed_git(root: Path, objects: Path, index: Path) -> Git:
    """The user's git, with an object store and an index of ours."""
    git = Git.of_user(root).with_env(GIT_OBJECT_DIRECTORY=objects, GIT_INDEX_FILE=index)
    return git.with_config({"core.sparseCheckout": "false", "index.sparse": "false"})


def snapshot(git: Git, base: str | None, paths: Collection[str]) -> str:
    """The tree of `base`, with these paths as they are in the working copy."""
    present = {path for path in paths if holds_file(git.cwd, path)}
    git.run("read-tree", base or "--empty")
    git.run("update-index", "--force-remove", "-z", "--stdin", stdin=join_nul(set(paths) - present))
    git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=join_nul(sorted(present)))
    return git.text("write-tree")


def holds_file(root: Path, path: str) -> bool:
    """Whether a file or a link is at this path, and not merely behind a link."""
    if any(os.path.islink(root / parent) for parent in parents_of(path)):
        return False
    return os.path.islink(root / path) or os.path.isfile(root / path)
