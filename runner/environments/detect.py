"""What a repository's files suggest: its suites, each with the candidates to prepare and run it."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from runner.base.stored import digest
from runner.base.text import one_line
from runner.environments.baseline import BaselineFiles
from runner.environments.devcontainer import devcontainer_file, devcontainer_setup, devcontainer_variables
from runner.environments.further import fullest, held_against, runner_first, with_shares_joined
from runner.environments.parts import MOST_PARTS, Found, find_parts
from runner.environments.recipes import Recipe, from_guess, from_job, sealed, split_folder
from runner.environments.stated.commands import Reader
from runner.environments.stated.job import Job, Stated
from runner.environments.stated.kinds import NEEDS
from runner.environments.stated.read import read_stated
from runner.environments.stated.shell import statements
from runner.environments.stated.tasks import UNREADABLE, Tasks
from runner.environments.versions import LANGUAGES, in_containers, package_name, pinned

_MOST_JOBS = 3
_FROM_FEATURES = re.compile(r"(?:^|[\s(])(uv|poetry|pipenv|pdm|hatch|just) ")
_CLIENTS = 'postgres|psycopg|asyncpg|pgx|lib/pq|"pg"|mysql|maria|mongo|redis|prisma|sqlx|diesel|celery|bullmq'
_MANIFESTS = ("*.toml", "*.txt", "setup.*", "Pipfile", "package.json", "go.mod", "pom.xml", "*.gradle*")
_DEVCONTAINER_FAILED = "echo 'A command of the devcontainer failed. Setup goes on without it.'"


@dataclass(frozen=True)
class Suite:
    """One part of the repository."""

    name: str
    folder: str
    language: str
    recipes: tuple[Recipe, ...]
    """Best first."""
    problem: str = ""
    """Why its tests are left out, where that is known without a try."""

    @property
    def runs(self) -> bool:
        """Otherwise it only adds tools or variables."""
        return any(recipe.setup or recipe.checks for recipe in self.recipes)


@dataclass(frozen=True)
class Detected:
    suites: tuple[Suite, ...] = ()
    notes: tuple[str, ...] = ()
    files: str = ""
    """A digest of the files that were read."""
    requirements: str = ""
    """The text of Python's manifests, which tells what the project itself asks for."""
    jobs_left_out: tuple[str, ...] = ()
    """Why each of CI's jobs that cannot run in a sandbox is no candidate."""


def detect(files: BaselineFiles, checkout: str) -> Detected:
    stated = read_stated(files, checkout)
    parts = find_parts(files, checkout, stated.jobs)
    notes = [*stated.notes]
    notes += [
        f"Nothing was detected from the files for {one.name}: {one.problem}" for one in parts if one.problem
    ]
    notes += [note for one in parts for guess in one.guesses[:1] for note in guess.notes]
    main = next((one for one in parts if any(guess.setup for guess in one.guesses)), None)
    suites = [_suite(one, stated, one is main) for one in parts]
    if sum(one.has_tests for one in parts) > 1 or any(len(one.recipes[-1].checks) > 1 for one in suites):
        reader = Reader(Tasks(files))
        suites = [_within_a_sandbox(suite, reader) for suite in suites]
    too_many = f"There are more than {MOST_PARTS} parts."
    suites[MOST_PARTS:] = [
        replace(suite, recipes=(Recipe(suite.recipes[0].file),), problem=too_many)
        for suite in suites[MOST_PARTS:]
    ]
    for name, add in (("versions", _with_versions), ("a devcontainer", _with_devcontainer)):
        try:
            suites = add(suites, files, main)
        except UNREADABLE as error:
            notes.append(f"Nothing was detected from the files for {name}: {one_line(str(error), 200)}")
    suites = _with_shared_pins(suites)
    read = {path: text.decode(errors="replace") for path, text in sorted(files.contents.items())}
    manifests = (text for path, text in read.items() if re.search(r"\.(toml|txt|cfg|ini)$|setup\.py$", path))
    return Detected(tuple(suites), tuple(notes), digest(ascii(read)), "\n".join(manifests), stated.left_out)


def _suite(found: Found, stated: Stated, is_main: bool) -> Suite:
    found = replace(found, jobs=runner_first(found.jobs))
    recipes = [*_recipes(found, stated)]
    if not found.has_tests:
        recipes = recipes if is_main else [Recipe(one.file, one.tools) for one in recipes[:1]]
    else:
        recipes = [recipe for recipe in recipes if recipe.checks]
    if recipes and all(recipe.services for recipe in recipes):
        # A service that cannot be installed ends a run, so there is always a way without one.
        recipes.append(replace(recipes[0], services={}))
    distinct = tuple(
        held_against(one, found.jobs, stated.missed)
        for at, one in enumerate(recipes)
        if one not in recipes[:at]
    )
    problem = "" if distinct else f"Its files cannot be read: {found.problem}"
    return Suite(found.name, found.folder, found.language, distinct or (Recipe(""),), problem)


