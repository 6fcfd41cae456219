"""Puts an environment together: the settings win over the repository's file, and that over detection."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Any

from pydantic import ValidationError

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.tomlfile import Key, TomlFile, dotted, parse_toml, read_toml
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import followed
from runner.claude.inventory import Executable, scan_harness
from runner.config.environment import EnvironmentKeys
from runner.config.fields import explain_error
from runner.config.settings import Settings
from runner.environments.baseline import BaselineFiles
from runner.environments.c import with_compilers
from runner.environments.compose import Chosen, compose
from runner.environments.detect import Detected, Suite, detect
from runner.environments.environment import FILE, PARTS, Covered, Environment, Origin
from runner.environments.picks import Memory, Pick
from runner.environments.recipes import Recipe

_Layer = tuple[EnvironmentKeys, Callable[[Key], Origin]]
# Where setup is declared, these keep what it installs within the reach of a detected check.
_OF_THE_VENV = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_IN_PROJECT = {"poetry": "POETRY_VIRTUALENVS_IN_PROJECT", "pipenv": "PIPENV_VENV_IN_PROJECT"}


@dataclass(frozen=True)
class Sources:
    """All that a commit and the settings say, before a candidate is picked for each suite."""

    checkout: Checkout
    detected: Detected
    declared: tuple[_Layer, ...]
    has_uv_lock: bool

    @cached_property
    def stated(self) -> Environment:
        return _merged(self.declared)

    @cached_property
    def suites(self) -> tuple[Suite, ...]:
        if self.stated.setup is None or self.stated.check is None:
            return self.detected.suites
        # Nothing is left to try, so only the plain guesses add their tools.
        return tuple(
            replace(suite, recipes=(replace(_plainest(suite), setup=(), checks=(), services={}),))
            for suite in self.detected.suites
        )

    @property
    def first(self) -> tuple[Pick, ...]:
        return (Pick(),) * len(self.suites)

    @property
    def has_a_choice(self) -> bool:
        return sum(len(suite.recipes) for suite in self.suites if suite.runs) > 1

    def memory(self, branch: str | None = None) -> Memory:
        """By default that of the branch which the checkout's work is meant for."""
        if branch is None:
            branch = (last.target or "") if (last := followed(self.checkout)) else self.checkout.ref
        stated = {part: getattr(self.stated, part) for part in PARTS}
        return Memory.of(self.checkout, branch, [self.suites, stated])

    def remembered(self, branch: str | None = None) -> tuple[Pick, ...] | None:
        return (
            self.memory(branch).latest(self.detected.files) if any(one.runs for one in self.suites) else None
        )

    def has_worked(self) -> bool:
        picks = self.remembered() or ()
        return any(suite.runs and not pick.failure for suite, pick in zip(self.suites, picks, strict=False))

    def best(self, branch: str | None = None) -> Environment:
        return self.environment(self.remembered(branch) or self.first)

    def environment(self, picks: Sequence[Pick]) -> Environment:
        """A suite whose tests did not run is left out, unless that would leave none."""
        chosen, parts, notes = list[Chosen](), list[Covered](), [*self.detected.notes]
        pairs = [*zip(self.suites, picks, strict=True)]
        has_sound = any(one.runs and one.recipes[0].checks and not pick.failure for one, pick in pairs)
        for suite, pick in pairs:
            recipe, why = pick.recipe(suite), suite.problem or (pick.failure if has_sound else "")
            if recipe.checks or suite.problem:
                lacks = (*(recipe.job.dropped if recipe.job else ()), *pick.without)
                told = (why, recipe.not_run, pick.passed_over, lacks)
                parts.append(Covered(suite.name, suite.folder, suite.language, *told))
            if why and suite.recipes[0].file:
                notes.append(f"{suite.name[0].upper()}{suite.name[1:]} is left out. {why}")
            if not why:
                chosen.append((suite, recipe))
                notes += [note for note in (*recipe.notes, pick.passed_over) if note and note not in notes]
            elif pick.is_prepared:
                chosen.append((suite, replace(recipe, checks=(), services={})))
        # What is left out has no say in the versions.
        found = self.composed(
            sorted(chosen, key=lambda one: not one[1].checks and bool(one[0].recipes[0].checks))
        )
        is_plain = all(one.is_direct and suite.language != "c" for suite, one in chosen if one.checks)
        found = replace(found, notes=(*notes, *found.notes))
        return replace(found, parts=tuple(parts), is_plain=is_plain) if found.is_detected("check") else found

    def composed(self, chosen: Sequence[Chosen]) -> Environment:
        stated, notes = self.stated, list[str]()
        if stated.setup is not None and stated.check is None:
            chosen = [(suite, self._in_project(suite, recipe)) for suite, recipe in chosen]
        try:
            found = compose(chosen, stated.env, stated.services)
        except ValueError as error:
            found, notes = compose([], (), {}), [f"Nothing was detected: {one_line(str(error), 200)}"]
        layer: _Layer = (
            found.keys,
            lambda key: Origin(
                "detected", found.files.get(dotted(key)) or found.files[str(key[0])], 0, dotted(key)
            ),
        )
        environment = _merged([layer, *self.declared])
        environment = replace(
            environment,
            tools=with_compilers(environment.tools),
            path=found.path,
            has_uv_lock=self.has_uv_lock,
            notes=tuple(notes),
        )
        _refuse_shared_ports(environment)
        if not _is_synced_for_good(environment):
            environment = _without(environment, "UV_NO_SYNC")
        # The detected virtual environment exists only where the detected setup makes it.
        return (
            environment if environment.is_detected("setup") else reduce(_without, _OF_THE_VENV, environment)
        )

    def _in_project(self, suite: Suite, recipe: Recipe) -> Recipe:
        if suite.language != "python":
            return recipe
        env = {name: value for name, value in recipe.env.items() if name not in _OF_THE_VENV}
        env |= {variable: "1" for tool, variable in _IN_PROJECT.items() if tool in recipe.tools}
        usual = posixpath.join(self.checkout.sandbox_path, suite.folder, ".venv/bin")
        return replace(recipe, env=env, path=(usual, *recipe.path))


