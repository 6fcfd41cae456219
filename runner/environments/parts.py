"""Finds the parts of a repository: each folder and language that has a setup or tests of its own."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from runner.base.text import one_line
from runner.config.environment import EnvironmentKeys
from runner.environments import python
from runner.environments.baseline import BaselineFiles, above
from runner.environments.c import SOURCES, guess_c
from runner.environments.go import guess_go
from runner.environments.guess import Guess, Part, is_sample, may_be_a_part
from runner.environments.jvm import guess_jvm
from runner.environments.node import guess_node
from runner.environments.recipes import all_of, languages_in
from runner.environments.rust import guess_rust
from runner.environments.stated.job import Command, Job
from runner.environments.stated.tasks import UNREADABLE

MOST_PARTS = 16


class _Language(NamedTuple):
    title: str
    guess: Callable[[Part], list[Guess]]
    manifests: tuple[str, ...]


_LANGUAGES = {
    "python": _Language("Python", python.guess_python, python.MANIFESTS),
    "rust": _Language("Rust", guess_rust, ("Cargo.toml",)),
    "go": _Language("Go", guess_go, ("go.mod", "go.work")),
    "jvm": _Language("the JVM", guess_jvm, ("pom.xml", "*.gradle", "*.gradle.kts")),
    "node": _Language("Node", guess_node, ("package.json",)),
    "c": _Language("C", guess_c, ("CMakeLists.txt", "meson.build", "configure.ac", "Makefile")),
}


@dataclass
class Found:
    language: str
    part: Part
    guesses: list[Guess] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    """Each with only the tests of this part."""
    problem: str = ""
    """Why it has no guess."""

    @property
    def folder(self) -> str:
        return self.part.files.folder

    @property
    def name(self) -> str:
        title = (
            _LANGUAGES[self.language].title if self.language in _LANGUAGES else self.language or "the tests"
        )
        if self.language == "c" and not self.part.files.anywhere(*SOURCES):
            title = "the build"
        return f"{title} in {self.folder}" if self.folder else title

    @property
    def has_tests(self) -> bool:
        return bool(self.jobs or any(guess.checks for guess in self.guesses))

    def guesses_for(self, job: Job) -> list[Guess]:
        """Made anew, with the job's versions and commands."""
        tests = tuple(test.text for test in job.tests)
        lines = (*(step.text for step in job.before), *tests)
        calls = tuple(call for test in job.tests for call in test.test_calls)
        part = replace(self.part, versions=job.versions, lines=lines, tests=tests, test_calls=calls)
        guesses = _found(self.language, part).guesses if self.guesses else []
        return guesses or self.guesses or [Guess(posixpath.relpath(job.file, self.folder or "."))]


def find_parts(files: BaselineFiles, checkout: str, jobs: Sequence[Job]) -> list[Found]:
    """The main ones first. Below the top, only those with tests count."""

    def part_at(folder: str) -> Part:
        return Part(files.seen_from(folder), posixpath.join(checkout, folder).rstrip("/"))

    named = {
        folder
        for job in jobs
        if job.from_ci
        for test in job.tests
        for folder in (test.folder, *above(test.folder))
    }
    found = [one for language in _LANGUAGES for one in _of_language(language, files, part_at, named)]
    # What lies inside another language's part is built by that, or is a copy of another's library.
    others = {one.folder for one in found if one.language != "c" and one.guesses and not one.guesses[0].minor}
    found = [
        one
        for one in found
        if one.language != "c" or not one.folder or others.isdisjoint([one.folder, *above(one.folder)])
    ]
    if any(one.has_tests and not one.folder and not _is_last_resort(one) for one in found):
        in_ci = {language for job in jobs if job.from_ci for language in job.languages}
        found = [one for one in found if not _is_last_resort(one) or one.language in in_ci]
    found.sort(key=lambda one: (one.language == "c", not one.guesses or one.guesses[0].minor, one.folder))
    for job in jobs:
        _hand_out(job, found, part_at)
    has_own_c = not all(map(is_sample, files.anywhere(*SOURCES)))
    if any(job.from_ci for one in found for job in one.jobs) and not has_own_c:
        # The Makefile is then only a task runner, and CI knows better.
        found = [one for one in found if one.language != "c" or one.jobs]
    return [one for one in found if one.has_tests or one.problem or not one.folder]


