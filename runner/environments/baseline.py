"""Reads files from a checkout's baseline, which no run can change."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from fnmatch import translate
from typing import Any, Self

from runner.base.errors import UsageError
from runner.base.tomlfile import TomlFile, parse_toml, require_small, to_text
from runner.checkout.core.git import split_nul
from runner.checkout.core.layout import Checkout


class BaselineFiles:
    """The files as seen from one folder, by default the top. Every path is relative to that folder."""

    def __init__(self, checkout: Checkout) -> None:
        self._git, self._commit = checkout.git, checkout.baseline
        self._tracked = frozenset(split_nul(self._git.run("ls-tree", "-rz", "--name-only", self._commit)))
        self._names = {*self._tracked, *(folder for path in self._tracked for folder in above(path))}
        self._paths = sorted(self._tracked)
        self.folder = ""
        self.contents: dict[str, bytes] = {}
        """All that was read through any of the views, by the path from the top."""

    def seen_from(self, folder: str) -> Self:
        """`folder` is a path from the top."""
        view = copy(self)
        view.folder = folder
        return view

    def upwards(self) -> list[Self]:
        """This view, and that of each folder above it."""
        return [self, *map(self.seen_from, above(self.folder))]

    def from_top(self, path: str) -> str:
        joined = posixpath.normpath(posixpath.join(self.folder, path))
        return "" if joined == "." else joined

    def __contains__(self, path: str) -> bool:
        """Whether there is such a file or folder."""
        return self.from_top(path) in self._names

    def first(self, *paths: str) -> str | None:
        return next((path for path in paths if path in self), None)

    def below(self) -> list[str]:
        """Every file in the folder, at any depth."""
        if not self.folder:
            return self._paths
        start, end = (bisect_left(self._paths, self.folder + last) for last in "/0")
        return [path[len(self.folder) + 1 :] for path in self._paths[start:end]]

    def matching(self, *patterns: str) -> list[str]:
        """The files that match such a path. A `*` stays within one name."""
        wanted = re.compile("|".join(translate(one).replace(".*", "[^/]*") for one in patterns))
        return [path for path in self.below() if wanted.match(path)]

    def anywhere(self, *patterns: str) -> list[str]:
        """The paths of the files with such a name, at any depth."""
        wanted = re.compile("|".join(map(translate, patterns)))
        return [path for path in self.below() if wanted.match(path.rpartition("/")[2])]

    def mention(self, expression: str, *patterns: str) -> bool:
        """Whether a file with such a name, at any depth, matches the POSIX expression in any letter case."""
        start = re.sub(r"[*?[\\]", r"\\\g<0>", f"{self.folder}/") if self.folder else ""
        specs = (f":(glob){start}**/{pattern}" for pattern in patterns)
        return bool(self._git.run("grep", "-liE", "-e", expression, self._commit, "--", *specs, ok=(0, 1)))

    def matches(self, expression: str, path: str) -> list[str]:
        """What matches the POSIX expression in one file, however large that is."""
        spec = f":(literal){self.from_top(path)}"
        return self._git.text(
            "grep", "-ohIE", "-e", expression, self._commit, "--", spec, ok=(0, 1)
        ).splitlines()

    def read(self, path: str) -> bytes:
        """Empty where there is no such file. A link is followed while it stays inside the commit."""
        if (path := self.from_top(path)) not in self._names:
            return b""
        if path not in self.contents:
            self.contents[path] = self._blob(path)
        return self.contents[path]

    def _blob(self, path: str) -> bytes:
        question = f"{self._commit}:{path}\n".encode(errors="surrogateescape")
        match self._git.text("cat-file", "--batch-check", "--follow-symlinks", stdin=question).split():
            case [blob, "blob", size]:
                require_small(int(size), path)
                return self._git.run("cat-file", "blob", blob)
        raise UsageError(f"{path} is no file, or is a link that leaves the repository. Put a file there.")

    def ignores(self, expression: str) -> bool:
        """Whether a .gitignore here or above has a line that matches."""
        return any(re.search(expression, view.text(".gitignore")) for view in self.upwards())

    def text(self, path: str) -> str:
        return to_text(self.read(path), self.from_top(path))

    def toml(self, path: str) -> TomlFile:
        return parse_toml(self.text(path), self.from_top(path))


def above(path: str) -> Iterator[str]:
    """The folders that hold it, the nearest first. The last is the top, which is the empty text."""
    while path:
        yield (path := path.rpartition("/")[0])


def dig(data: Any, *keys: str) -> Any:
    """The value at the end of these keys in parsed TOML or JSON, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
