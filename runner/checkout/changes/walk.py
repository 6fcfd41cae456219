"""Walks a checkout and finds what may differ from the manifest. Git never sees the checkout itself."""

import functools
import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from runner.base.nofollow import open_directory, read_file
from runner.checkout.changes.ignore import IgnoreRules
from runner.checkout.core import limits
from runner.checkout.core.git import Git
from runner.checkout.core.manifest import Manifest, entry_of, holds, is_directory, stamp
from runner.checkout.core.trees import DIRECTORY, parents_of

LEFT_OUT = "new files in this submodule are left out"
_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")


@dataclass
class Findings:
    candidates: dict[str, os.stat_result] = field(default_factory=dict)
    """Files and links that are new, or whose stamp differs."""
    gone: set[str] = field(default_factory=set)
    hidden: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)
    problems: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)


class _TooMany(Exception):
    pass


class Walk:
    """In here a directory's path ends with a slash, and the top's is empty."""

    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        git: Git,
        scratch: Path,
        keep: Collection[str],
        forced: Collection[str],
        *,
        trusts_stamps: bool,
    ) -> None:
        """`keep` is taken although ignored, a directory with all in it. What is `forced` counts as hidden."""
        self._root = root
        self._trusts_stamps = trusts_stamps
        self._manifest = manifest
        self._submodules = tuple(manifest.submodules)
        self._ignore_files: dict[str, str] = {}
        self._rules = IgnoreRules(git, scratch / "rules", self._ignore_files)
        self._baseline_rules = IgnoreRules(git, scratch / "baseline-rules", manifest.ignore_files)
        self._keep = set(keep)
        self._forced = set(forced)
        named = self._keep | self._forced
        self._sought = named | {f"{parent}/" for path in named for parent in parents_of(path)}
        self._entered_ignored: set[str] = set()
        self._new: dict[str, os.stat_result] = {}
        self._entries_left = limits.NEW_ENTRIES
        self._rule_bytes_left = limits.IGNORE_TOTAL_BYTES
        self._is_cache = functools.cache(self._has_cache_mark)
        self._found = Findings()

    def run(self) -> Findings:
        pending = [""]
        try:
            while pending:
                while pending:
                    pending += self._visit(pending.pop())
                pending = self._sort_new()
        except _TooMany:
            self._found.problems["."] = (
                f"more than {limits.NEW_ENTRIES} new entries; the lists are incomplete"
            )
        return self._found

    def _visit(self, directory: str) -> list[str]:
        """Compare one directory, and return the baseline's directories in it."""
        unseen = dict(self._manifest.directories.get(directory, {}))
        below = []
        try:
            with open_directory(self._root, directory) as descriptor, os.scandir(descriptor) as entries:
                for entry in entries:
                    name = entry.name
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    line = unseen.pop(name, None)
                    if name == ".gitignore" and stat.S_ISREG(status.st_mode):
                        self._read_rules(directory, status, line)
                    if (
                        line
                        and line.startswith(stamp(status))
                        and (self._trusts_stamps or holds(descriptor, name, line))
                    ):
                        continue
                    if line and is_directory(line) and stat.S_ISDIR(status.st_mode):
                        below.append(f"{directory}{name}/")
                    else:
                        self._differs(directory, name, status, line)
        except OSError as error:
            self._found.problems[directory[:-1] or "."] = f"the directory cannot be read ({error.strerror})"
            return below
        for name, line in unseen.items():
            self._lose(directory + name, line)
        return below

    def _differs(self, directory: str, name: str, status: os.stat_result, line: str | None) -> None:
        path = directory + name
        if line is not None:
            if not is_directory(line) and _is_storable(status):
                self._found.candidates[path] = status
                return
            self._lose(path, line)
        self._entries_left -= 1
        if self._entries_left < 0:
            raise _TooMany
        key = f"{path}/" if stat.S_ISDIR(status.st_mode) else path
        if directory.startswith(self._submodules):
            submodule = self._manifest.submodule_of(path) or path
            self._found.notes[submodule] = LEFT_OUT
        elif directory in self._entered_ignored and key not in self._sought:
            return
        elif name == ".git":
            if directory:
                self._found.notes[directory[:-1]] = "a nested repository; its files are taken as plain files"
        elif len(os.fsencode(path)) > limits.PATH_BYTES:
            self._found.problems[path] = f"the path is longer than {limits.PATH_BYTES} bytes"
        else:
            self._new[key] = status

    def _lose(self, path: str, line: str) -> None:
        pending = [(path, line)]
        while pending:
            path, line = pending.pop()
            if entry_of(line).mode == DIRECTORY:
                children = self._manifest.directories[f"{path}/"]
                pending += [(f"{path}/{name}", child) for name, child in children.items()]
            else:
                self._found.gone.add(path)

    def _read_rules(self, directory: str, status: os.stat_result, line: str | None) -> None:
        path = f"{directory}.gitignore"
        if line is not None and line.startswith(stamp(status)) and self._trusts_stamps:
            self._ignore_files[directory] = self._manifest.ignore_files[directory]
            return
        try:
            rules = read_file(self._root, path, min(limits.IGNORE_FILE_BYTES, self._rule_bytes_left))
        except OSError as error:
            self._found.problems[path] = f"its rules cannot be read ({error.strerror})"
        else:
            self._rule_bytes_left -= len(rules)
            self._ignore_files[directory] = os.fsdecode(rules)

    def _sort_new(self) -> list[str]:
        """Judge the new entries by the ignore rules, all in one question. Return the directories to enter."""
        new, self._new = self._new, {}
        ignored = {path for path in self._rules.ignored(new) if not self._is_kept(path)}
        self._found.ignored |= ignored
        if self._ignore_files != self._manifest.ignore_files:
            newly = ignored - self._baseline_rules.ignored(ignored)
            storable = (path for path in newly if path.endswith("/") or _is_storable(new[path]))
            self._found.hidden |= {path for path in storable if not self._is_in_cache(path)}
        self._found.hidden |= {path for path in ignored & self._forced if _is_storable(new[path])}
        enter = []
        for path, status in new.items():
            if path in ignored:
                if path.endswith("/") and path in self._sought and path.count("/") <= limits.DEPTH:
                    self._entered_ignored.add(path)
                    enter.append(path)
            elif _is_storable(status):
                self._found.candidates[path] = status
            elif stat.S_ISCHR(status.st_mode) and not status.st_rdev:
                continue  # An overlay's mark for what was removed from a layer.
            elif not path.endswith("/"):
                self._found.notes[path] = "a FIFO, socket or device, which git cannot store"
            elif path.count("/") > limits.DEPTH:
                self._found.problems[path[:-1]] = f"more than {limits.DEPTH} directories deep"
            else:
                enter.append(path)
        return enter

    def _is_in_cache(self, path: str) -> bool:
        """Whether it is, or lies in, a new directory that a tool has marked as its cache or environment."""
        folders = (f"{parent}/" for parent in parents_of(path))
        return any(self._is_cache(folder) for folder in folders if folder not in self._manifest.directories)

    def _has_cache_mark(self, folder: str) -> bool:
        try:
            with open_directory(self._root, folder) as descriptor:
                return any(
                    os.access(name, os.F_OK, dir_fd=descriptor, follow_symlinks=False) for name in _MARKS
                )
        except OSError:
            return False

    def _is_kept(self, path: str) -> bool:
        return bool(self._keep) and (
            path in self._keep or any(f"{parent}/" in self._keep for parent in parents_of(path))
        )


def _is_storable(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
