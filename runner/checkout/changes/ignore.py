"""Asks git which paths are ignored, in a private tree that holds nothing but the rules."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from runner.checkout.core.git import Git, join_nul, split_nul
from runner.checkout.core.trees import parents_of


class IgnoreRules:
    def __init__(self, git: Git, root: Path, files: Mapping[str, str]) -> None:
        """`files` has each .gitignore by its directory, and may grow between questions."""
        self._git = git.in_tree(root)
        self._root = root
        self._files = files
        self._written: set[str] = set()

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Those of the paths that are ignored. A directory's ends with a slash."""
        parents = {path.rstrip("/").rpartition("/")[0] for path in paths}
        above = {"", *(f"{name}/" for parent in parents if parent for name in parents_of(f"{parent}/"))}
        ruled = above & self._files.keys()
        if not paths or not ruled:
            return set()
        # A directory can have taken the place of a baseline's .gitignore; the rules then keep it.
        for directory in sorted(ruled - self._written):
            with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                (self._root / directory).mkdir(parents=True, exist_ok=True)
                (self._root / directory / ".gitignore").write_bytes(os.fsencode(self._files[directory]))
        self._written |= ruled
        for path in paths:
            # A pattern such as `build/` matches only what git sees to be a directory.
            if path.endswith("/"):
                with suppress(FileExistsError, NotADirectoryError):
                    (self._root / path).mkdir(parents=True, exist_ok=True)
        # Without `./`, a name such as `:!x` would be read as a pathspec.
        asked = {f"./{path.rstrip('/')}": path for path in paths}
        answer = self._git.run(
            "check-ignore", "--no-index", "-z", "--stdin", stdin=join_nul(asked), ok=(0, 1)
        )
        return {asked[path] for path in split_nul(answer)}
