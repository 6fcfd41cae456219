"""Puts one candidate of each suite together, as the keys of one environment."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from runner.config.environment import EnvironmentKeys, Service
from runner.environments.detect import Suite
from runner.environments.recipes import Recipe, after, all_of, line_of
from runner.environments.versions import package_name

Chosen = tuple[Suite, Recipe]


@dataclass(frozen=True)
class Composed:
    keys: EnvironmentKeys
    files: Mapping[str, str]
    """By key, the files that it rests on."""
    path: tuple[str, ...]


def gives_way(recipe: Recipe, others: Sequence[Recipe]) -> bool:
    """Whether its checks only repeat another's, as a Makefile's may."""
    checks = [check for other in others if other is not recipe for check in other.checks]
    if recipe.gives_way_to is not None and any(check.startswith(recipe.gives_way_to) for check in checks):
        return True
    called = {
        test.text
        for other in others
        if other is not recipe and other.job
        for test in other.job.tests
        if not other.is_direct
    }
    return (
        bool(recipe.checks) and not recipe.job and {one.replace(" -B", "") for one in recipe.checks} <= called
    )


def compose(
    chosen: Sequence[Chosen], variables: Collection[str], services: Mapping[str, Service]
) -> Composed:
    """The first to name a tool, a variable or a port decides. `variables` and `services` are declared."""
    recipes = [recipe for _, recipe in chosen]
    tools: dict[str, tuple[str, str]] = {}
    env: dict[str, str] = {}
    listening = dict(services)
    for recipe in recipes:
        env |= {name: value for name, value in recipe.env.items() if name not in env}
        for wanted in recipe.tools:
            # One part's pin serves another that names no version.
            if tools.get(name := package_name(wanted), (name,))[0] == name:
                tools[name] = (wanted, recipe.file)
        for name, service in recipe.services.items():
            if all(service.port != other.port for other in listening.values()):
                listening.setdefault(name, service)
    setup, checks, checking = list[str](), list[str](), list[Recipe]()
    for suite, recipe in chosen:
        scope = _scope(
            suite, recipe, chosen, {name: env[name] for name in env if name not in (*variables, "PATH")}
        )
        setup += after(scope, [" && ".join(recipe.setup)] if recipe.setup else [])
        if recipe.checks and not gives_way(recipe, recipes):
            checks += after(scope, recipe.checks)
            checking.append(recipe)
    keys = EnvironmentKeys(
        tools=tuple(wanted for wanted, _ in tools.values()) or None,
        env=env,
        setup=" && ".join(setup) or None,
        check=all_of(checks),
        services={name: service for name, service in listening.items() if name not in services},
    )
    files = {
        "tools": [file for _, file in tools.values()],
        **{
            f"env.{name}": [one.job.file if one.job and name in one.job.env else one.file]
            for one in reversed(recipes)
            for name in one.env
        },
        "setup": [file for one in recipes for file in _setting_up(one)],
        "check": [*map(_stating, checking)],
        "services": [one.job.file if one.job else "the compose file" for one in recipes if one.services],
    }
    path = tuple(dict.fromkeys(folder for recipe in recipes for folder in recipe.path))
    return Composed(keys, {key: ", ".join(dict.fromkeys(names)) for key, names in files.items()}, path)


def _stating(recipe: Recipe) -> str:
    return recipe.job.file if recipe.job else recipe.file


def _setting_up(recipe: Recipe) -> list[str]:
    of_job = {*map(line_of, recipe.job.before)} if recipe.job else set()
    return [_stating(recipe) if step in of_job else recipe.file for step in recipe.setup]


def _scope(suite: Suite, recipe: Recipe, chosen: Sequence[Chosen], env: Mapping[str, str]) -> list[str]:
    """The commands that give a suite its own variables and programs, where another's would stand in."""
    alike = [other for one, other in chosen if one.language == suite.language]
    foreign = sorted({name for other in alike for name in other.env if name in env} - recipe.env.keys())
    own = [
        f"{name}={shlex.quote(value)}" for name, value in recipe.env.items() if env.get(name, value) != value
    ]
    if recipe.path and next(other for other in alike if other.path) is not recipe:
        own.append(f'PATH={shlex.quote(":".join(recipe.path))}:"$PATH"')
    return [" ".join([word, *names]) for word, names in (("unset", foreign), ("export", own)) if names]
