"""The changed files that no test run can have covered, and the tests that were left out."""

import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from runner.base.text import one_line
from runner.checkout.core.git import split_nul
from runner.checkout.core.trees import ABSENT
from runner.checks.edits import DEFINES_A_TEST
from runner.checks.mixes import Mixes
from runner.environments.baseline import above
from runner.environments.environment import Covered, Environment
from runner.environments.guess import is_sample
from runner.reports.report import Report


class _Language(NamedTuple):
    suffixes: tuple[str, ...]
    runners: tuple[str, ...]
    built_by: tuple[str, ...] = ()
    """With one of these above it, it may be compiled into what the tests of another language load."""
    manifests: str = "$^"
    tests: str = "$^"
    """The names of its test files, where a test's name starts with its file."""


_EXTENSIONS = ("setup.py", "meson.build", "build.rs", "binding.gyp", "go.mod")
_LANGUAGES = {
    "python": _Language(
        (".py", ".pyx"),
        ("pytest", "unittest", "django"),
        manifests=r"pyproject\.toml|.*requirements.*\.txt|Pipfile.*|(uv|poetry|pdm)\.lock|setup\.cfg",
        tests=r"(test_.*|.*_test|tests)\.py",
    ),
    "rust": _Language(
        (".rs",), ("cargo", "nextest"), ("pyproject.toml", "setup.py", "package.json"), r"Cargo\..*"
    ),
    "go": _Language((".go",), ("go",), manifests=r"go\.(mod|sum|work)"),
    "node": _Language(
        (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte"),
        ("jest", "vitest", "mocha", "node", "bun", "ava", "jasmine", "tap", "tape"),
        manifests=r"package.*\.json|(yarn|bun)\.lockb?|pnpm-.*|tsconfig.*",
        tests=r".*[.-](test|spec)\.[cm]?[jt]sx?",
    ),
    "jvm": _Language(
        (".java", ".kt", ".scala", ".groovy"), ("maven", "gradle"), manifests=r"pom\.xml|.*\.gradle.*"
    ),
    "c": _Language(
        (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp"),
        ("ctest", "meson", "automake"),
        _EXTENSIONS,
        r"CMakeLists\.txt|meson\.build",
    ),
    "ruby": _Language((".rb",), ()),
    "php": _Language((".php",), ()),
    "other": _Language((".cs", ".swift", ".ex", ".exs", ".dart"), ()),
}
RUNNERS = {name: {*language.runners} for name, language in _LANGUAGES.items() if language.runners}
_NAME_FILES = RUNNERS["python"] | RUNNERS["node"]
"""The runners whose tests' names start with their file."""
_SHELL_TESTS = re.compile(r"(.*/)?tests?/(.*/)?(test[_-][^/]*\.sh|[^/]*[_-]test\.sh|[^/]*\.bats)")
_CI_FILE = re.compile(r"\.(github|gitea|forgejo)/(workflows|actions)/.*\.ya?ml|\.gitlab-ci\.yml")
"""The check follows the target branch's, so a change to one is not tried."""
_PROSE = (".md", ".rst")
# Beside a runner that the host knows, make or a script may start one that it does not.
_OTHER_STEPS = re.compile(r"[\n;&(]\s*(make|npm|\./|(ba)?sh )|\b(make|npm)\b.*(\n|&&|;).")


def runners_of(report: Report) -> set[str]:
    return {name.lower().partition(":")[0].partition(" ")[0] for name in report.runners}


def unchecked(
    changed: Iterable[str], report: Report, names: Collection[str], has_other_steps: bool
) -> list[str]:
    """`names` are the repository's files. What an unknown runner covers cannot be told."""
    runners = runners_of(report)
    if not runners or "junit" in runners or has_other_steps:
        return sorted(report.left_out)
    idle = {name for name, language in _LANGUAGES.items() if runners.isdisjoint(language.runners)}
    uncovered = (path for path in changed if _language_of(path) in idle and not _is_built_in(path, names))
    return sorted({*uncovered, *report.left_out})


@dataclass(frozen=True)
class Coverage:
    """Of one run of a check. Its members block."""

    environment: Environment
    mixes: Mixes
    report: Report

    def unchecked(self) -> list[str]:
        mixes, report, parts = self.mixes, self.report, self.environment.parts
        present = [path for path, change in mixes.changed.items() if change.new.mode != ABSENT]
        has_other_steps = bool(_OTHER_STEPS.search(mixes.command))
        names_files = bool(report.runners) and runners_of(report) <= _NAME_FILES
        found = {*unchecked(present, report, self._files, has_other_steps), *self.in_parts_left_out}
        found.update(mixes.not_collected() if names_files and not has_other_steps else ())
        if self.environment.is_plain:
            found.update(path for path in present if self._is_in_no_part(path))
            found.update(() if has_other_steps else self._shell_tests_left_out())
        found.update(filter(_CI_FILE.fullmatch, mixes.changed if parts else ()))
        for part in parts:
            found.update(part.not_run)
            if part.lacks and not part.left_out and report.named("skipped"):
                found.add(f"skipped tests, perhaps for lack of {one_line('; '.join(part.lacks), 200)}")
            if part.left_out:
                own = [path for path in self._test_files if self._part_of(path) == part]
                found.update(own or [f"{part.folder or '.'}/ ({part.name})"])
        return sorted(found | self._not_run() if parts else found)

    @cached_property
    def in_parts_left_out(self) -> dict[str, Covered]:
        """The changed files whose own tests the check does not run, each with its part."""
        parts = {path: self._part_of(path) for path in self.mixes.changed if not path.endswith(_PROSE)}
        return {path: part for path, part in parts.items() if part and part.left_out}

    def _part_of(self, path: str) -> Covered | None:
        """The nearest of its language. A file of no language is a part's if no other has that folder."""
        language, folders = _language_of(path, or_manifest=True), [*above(path)]
        near = [
            one for one in self.environment.parts if one.folder in folders and language in ("", one.language)
        ]
        nearest = [one for one in near if len(one.folder) == max(len(other.folder) for other in near)]
        if not language and not any(one.folder for one in nearest):
            return None
        return min(nearest, key=lambda one: bool(one.left_out), default=None)

    def _is_in_no_part(self, path: str) -> bool:
        return bool(_language_of(path)) and not self._part_of(path) and not _is_built_in(path, self._files)

    def _shell_tests_left_out(self) -> list[str]:
        """As where CI's job could not be used, and the language's own runner stands in for it."""
        named = (path for path in self._files if _SHELL_TESTS.fullmatch(path) and not is_sample(path))
        return [path for path in named if posixpath.basename(path) not in self.mixes.command]

    def _not_run(self) -> set[str]:
        """The test files that a detected check passes over, as where CI's job runs only some."""
        runners, collected = runners_of(self.report), {name.partition("::")[0] for name in self.report.tests}

        def is_known(path: str) -> bool:
            has_run = not runners.isdisjoint(RUNNERS[_language_of(path)])
            return has_run or (self.environment.is_plain and not self._part_of(path))

        # A test of an installed package, or of compiled sources, is named by another path.
        stems = {posixpath.basename(path).rpartition(".")[0] for path in collected - self._files}
        missing = [path for path in self._test_files if path not in collected and is_known(path)]
        missing = [path for path in missing if posixpath.basename(path).rpartition(".")[0] not in stems]
        patterns = {f"*{posixpath.splitext(path)[1]}" for path in missing}
        return {*missing} & {*self.mixes.after.matching(DEFINES_A_TEST, *patterns)} if missing else set()

    @cached_property
    def _files(self) -> set[str]:
        return set(split_nul(self.mixes.checkout.git.run("ls-tree", "-rz", "--name-only", self.mixes.commit)))

    @cached_property
    def _test_files(self) -> list[str]:
        named = re.compile("|".join(language.tests for language in _LANGUAGES.values()))
        return [
            path for path in self._files if named.fullmatch(posixpath.basename(path)) and not is_sample(path)
        ]


def _language_of(path: str, *, or_manifest: bool = False) -> str:
    for name, language in _LANGUAGES.items():
        if path.endswith(language.suffixes) or (
            or_manifest and re.fullmatch(language.manifests, posixpath.basename(path))
        ):
            return name
    return ""


def _is_built_in(path: str, names: Collection[str]) -> bool:
    builders = _LANGUAGES[_language_of(path)].built_by
    return any(posixpath.join(folder, name) in names for folder in above(path) for name in builders)
