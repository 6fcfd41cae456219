"""A repository's files as the leads are followed through them: those of a commit, or of a working copy."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from runner.checkout.core.blobs import blob_sizes, read_blobs
from runner.checkout.core.git import Git, split_nul
from runner.checkout.core.manifest import list_tree
from runner.checkout.core.trees import DIRECTORY, FILE, LINK, SUBMODULE

MAX_FILE_BYTES = 1 << 20


class Files(Protocol):
    @property
    def modes(self) -> Mapping[str, str]:
        """Git's mode of each file and link."""

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        """Without those above MAX_FILE_BYTES. For a link, where it points."""


class CommitFiles:
    def __init__(self, git: Git, commit: str) -> None:
        rows = {path: summary.split() for path, summary in list_tree(git, commit).items()}
        self._git = git
        self._ids = {path: row[2] for path, row in rows.items()}
        self.modes = {path: row[0] for path, row in rows.items() if row[0] not in (DIRECTORY, SUBMODULE)}

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        sizes = blob_sizes(self._git, (self._ids[path] for path in paths))
        blobs = dict(
            read_blobs(self._git, {id: size for id, size in sizes.items() if size <= MAX_FILE_BYTES})
        )
        return {path: blobs[self._ids[path]] for path in paths if self._ids[path] in blobs}


class WorkingFiles:
    """With the person's own configuration, which git ignores or keeps in its folder."""

    def __init__(self, root: Path, more: Collection[Path] = ()) -> None:
        self._root = root
        listed = split_nul(
            Git.of_user(root).run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        )
        near_the_top = [*root.glob("*"), *root.glob(".*/*"), *more]
        self.modes = {
            path: LINK if os.path.islink(root / path) else FILE
            for path in {*listed, *(os.path.relpath(path, root) for path in near_the_top)}
            if os.path.islink(root / path) or os.path.isfile(root / path)
        }

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        found = dict.fromkeys(paths, b"")
        for path in paths:
            file = self._root / path
            with suppress(OSError):
                if self.modes[path] == LINK:
                    found[path] = os.fsencode(os.path.relpath(file.parent / file.readlink(), file.parent))
                elif file.stat().st_size > MAX_FILE_BYTES:
                    del found[path]
                else:
                    found[path] = file.read_bytes()
        return found
