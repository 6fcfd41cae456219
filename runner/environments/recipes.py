"""The ways to prepare and test one part, from its guesses and from the jobs that test it."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from runner.config.environment import Service
from runner.environments.guess import Guess, in_folder
from runner.environments.stated.job import Command, Job
from runner.environments.stated.kinds import language_of
from runner.environments.versions import number, package_name

_REACHES_MEMBERS = re.compile(
    r"\s(-r|--recursive|--workspaces|-ws)\b|\b(workspaces|turbo|lerna|nx|vitest|jest)\b"
)
_COMPARES = re.compile(r"\b(diff|cmp|grep) ")
_TESTS_A_BUILD = re.compile(r"\bctest\b|\b(make|meson|ninja|cmake)\b.*\b(tests?|check)\b")
# An agent's edits have to reach the tests with no new install, in the one environment that setup makes.
_IN_PLACE = (
    (
        r"""(\bpip3? install(?: +(?!-e |--editable )[^\s;&|]+)*?) +(["']?\.(?:\[[^]]*])?["']?)(?=\s|$)""",
        r"\1 -e \2",
    ),
    (r"(\buv run(?: +-\S+)*?) +(?:--python[ =]|-p )\S+", r"\1"),
    (r"(\buv run\b[^\n;&|]*?) --isolated\b", r"\1"),
    # The tools have the wrapper's Maven, which it would download again, and past the host's mirror.
    (r"(?m)((?:^|[;&|(])\s*(?:\w+=\S* +)*)(?:(?:ba)?sh +)?\./mvnw(?!\S)", r"\1mvn"),
)
# What a job may name only so as to install with it.
_INSTALLERS = ("uv", "poetry", "pdm", "pipenv", "pnpm", "yarn", "bun", "maven", "gradle")


@dataclass(frozen=True)
class Recipe:
    """One candidate for a part. Its commands start at the top of the checkout."""

    file: str
    """The file that its tools and its setup rest on."""
    tools: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    """Each runs only if the one before succeeds."""
    checks: tuple[str, ...] = ()
    """Each runs whether or not the others pass."""
    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    services: Mapping[str, Service] = field(default_factory=dict)
    job: Job | None = field(default=None, compare=False)
    is_direct: bool = field(default=True, compare=False)
    """Whether its checks plainly call the language's own programs. A script might test anything."""
    gives_way_to: str | None = None
    notes: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    """What pip installs in place of a project that turns out to be no package."""
    steps: frozenset[tuple[str, str]] = field(default=frozenset(), compare=False, repr=False)
    """The commands of its checks, each after its folder. Their order varies, and a repr is a key of picks."""
    adds_usual: bool = field(default=False, compare=False)
    """Whether it runs the language's usual tests after CI's scripts, which may be no way to those tests."""
    not_run: tuple[str, ...] = ()
    """The steps and jobs of CI that may be tests, and that its checks leave out."""
    has_test_scripts: bool = False
    """Whether its checks have the scripts that CI's first job runs as tests, and none that only may be."""

    @property
    def is_plain(self) -> bool:
        """Whether it rests on the language's own files alone."""
        return not (self.job or self.services)

    @property
    def label(self) -> str:
        return self.job.label if self.job else self.file


def from_guess(guess: Guess, folder: str) -> Recipe:
    checks = tuple(_there(folder, check) for check in guess.checks)
    return Recipe(
        ", ".join(posixpath.normpath(posixpath.join(folder, file)) for file in guess.file.split(", ")),
        guess.tools,
        (_there(folder, guess.setup),) if guess.setup else (),
        checks,
        guess.env,
        guess.path,
        gives_way_to=guess.gives_way_to,
        notes=guess.notes,
        dependencies=guess.dependencies,
        steps=_steps_in(checks),
    )