def _within_a_sandbox(suite: Suite, reader: Reader) -> Suite:
    """Without the guessed checks that need a browser or Docker, which would fail all others with them."""

    def lacks(check: str) -> str:
        folder, command = split_folder(check)
        reader.begin_file()
        with suppress(*UNREADABLE):
            kinds = {kind for one in statements(command) for kind in reader.traits(one, folder).kinds}
            return next((NEEDS[kind] for kind in ("browser", "docker") if kind in kinds), "")
        return ""

    guessed = {check for recipe in suite.recipes if recipe.is_plain for check in recipe.checks}
    if not (lost := {check: need for check in sorted(guessed) if (need := lacks(check))}):
        return suite
    need = next(iter(lost.values()))
    # A script at the top may do no more than call a member's.
    members = [posixpath.basename(split_folder(check)[0]) for check in lost]
    for check in guessed:
        folder, command = split_folder(check)
        called = (
            script
            for one in statements(command)
            for task in reader.called(one.calls[0], folder)
            for script in task.scripts
        )
        if any(script.split()[-2:-1] == [member] for script in called for member in members):
            lost[check] = need
    kept = (
        replace(one, checks=tuple(check for check in one.checks if check not in lost))
        for one in suite.recipes
    )
    if recipes := tuple(one for one in kept if one.checks):
        return replace(suite, recipes=recipes)
    plain = next(one for one in suite.recipes if one.is_plain)
    return replace(suite, recipes=(replace(plain, checks=()),), problem=f"Its tests need {need}.")


def _recipes(found: Found, stated: Stated) -> Iterator[Recipe]:
    """CI's jobs, then the guesses, and then the task runners."""

    def of(jobs: list[Job]) -> Iterator[Recipe]:
        for job in jobs[:_MOST_JOBS]:
            yield from from_job(job, found.guesses_for(job), found.folder, found.language)

    in_ci = with_shares_joined([job for job in found.jobs if job.from_ci])
    if in_ci and (whole := fullest(in_ci)):
        yield from islice(of([whole]), 1)
    # Beside a job with a runner, one of scripts alone is no way to test the part.
    yield from of([job for job in in_ci if job.has_a_runner or not in_ci[0].has_a_runner])
    guessed = [from_guess(guess, found.folder) for guess in found.guesses]
    if stated.services and guessed and guessed[0].checks and found.part.files.mention(_CLIENTS, *_MANIFESTS):
        yield replace(guessed[0], services=stated.services, env={**guessed[0].env, **stated.env})
    yield from guessed
    yield from of([job for job in found.jobs if not job.from_ci])


def _with_shared_pins(suites: list[Suite]) -> list[Suite]:
    """One part's job may call another's package manager, and needs its version also when tried alone."""
    named = [wanted for suite in suites for wanted in suite.recipes[0].tools]
    pins = {package_name(wanted): wanted for wanted in reversed(named) if wanted != package_name(wanted)}

    def pinning(recipe: Recipe) -> Recipe:
        return (
            replace(recipe, tools=tuple(pins.get(one, one) for one in recipe.tools)) if recipe.job else recipe
        )

    return [replace(suite, recipes=tuple(map(pinning, suite.recipes))) for suite in suites]


def _with_versions(suites: list[Suite], files: BaselineFiles, _: Found | None) -> list[Suite]:
    """For a language that has a version file and no manifest."""
    spoken = {suite.language for suite in suites}
    names = [name for name in LANGUAGES if {"nodejs": "node", "openjdk": "jvm"}.get(name, name) not in spoken]
    in_devcontainer = {
        name: [one for one in in_containers(files, name) if one[1].endswith(".json")] for name in names
    }
    pins = [pin for name in names for pin in [pinned(files, name), *in_devcontainer[name]] if pin]
    return [*suites, *(Suite("versions", "", "", (Recipe(file, (wanted,)),)) for wanted, file in pins)]


def _with_devcontainer(suites: list[Suite], files: BaselineFiles, main: Found | None) -> list[Suite]:
    """Its commands are often out of date, so they only add to a setup, and not to that of a lock file."""
    if not (file := devcontainer_file(files)):
        return suites
    suites = [*suites, Suite("the devcontainer", "", "", (Recipe(file, env=devcontainer_variables(files)),))]
    if not (commands := devcontainer_setup(files)) or (main and main.guesses[0].locked):
        return suites
    tools = tuple(_FROM_FEATURES.findall(commands))
    optional = f"({sealed(commands)} || {_DEVCONTAINER_FAILED})"
    if main is None:
        alone = Suite("the devcontainer's commands", "", "", (Recipe(file, tools, (optional,)),))
        return [alone, *suites]

    def extended(suite: Suite) -> Suite:
        usual = (
            next(one for one in suite.recipes if one.is_plain) if main.guesses[0].checks else suite.recipes[0]
        )
        added = replace(usual, tools=(*usual.tools, *tools), setup=(*usual.setup, optional))
        start = from_guess(replace(main.guesses[0], setup=main.guesses[0].start), main.folder).setup
        alone = replace(added, file=file, setup=(*start, sealed(commands)))
        at = suite.recipes.index(usual)
        return replace(suite, recipes=(*suite.recipes[:at], added, *suite.recipes[at:], alone))

    return [extended(suite) if suite.name == main.name else suite for suite in suites]
