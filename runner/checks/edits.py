"""Which of the files that a change touches are tests, or say how tests are run."""

import fnmatch
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from runner.checkout.core.git import split_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import ABSENT, EXECUTABLE, FILE, Difference, Entry, differences
from runner.checks.helpers import Helpers
from runner.checks.holders import Holders, stem_of
from runner.checks.test_parts import (
    C_SUFFIXES,
    CODE_SUFFIXES,
    IMPORTED_SUFFIXES,
    is_build_file,
    is_data,
    is_manifest,
    is_test,
    may_be_a_test_program,
    may_run_tests,
    named_in,
    named_like_a_test,
    named_like_support,
)

_MOST_BYTES = 1 << 20
MOST_FILES = 200
DEFINES_A_TEST = r"^\s*((async )?def test|(it|test)(\.\w+)?\()"
_NAMED_FOR_NODE = re.compile(r"\.(test|spec)\.[cm]?[jt]sx?$")
_STARTS_TESTS = r"\bmain\s*\(|^\s*(START_)?TEST(_\w+)?\s*\("
_ASSERTS = (
    r"^\s*(from|import)\s+(static\s+)?(pytest|unittest|hypothesis|org\.(junit|assertj|hamcrest))\b"
    r"|[\"']((node:)?(assert|test)(/strict)?|chai|vitest|@jest/globals)[\"']\)?;?$"
    r"|^\s*(export )?(async )?(def|function|func) (assert|expect)|\bexpect\(.*\)\.(to|not)"
    r"|\bself\.assert[A-Z]"
)
_COMPARES = re.compile(r"(?<!git )\b(?:diff|cmp) ([^;&|\n]*)")
_MOST_PATTERNS = 20
_NAME_SCRIPTS = ("Makefile", "GNUmakefile", "justfile", "package.json", "tox.ini")