def from_job(job: Job, guesses: Sequence[Guess], folder: str, language: str) -> Iterator[Recipe]:
    """`guesses` were made with the job's versions. The last recipes leave ever more of the job out."""
    guess, usual = guesses[0], from_guess(guesses[0], folder)
    if language == "c":  # Its check builds, so that it tests the sources as they are then.
        job = replace(job, before=(), with_services=(*job.before, *job.with_services))
    follows_ci = guess.follows_ci or (
        language == "python" and bool(guess.checks) and all(test.makes_environments for test in job.tests)
    )

    def setups_with(steps: Sequence[Command]) -> list[tuple[str, ...]]:
        own = (*([_there(folder, guess.start)] if guess.start else ()), *map(line_of, steps))
        mixed = (*usual.setup, *(line_of(step) for step in steps if not _is_replaced(step, guess, language)))
        if follows_ci or not any(step.installs for step in steps):
            return [mixed]
        # pip has no lock file to go by, and CI often installs more than the manifests name.
        return [own, mixed] if guess.start and not guess.locked else [mixed, own]

    first, *others = setups_with(job.before)
    # A program is often for a later step of CI's. If it cannot be had, the other steps must not go with it.
    lean = setups_with([step for step in job.before if not step.only_adds_programs])[0]
    setups = dict.fromkeys([first, lean, *others, usual.setup])
    of_members = [*_of_other_members(job, guess, folder, language)]

    def running(tests: Sequence[Command], setup: tuple[str, ...], more: Sequence[str] = of_members) -> Recipe:
        return replace(
            _with_job(usual, job, (*map(line_of, tests), *more)),
            setup=setup,
            steps=_steps_in(more) | {test.place for test in tests},
            is_direct=any(language in languages_in(test.text) for test in job.tests),
        )

    recipes = [running(job.tests, setup) for setup in setups]
    if job.has_a_runner and any(test.is_script for test in job.tests):
        recipes.append(running([test for test in job.tests if not test.is_script], first))
    missing = [check for check in usual.checks if not _steps_in([check]) & recipes[0].steps]
    if job.from_ci and not job.has_a_runner and missing and language != "c":
        recipes += [
            replace(running(job.tests, one, [*of_members, *missing]), adds_usual=True) for one in setups
        ]
    bare = replace(job, with_services=()) if language == "c" else job
    guessed = [_with_job(one, bare, one.checks) for one in (from_guess(guess, folder) for guess in guesses)]
    if not (job.from_ci and guess.checks):
        yield from recipes
    elif follows_ci:
        yield from (replace(guessed[0], steps=guessed[0].steps | _of_runners(job)), recipes[0])
    else:
        yield from (*recipes, *guessed)
    if job.from_ci and guess.checks and job.services and job.with_services:
        # A step that cannot work on a service must not cost the tests that service.
        yield _with_job(usual, replace(job, with_services=()), usual.checks)


def languages_in(text: str) -> list[str]:
    """Of the programs that start its commands."""
    programs = re.findall(r"(?:^|[\n;&|(])\s*(?:\w+=\S* +)*([\w./-]+)", text)
    return [*filter(None, (language_of(re.sub(r"[\d.]+$", "", posixpath.basename(one))) for one in programs))]


def line_of(command: Command) -> str:
    text = command.text
    for pattern, result in _IN_PLACE:
        text = re.sub(pattern, result, text)
    exports = [f"export {name}={shlex.quote(value)}" for name, value in command.env.items()]
    unset = [" ".join(["unset", *command.unset])] if command.unset else []
    return _there(command.folder, sealed(text), [*unset, *exports])


def sealed(command: str) -> str:
    """So that it fails as it would alone, between && and ||, where bash suspends `set -e`."""
    if re.search(r"[\n;#]|(?<![&>])&(?![&>])|\bexit\b", command) and not command.startswith(
        "bash -eo pipefail -c '"
    ):
        return shlex.join(["bash", "-eo", "pipefail", "-c", command])
    outside = re.sub(r"\([^()]*\)|'[^']*'", "", command)
    return _subshell(command) if re.search(r"\|\||(^|&& *)cd ", outside) else command


