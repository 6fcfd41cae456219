"""Lists the jobs of a baseline that run tests, best first."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from runner.base.text import one_line
from runner.environments.baseline import BaselineFiles
from runner.environments.guess import is_sample
from runner.environments.stated import github, gitlab
from runner.environments.stated.commands import Reader
from runner.environments.stated.compose import Compose, compose_files, sample_in
from runner.environments.stated.differences import other_way
from runner.environments.stated.draft import Draft, Variants
from runner.environments.stated.finish import finished, own_programs
from runner.environments.stated.job import Job, Stated
from runner.environments.stated.tasks import RUNNERS, UNREADABLE, Tasks
from runner.environments.stated.variables import usable

_MAX_FILES = 60
_MAX_BAD_FILES = 3
_TEST_TASKS = (
    "test",
    "tests",
    "test-unit",
    "test:unit",
    "unit-test",
    "unit",
    "pytest",
    "test:run",
    "test:test",
)
_CALLS = {"hatch": "hatch run", "pixi": "pixi run", "pdm": "pdm run"}
_SIDELINE = re.compile(
    r"(?i)e2e|end.to.end|integration|smoke|nightly|release|publish|deploy|bench|perf|acceptance|fuzz|miri|sanitiz|[amt]san\b|cross"
    r"|\bdocs?\b|example|minim|\bmin\b|msrv|oldest|lowest|latest|compat|downstream|upstream|codeql|sonar|wasm|docker|cover"
)
_PLAIN_FILE = re.compile(r"(?i)\.?(gitlab-)?((unit|run)[-_]?)?(tests?|testing|ci|build|main)\.ya?ml")


def read_stated(files: BaselineFiles, checkout: str = "/workspace") -> Stated:
    """Runs nothing. `checkout` is the path of the top folder in the sandbox. A bad file gives a note."""
    found = _Found(Reader(Tasks(files)), checkout)
    workflows = github.Workflows(found.reader, checkout)
    sources = [(path, workflows.jobs) for path in files.matching(*github.PATTERNS)]
    sources += [(gitlab.FILE, gitlab.Pipeline(found.reader, checkout).jobs)] if gitlab.FILE in files else []
    sources.sort(key=lambda source: _oddness(posixpath.basename(source[0])))
    for number, (path, read) in enumerate(sources):
        if number >= _MAX_FILES or len(found.notes) >= _MAX_BAD_FILES:
            found.notes.append(
                f"{len(sources) - number} further CI files were not read, {one_line(path)} among them."
            )
            break
        with found.reading(path):
            for variants in read(path):
                found.add(variants)
    ranked = [job for _, job in sorted(found.jobs, key=lambda pair: pair[0])]
    services = _of_compose(found)
    return Stated(
        _distinct([*ranked, *_of_task_runners(found)]),
        tuple(dict.fromkeys(found.left_out)),
        services.services,
        {name: value for name, value in usable(services.env).items() if value},
        tuple(found.notes),
        tuple(dict.fromkeys(found.missed)),
    )


def _oddness(file: str) -> tuple[bool, bool]:
    """Among jobs of one rank, that of test.yml comes before that of test-old-sqlite.yml."""
    return not _PLAIN_FILE.fullmatch(file), not re.search(r"(?i)test|\bci\b|build|check|main", file)


@dataclass
class _Found:
    reader: Reader
    checkout: str
    jobs: list[tuple[int, Job]] = field(default_factory=list)
    """Each with its rank."""
    left_out: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        self.reader.begin_file()
        try:
            yield
        except UNREADABLE as error:
            self.notes.append(f"{one_line(path)} was passed over: {one_line(str(error), 300)}")

    def add(self, variants: Variants) -> None:
        """Of a matrix, the first entry that can run, and those that run other tests with the same tools.

        The others are named, unless only their versions differ.
        """
        taken: list[Job] = []
        lost: list[str] = []
        others: list[str] = []
        missed: list[str] = []
        lacks_service = False
        for number, draft in enumerate(variants.drafts):
            job, label = finished(draft), f"{one_line(draft.file)} ({one_line(draft.name, 80)})"
            reasons = [draft.lacks] if job and draft.lacks else draft.lost_tests[:3]
            told = [f"{label}: {why}." for why in reasons]
            if job and not draft.lacks and not any(_is_variant(job, other) for other in taken):
                taken.append(job)
                self.left_out += told
                lacks_service |= bool(draft.missing_services)
            elif job and not draft.lacks:
                others += other_way(job, taken)
            lost = lost or told[:1]
            if not (missed or draft.lacks.startswith("it runs on")):
                missed = [f"tests of {label}, as {why}" for why in reasons[:1]]
                missed += [
                    f"the step `{text}` of {label}" for text in ([] if job else own_programs(draft))[:1]
                ]
            if number >= 2 and not (taken or lost):
                break
        self.left_out += [] if taken else lost
        self.missed += missed if variants.on_every_change else []
        for number, job in enumerate(_joined(taken)):
            names = f"{posixpath.basename(job.file)} {job.name}"
            rank = 8 * (not variants.on_every_change) + 4 * lacks_service + 3 * bool(_SIDELINE.search(names))
            rank += 2 * bool(number) + (not re.search("(?i)test|unit", names)) + (not job.languages)
            twins = tuple(dict.fromkeys(others))
            self.jobs.append((rank, replace(job, on_every_change=variants.on_every_change, twins=twins)))


def _distinct(jobs: list[Job]) -> tuple[Job, ...]:
    """The first with each set of tests and services."""
    found: dict[str, Job] = {}
    for job in jobs:
        first = found.setdefault(key := repr((job.tests, job.services)), job)
        if job.on_every_change and job is not first:
            found[key] = replace(first, twins=(*first.twins, *other_way(job, [first]), *job.twins))
    return tuple(found.values())


def _joined(entries: list[Job]) -> list[Job]:
    """Entries that only divide the tests among them are one job. Rust's and C's would each build anew."""
    found: list[Job] = []
    for job in entries:
        more = tuple(one for one in job.tests if found and one not in found[-1].tests)
        is_part = bool(found) and replace(job, tests=()) == replace(found[-1], tests=())
        is_usual = not {"rust", "c"} & {*job.languages} and not any(
            _SIDELINE.search(one.text) for one in more
        )
        if is_part and is_usual and job.folder == found[-1].folder:
            found[-1] = replace(job, tests=(*found[-1].tests, *more))
        else:
            found.append(job)
    return found


def _is_variant(job: Job, other: Job) -> bool:
    """Whether it runs the same tests as the other, only with other versions or services."""
    if [one.folder for one in job.tests] != [one.folder for one in other.tests]:
        return job.folder == other.folder
    is_alike = (job.versions, job.services) == (other.versions, other.services)
    first, second = ([re.sub(r"^(\w+=\S* )+", "", one.text) for one in each.tests] for each in (job, other))
    return not is_alike or first == second


def _of_task_runners(found: _Found) -> Iterator[Job]:
    """package.json is left to the guesses for Node."""
    tasks, files = found.reader.tasks, found.reader.tasks.files
    for runner, (names, _) in {**RUNNERS, "nox": (("noxfile.py",), None)}.items():
        near = [path for path in files.anywhere(*names) if path.count("/") <= 1 and not is_sample(path)]
        for path in sorted(near, key=lambda path: "/" in path)[:10] if runner != "npm" else ():
            folder = posixpath.dirname(path)
            with found.reading(path):
                if runner == "nox":
                    known = re.findall(r"(?m)^def (\w+)\(", files.text(path))
                    call = next((f"nox -s {name}" for name in _TEST_TASKS if name in known), "")
                elif runner == "tox":
                    call = "tox -e py" if "py" in tasks.recipes(runner, folder) else ""
                else:
                    known = list(tasks.recipes(runner, folder))
                    call = next(
                        (f"{_CALLS.get(runner, runner)} {name}" for name in _TEST_TASKS if name in known), ""
                    )
                draft = Draft(found.reader, path, call, found.checkout)
                draft.run(call, folder)
                if job := finished(draft, from_ci=False):
                    yield job


def _of_compose(found: _Found) -> Draft:
    """The first compose file with a shipped service, and the variables with which the project reaches it."""
    files = found.reader.tasks.files
    draft = Draft(found.reader, "", "", found.checkout)
    for path in compose_files(files)[:6]:
        with found.reading(path):
            compose = Compose(files, "", [path, re.sub(r"\.(ya?ml)$", r".override.\1", path)], {})
            own = next(filter(compose.is_own, compose.services), None)
            env = sample_in(files, compose.context(own)) if own else {}
            env = (env or sample_in(files, compose.folder) or sample_in(files, "")) | (
                compose.variables(own) if own else {}
            )
            numbers = set(re.findall(r"\d+", " ".join(env.values())))
            for name in compose.services:
                # The project's own container reaches a service on that service's usual port.
                container = compose.container(name, published=True)
                is_named = any(numbers & {*port.split(":")[-2:-1]} for port in container.ports)
                draft.add_service(container if is_named or not own else replace(container, ports=()))
            if draft.services:
                draft.env = env
                return draft
    with found.reading(".env.example"):
        draft.env = sample_in(files, "")
    return draft