@dataclass(frozen=True)
class Edits:
    """Its members block."""

    checkout: Checkout
    base: str
    commit: str
    command: str
    on_target: Collection[str] = ()
    """The names of the tests that a run of `base` reported."""
    on_change: Collection[str] = ()
    helpers: Collection[str] = ()
    """Those of the `possible_helpers` that count as tests."""
    _are_modules: dict[str, bool] = field(default_factory=dict, init=False)

    @cached_property
    def before(self) -> Holders:
        return Holders(self.checkout, self.base, self.on_target)

    @cached_property
    def after(self) -> Holders:
        return Holders(self.checkout, self.commit, self.on_change)

    @cached_property
    def changed(self) -> dict[str, Difference]:
        return differences(self.checkout.git, self.base, self.commit)

    @cached_property
    def tests(self) -> set[str]:
        programs = (path for path in self.changed if may_be_a_test_program(path) and self._is_program(path))
        is_script = {
            path
            for path, (old, _) in self.changed.items()
            if may_run_tests(path) and not is_test(path) and _is_script(path, old) and path in self._called
        }
        named = {path for path in self.changed if is_test(path) and not self._is_module(path)}
        return {
            *named,
            *(path for path in self.changed.keys() - named if self._side(path).is_test_file(path)),
            *is_script,
            *self._compared,
            *programs,
            *(path for path in self.changed if not is_test(path) and self._is_support(path)),
            *filter(Helpers(self.before).includes, self._old_code),
            *self.helpers,
        }

    def possible_helpers(self) -> list[str]:
        """Of these, only a run without their change tells whether it hides one to other code."""
        code = [path for path in self.changed.keys() - self.tests if path.endswith(CODE_SUFFIXES)]
        old = (path for path in self._old_code if path in code and len(code) > 1)
        return list(filter(Helpers(self.before).may_include, old))

    @cached_property
    def build_files(self) -> list[str]:
        return [path for path in self.changed if is_build_file(path) and path not in self.tests]

    def not_collected(self) -> list[str]:
        """The new files with tests that no runner reported, and that no other file imports."""
        collected = _files_of(self.on_change)
        added = (path for path in self.tests - collected if self.changed[path].old.mode == ABSENT)
        return [
            path
            for path in sorted(added)[:MOST_FILES]
            if path.endswith(IMPORTED_SUFFIXES)
            and (_NAMED_FOR_NODE.search(path) or self.after.matching(DEFINES_A_TEST, f":(literal){path}"))
            and not (path.endswith("conftest.py") or self.after.importers(path))
        ]

    def not_reached(self, gone: Collection[str], with_old_tests: Collection[str]) -> list[str]:
        """The untouched test files of which nothing is reported any more, not even a skip."""
        silent = _files_of(gone) - _files_of(self.on_change) - _files_of(with_old_tests) - self.changed.keys()
        return sorted(path for path in silent if path.endswith(IMPORTED_SUFFIXES) and self._is_test(path))

    def drops_a_test(self) -> bool:
        """Whether a test's source is deleted, or a build file names it no more. For an unknown runner."""
        git, sources = self.checkout.git, (*C_SUFFIXES, *IMPORTED_SUFFIXES, ".sh", ".bats")
        if any(self.changed[path].new.mode == ABSENT and path.endswith(sources) for path in self.tests):
            return True
        old, new = (
            set(re.findall(r"[\w-]+", "\n".join(git.text("cat-file", "blob", blob) for blob in blobs)))
            for blobs in map(self._blobs_of_build_files, (0, 1))
        )
        names = split_nul(git.run("ls-tree", "-rz", "--name-only", self.base)) if old - new else []
        tests = (
            name
            for name in names
            if name.endswith(sources) and (is_test(name) or may_be_a_test_program(name))
        )
        return not (old - new).isdisjoint(map(stem_of, tests))

    def _blobs_of_build_files(self, side: int) -> list[str]:
        entries = (self.changed[path][side] for path in self.build_files)
        return [entry.id for entry in entries if entry.mode in (FILE, EXECUTABLE) and self.is_small(entry.id)]

    @cached_property
    def _compared(self) -> set[str]:
        """The changed files of the target that the check holds an output against."""
        old = [path for path, (before, _) in self.changed.items() if before.mode != ABSENT]
        if not (data := [path for path in old if not path.endswith(CODE_SUFFIXES)]):
            return set()
        calls = _COMPARES.findall("\n".join([self.command, *self._called.values()]))
        names = {posixpath.basename(word) for word in re.findall(r"[\w./-]+", " ".join(calls))}
        return {path for path in data if posixpath.basename(path) in names and not is_build_file(path)}

    @cached_property
    def _called(self) -> dict[str, str]:
        """The target's scripts and build files that the check names, or that one of those names, as texts."""
        git, found = self.checkout.git, dict[str, str]()
        entries = differences(git, git.text("mktree"), self.base)
        folders = ["", *re.findall(r"\bcd '?(?:\./)?([\w./-]+)", self.command)]
        names = (*_NAME_SCRIPTS, *named_in(self.command))
        waiting = [posixpath.join(folder, name) for folder in dict.fromkeys(folders) for name in names]
        patterns: set[str] = set()
        while waiting and len(found) < MOST_FILES:
            if "*" in (path := waiting.pop()) and len(patterns) < _MOST_PATTERNS and path not in patterns:
                patterns.add(path)
                waiting += fnmatch.filter(entries, path)[:MOST_FILES]
            if path in found or path not in entries:
                continue
            entry = entries[path].new
            if posixpath.basename(path) in _NAME_SCRIPTS or is_build_file(path) or _is_script(path, entry):
                is_readable = entry.mode in (FILE, EXECUTABLE) and self.is_small(entry.id)
                found[path] = git.text("cat-file", "blob", entry.id) if is_readable else ""
                named = named_in(found[path])
                waiting += [*named, *(posixpath.join(posixpath.dirname(path), name) for name in named)]
        return found

    def _is_program(self, path: str) -> bool:
        return bool(self._side(path).matching(_STARTS_TESTS, f":(literal){path}"))

    def _is_test(self, path: str) -> bool:
        return is_test(path) or self._side(path).is_test_file(path)

    def _side(self, part: str) -> Holders:
        """The target says what a file or folder is, unless it is new."""
        return self.before if part in self.before.files else self.after

    def _is_module(self, path: str) -> bool:
        """Whether code imports it, though it is named like a test. A change cannot make a test into one."""
        if not (path.endswith(IMPORTED_SUFFIXES) and (part := named_like_a_test(path))):
            return False
        if part not in self._are_modules:
            is_imported = not all(map(self._is_test, self._side(part).importers(part)))
            self._are_modules[part] = (part == path or part not in self.before.files) and is_imported
        return self._are_modules[part]

    def _is_support(self, path: str) -> bool:
        """Whether only tests name it, and it is a helper or data of theirs. Code under test is neither."""
        if is_build_file(path) or is_manifest(path):
            return False
        part = named_like_support(path)
        users = self._side(part or path).users(part or path) if part or path in self._may_be_support else []
        is_used = bool(users) if part else any(map(self._is_test, users))
        return is_used and all(self._is_test(one) or is_build_file(one) for one in users)

    @cached_property
    def _may_be_support(self) -> set[str]:
        """The target's changed files that hold data, or that use a test framework."""
        old = [path for path, (before, _) in self.changed.items() if before.mode != ABSENT]
        code = {path for path in old if path.endswith(CODE_SUFFIXES)}
        asserting = code.intersection(self.before.matching(_ASSERTS)) if code else set()
        return asserting.union([path for path in old if is_data(path)][:MOST_FILES])

    @cached_property
    def _old_code(self) -> list[str]:
        old = (path for path, (before, _) in self.changed.items() if before.mode != ABSENT)
        return [
            path for path in old if path.endswith((*IMPORTED_SUFFIXES, ".go", ".rs")) and not is_test(path)
        ][:MOST_FILES]

    def is_small(self, blob: str) -> bool:
        return int(self.checkout.git.text("cat-file", "-s", blob)) <= _MOST_BYTES


def _files_of(tests: Collection[str]) -> set[str]:
    return {name.partition("::")[0] for name in tests}


def _is_script(path: str, entry: Entry) -> bool:
    is_named_so = path.endswith((".sh", ".bash", ".py", ".js", ".mjs", ".cjs"))
    return entry.mode == EXECUTABLE or (entry.mode != ABSENT and is_named_so)