def resolve_environment(settings: Settings, checkout: Checkout, *, trust: bool = True) -> Environment:
    """With the picks that are remembered, or else with the first candidates."""
    return read_sources(settings, checkout, trust=trust).best()


def read_sources(
    settings: Settings, checkout: Checkout, *, trust: bool = True, proposed: str | None = None
) -> Sources:
    """Reads the baseline and runs nothing. Without `trust`, only the settings count.

    `proposed` is a text that stands in for the repository's file.
    """
    project = settings.projects.get(checkout.project or "")
    files, detected = _read(checkout, detects=not (project and project.image))
    layers: list[_Layer] = []
    if not trust:
        suggests = any(one.tools or one.setup for suite in detected.suites for one in suite.recipes)
        is_lost = FILE in files or (suggests and not (project and project.setup))
        detected = Detected(notes=(_LEFT_OUT,) if is_lost else ())
    elif proposed is not None or FILE in files:
        layers.append(_from_file(files.toml(FILE) if proposed is None else parse_toml(proposed, FILE)))
    if project:
        layers.append((project, _place_in_settings(settings, project.name)))
    return Sources(checkout, detected, tuple(layers), bool(files.anywhere("uv.lock")))


@lru_cache(maxsize=4)
def _read(checkout: Checkout, *, detects: bool) -> tuple[BaselineFiles, Detected]:
    """A task asks several times, and a commit never changes."""
    files = BaselineFiles(checkout)
    return files, detect(files, checkout.sandbox_path) if detects else Detected()


def _plainest(suite: Suite) -> Recipe:
    plain = (one for one in suite.recipes if one.is_plain)
    return next(plain, Recipe(suite.recipes[0].file))