def _of_language(
    language: str, files: BaselineFiles, part_at: Callable[[str], Part], named: set[str]
) -> Iterator[Found]:
    folders = {"", *map(posixpath.dirname, files.anywhere(*_LANGUAGES[language].manifests))}
    taken: list[Found] = []
    for folder in sorted(folders, key=lambda folder: (folder.count("/"), folder)):
        if (folder in named or may_be_a_part(folder)) and not any(_holds(one, folder) for one in taken):
            if len(taken) >= 2 * MOST_PARTS:
                return
            if (one := _found(language, part_at(folder))).guesses or one.problem:
                taken.append(one)
                yield one


def _found(language: str, part: Part) -> Found:
    try:
        guesses = _LANGUAGES[language].guess(part)
        for one in guesses:
            EnvironmentKeys(tools=one.tools, setup=one.setup, check=all_of(one.checks), env=one.env)
    except UNREADABLE as error:
        return Found(language, part, problem=one_line(str(error), 200))
    return Found(language, part, guesses)


def _holds(one: Found, folder: str) -> bool:
    if one.folder not in above(folder):
        return False
    below = posixpath.relpath(folder, one.folder or ".")
    members = one.guesses[0].members if one.guesses else ("*",)
    # A workspace has passed over on purpose what else lies in the folders that hold its members.
    near = {member.partition("/")[0] for member in members if one.language == "node"}
    return not near.isdisjoint(above(below)) or any(
        below == member or fnmatchcase(below, member) for member in members
    )


def _is_last_resort(one: Found) -> bool:
    return bool(one.guesses) and one.guesses[0].last_resort


def _hand_out(job: Job, found: list[Found], part_at: Callable[[str], Part]) -> None:
    """Give each part the job's tests that are its own. A part is added for those that none has."""
    shares: dict[int, list[Command]] = {}
    for test in job.tests:
        told = languages_in(test.text)
        language = next((one for one in reversed(told) if one in job.languages), None) or next(
            iter(job.languages or told), ""
        )
        if (owner := _owner(test, language, found)) is None:
            if not job.from_ci and any(one.has_tests for one in found):
                continue
            found.append(owner := Found(language, part_at(test.folder)))
        shares.setdefault(found.index(owner), []).append(test)
    for index, tests in shares.items():
        owner, rest = found[index], {found[other].language for other in shares} - {found[index].language}
        # A Makefile's target is a guess already.
        if not job.from_ci and any(
            job.file == one.part.files.from_top(guess.file)
            for one in found
            for guess in one.guesses
            if one.language == "c"
        ):
            continue
        elsewhere = {found[other].folder for other in shares} - {owner.folder, *above(owner.folder)}
        before = (
            step
            for step in job.before
            if step.folder not in elsewhere and rest.isdisjoint(languages_in(step.text)[:1])
        )
        afterwards = job.afterwards if job.tests[-1] in tests else ()
        owner.jobs.append(replace(job, tests=tuple(tests), before=tuple(before), afterwards=afterwards))


def _owner(test: Command, language: str, found: list[Found]) -> Found | None:
    fitting = [one for one in found if language in ("", one.language)]
    words = {
        posixpath.normpath(posixpath.join(test.folder, word)) for word in re.findall(r"[\w./-]+", test.text)
    }
    mentioned = {folder for word in words for folder in (word, *above(word)) if folder}
    near = [one for one in fitting if one.folder in mentioned | {test.folder, *above(test.folder)}]
    if not near:
        return fitting[0] if language and len(fitting) == 1 else None
    return max(near, key=lambda one: (len(one.folder), one.has_tests))