def split_folder(command: str) -> tuple[str, str]:
    """Takes apart what `in_folder` has put together."""
    if not (found := re.fullmatch(r"(?s)\(cd '?\./(.*?)'? && (.*)\)", command)):
        return "", command
    inner, rest = split_folder(found[2])
    return posixpath.join(found[1], inner).rstrip("/"), rest


def all_of(checks: Sequence[str]) -> str | None:
    """All of them run, so that a suite which fails on the baseline hides no other."""
    if len(checks) < 2:
        return next(iter(checks), None)
    return "; ".join(["failed=0", *(f"{check} || failed=1" for check in checks), "test $failed = 0"])


def after(steps: Sequence[str], checks: Sequence[str]) -> tuple[str, ...]:
    """The checks, as one that the steps come before."""
    if not (steps and checks):
        return tuple(checks)
    return (_subshell(" && ".join([*steps, _subshell(all_of(checks) or "") if checks[1:] else checks[0]])),)


def _of_runners(job: Job) -> set[tuple[str, str]]:
    return {test.place for test in job.tests if test.calls_a_runner}


def _steps_in(checks: Sequence[str]) -> frozenset[tuple[str, str]]:
    """Of guessed checks, which are plain chains of commands."""
    split = map(split_folder, checks)
    return frozenset((folder, step) for folder, chain in split for step in (chain, *chain.split(" && ")))


def _subshell(command: str) -> str:
    """Two parentheses in a row would begin a sum."""
    return f"( {command} )" if command.startswith("(") else f"({command})"


def _there(folder: str, command: str, exports: Sequence[str] = ()) -> str:
    command = sealed(command) if "\n" in command and not command.startswith("bash -eo") else command
    line = " && ".join([*exports, command])
    return in_folder(folder, line) if folder or not exports else f"({line})"


def _with_job(recipe: Recipe, job: Job, checks: Sequence[str]) -> Recipe:
    versions = {name: number(name, text) for name, text in job.versions.items()}
    named = [f"{name}={one}" if one and name not in _INSTALLERS else name for name, one in versions.items()]
    # The guess has weighed the job's version already, and may do with the image's Python.
    has_python = "VIRTUAL_ENV" in recipe.env or not versions.get("python")
    known = {*map(package_name, recipe.tools), *(["python"] if has_python else ())}
    more = [wanted for wanted in (*named, *job.tools) if package_name(wanted) not in known]
    # A comparison may follow each of several tests that write the same file.
    distinct = [one for at, one in enumerate(checks) if one not in checks[:at] or _COMPARES.search(one)]
    # Otherwise `uv sync` would fill one environment, and `uv pip`, pip and an agent would use another.
    venv = recipe.env.get("VIRTUAL_ENV") if "uv" in versions else None
    return replace(
        recipe,
        tools=(*recipe.tools, *more),
        checks=after([*map(line_of, job.with_services)], distinct),
        env={**recipe.env, **job.env, **({"UV_PROJECT_ENVIRONMENT": venv} if venv else {})},
        services=job.services,
        job=job,
    )


def _is_replaced(step: Command, guess: Guess, language: str) -> bool:
    return bool(step.installs and guess.setup) and {*languages_in(step.text)} <= {language}


def _of_other_members(job: Job, guess: Guess, folder: str, language: str) -> Iterator[str]:
    """The guess's checks for those of the part's folders that the job does not test."""
    tested = {test.folder for test in job.tests}
    text = " ".join(test.text for test in job.tests if test.folder == folder)
    for check in guess.checks:
        member, _ = split_folder(check)
        if language == "c":
            # A script of CI's may only build, or leave the comparing of its output to a later step.
            yield from (
                []
                if _TESTS_A_BUILD.search(" ".join(test.text for test in job.tests))
                else [_there(folder, check)]
            )
            continue
        is_reached = member and (member in text or _REACHES_MEMBERS.search(text))
        # What else tests a Python project at its top is another way to run the same tests.
        if not (
            is_reached or posixpath.join(folder, member).strip("/") in tested or (guess.start and not member)
        ):
            yield _there(folder, check)