_LEFT_OUT = (
    'The harness is not "full", so the environment that the repository declares or suggests is left out. '
    "`covey env` shows it, and the project's settings can state what you accept of it."
)


def _from_file(file: TomlFile) -> _Layer:
    for key in ("image", "packages"):
        if key in file.data:
            raise file.error((key,), "Only the settings can name this. Move it to [projects.NAME] there.")
    try:
        keys = EnvironmentKeys.model_validate(file.data)
    except ValidationError as error:
        raise explain_error(error, EnvironmentKeys, file.place) from None
    return keys, lambda key: Origin("file", FILE, file.lines.get(key, 1), dotted(key))


def _place_in_settings(settings: Settings, project: str) -> Callable[[Key], Origin]:
    try:
        lines = read_toml(settings.config).lines if settings.config else {}
    except UsageError:
        lines = {}  # The file has changed since it was loaded, and only the lines are lost.

    def place(key: Key) -> Origin:
        key = ("projects", project, *key)
        line = lines.get(key, 0)
        return Origin("settings", str(settings.config) if line else "the settings", line, dotted(key))

    return place


def _merged(layers: Sequence[_Layer]) -> Environment:
    values: dict[str, Any] = {}
    origins: dict[str, Origin] = {}
    for keys, place in layers:
        for part in PARTS:
            value = getattr(keys, part, None)
            if isinstance(value, dict):
                values[part] = {**values.get(part, {}), **value}
                origins |= {f"{part}.{name}": place((part, name)) for name in value}
            elif value is not None:
                values[part], origins[part] = value, place((part,))
    return Environment(**values, origins=origins)


def _is_synced_for_good(environment: Environment) -> bool:
    """Whether setup runs `uv sync`, and the check asks uv for nothing more."""
    syncs = re.search(r"(?m)^[^#\n]*\buv sync\b", environment.setup or "")
    asks = re.search(r"\buv run\b.*--(all-|only-)?(group|extra|package)", environment.check or "")
    return bool(syncs and (not asks or environment.is_detected("check")))


def _without(environment: Environment, variable: str) -> Environment:
    """A variable that someone has stated stays."""
    if not environment.is_detected(f"env.{variable}"):
        return environment
    return replace(
        environment,
        env={name: value for name, value in environment.env.items() if name != variable},
        origins={key: origin for key, origin in environment.origins.items() if key != f"env.{variable}"},
    )


def _refuse_shared_ports(environment: Environment) -> None:
    taken: dict[int, str] = {}
    for name, service in environment.services.items():
        if (first := taken.setdefault(service.port, name)) != name:
            raise UsageError(
                f"{environment.origins[f'services.{name}'].where}: The service {first} has the port "
                f"{service.port} too. Give one of them another `port`."
            )


def executables(settings: Settings, checkout: Checkout) -> list[Executable]:
    """All that a repository would have run: its environment, declared or detected, and its harness."""
    return [*_of_environment(settings, checkout), *scan_harness(checkout.path)]


def _of_environment(settings: Settings, checkout: Checkout) -> Iterator[Executable]:
    try:
        sources = read_sources(settings, checkout)
        environment = sources.best()
    except UsageError as error:
        yield Executable("unreadable", FILE, 1, str(error))
        return
    for key, origin in environment.origins.items():
        if origin.kind != "settings" and key not in ("check_timeout", "reports"):
            label = f"{key} (detected)" if origin.kind == "detected" else key
            yield Executable(
                "environment", origin.file, origin.line or 1, f"{label}: {environment.text_of(key)}"
            )
    shown = f"{environment.setup}\n{environment.check}"
    for recipe in (recipe for suite in sources.suites for recipe in suite.recipes):
        for key, lines in (("setup", recipe.setup), ("check", recipe.checks)):
            for line in lines if getattr(sources.stated, key) is None else ():
                if line not in shown:
                    shown += f"\n{line}"
                    file = recipe.job.file if recipe.job else recipe.file
                    yield Executable("environment", file, 1, f"{key} (another candidate): {line}")
