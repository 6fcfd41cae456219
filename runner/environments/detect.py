"""Defaults from a repository's lock files, manifests and version files. It never guesses a service."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.config.environment import EnvironmentKeys
from runner.environments.baseline import BaselineFiles
from runner.environments.c import guess_c
from runner.environments.devcontainer import devcontainer_file, devcontainer_setup, devcontainer_variables
from runner.environments.go import guess_go
from runner.environments.guess import Guess, Part
from runner.environments.jvm import guess_jvm
from runner.environments.node import guess_node
from runner.environments.python import guess_python
from runner.environments.rust import guess_rust
from runner.environments.versions import LANGUAGES, pinned


@dataclass
class Detected:
    keys: EnvironmentKeys = field(default_factory=EnvironmentKeys)
    files: dict[str, str] = field(default_factory=dict)
    """By key, the files that it rests on."""
    path: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


def detect(files: BaselineFiles, checkout: str) -> Detected:
    """Every language adds its tools, and every one with tests adds its setup and its checks."""
    found, guesses, is_whole = Detected(), [], True
    for name, guess in (_LANGUAGES | _HINTS).items():
        try:
            for one in guess(Part(files, checkout))[:1]:
                EnvironmentKeys(tools=one.tools, setup=one.setup, check=_joined(one.checks), env=one.env)
                guesses.append(one)
        except (UsageError, ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            found.notes.append(f"Nothing was detected from the files for {name}: {one_line(str(error), 200)}")
            is_whole &= name in _HINTS
    if any(guess.checks and not guess.last_resort for guess in guesses):
        guesses = [guess for guess in guesses if not guess.last_resort]
    guesses.sort(key=lambda guess: guess.minor)
    tools: dict[str, tuple[str, str]] = {}
    for one in guesses:
        for wanted in one.tools:
            tools.setdefault(re.split(r"[=<>]", wanted)[0], (wanted, one.file))
    checking = [guess for guess in guesses if guess.checks and not _gives_way(guess, guesses)]
    preparing = _preparing(guesses, devcontainer_file(files))
    if checking and not is_whole:
        found.notes.append("No check was detected, since it would leave that language's tests out.")
        checking = []
    with_env = [guess for guess in guesses if guess.env and (guess in preparing or not guess.path)]
    values: dict[str, Any] = {
        "tools": [wanted for wanted, _ in tools.values()] or None,
        "env": {name: value for guess in with_env for name, value in guess.env.items()},
        "setup": " && ".join(guess.setup for guess in preparing if guess.setup) or None,
        "check": _joined([check for guess in checking for check in guess.checks]),
    }
    try:
        found.keys = EnvironmentKeys(**values)
    except ValueError as error:
        return Detected(notes=[*found.notes, f"Nothing was detected: {one_line(str(error), 200)}"])
    found.path = tuple(folder for guess in preparing for folder in guess.path)
    found.files = {
        "tools": ", ".join(dict.fromkeys(file for _, file in tools.values())),
        "env": ", ".join(guess.file for guess in with_env),
        "setup": ", ".join(guess.file for guess in preparing),
        "check": ", ".join(guess.file for guess in checking),
    }
    return found


def _joined(checks: Sequence[str]) -> str | None:
    """All of them run, so that a suite which fails on the baseline hides no other."""
    if len(checks) < 2:
        return next(iter(checks), None)
    return "; ".join(["failed=0", *(f"{check} || failed=1" for check in checks), "test $failed = 0"])


def _gives_way(guess: Guess, guesses: Sequence[Guess]) -> bool:
    others = (check for other in guesses if other is not guess for check in other.checks)
    return guess.gives_way_to is not None and any(check.startswith(guess.gives_way_to) for check in others)


def _preparing(guesses: Sequence[Guess], devcontainer: str) -> list[Guess]:
    """The main language, and the others that have tests."""
    if not (able := [guess for guess in guesses if guess.setup]):
        return []
    main, *others = able
    tested = [guess for guess in others if guess.checks]
    # A devcontainer's commands are often out of date, so a lock file is trusted over them.
    stated = next((guess for guess in others if guess.file == devcontainer), None)
    # They come last, as they may change the directory.
    return [*tested, stated] if stated and not main.locked else [main, *tested]


def guess_versions(part: Part) -> list[Guess]:
    files = part.files
    """For a language that has a version file and no manifest at the top."""
    found = [pin for language in LANGUAGES if (pin := pinned(files, language))]
    if not found:
        return []
    return [
        Guess(", ".join(dict.fromkeys(file for _, file in found)), tuple(t for t, _ in found), minor=True)
    ]


def guess_devcontainer(part: Part) -> list[Guess]:
    files = part.files
    if not (file := devcontainer_file(files)):
        return []
    return [Guess(file, setup=devcontainer_setup(files), env=devcontainer_variables(files), minor=True)]


_Guessers = dict[str, Callable[[Part], list[Guess]]]
_LANGUAGES: _Guessers = {
    "Python": guess_python,
    "Rust": guess_rust,
    "Go": guess_go,
    "the JVM": guess_jvm,
    "Node": guess_node,
    "C": guess_c,
}
_HINTS: _Guessers = {"versions": guess_versions, "a devcontainer": guess_devcontainer}
