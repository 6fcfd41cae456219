"""What the files of one language suggest."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.environments.baseline import BaselineFiles

_SAMPLES = re.compile(
    r"(^|/)(\.[^/]*|docs?|examples?|samples?|templates?|fixtures|testdata|_?vendor|third[-_]party|node_modules)/"
)
_NO_PART = re.compile(
    r"(?i)(^|/)(tests?|testing|e2e|spec|__\w+__|fuzz|bench(es|marks?)?|demos?|deps|extern(al)?|3rdparty|playground"
    r"|[\w-]*[-_](examples?|templates?|fixtures?)|site-packages|venv|[^/]*\{[^/]*)/"
)
_MOST_DEPTH = 4


@dataclass(frozen=True)
class Part:
    """What a guesser gets: one folder of the repository, and what CI states for it."""

    files: BaselineFiles
    """As seen from the folder."""
    path: str
    """The folder's absolute path in the sandbox."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """CI's, by the name of conda-forge's package, as in {"nodejs": "20"}."""
    lines: tuple[str, ...] = ()
    """The commands with which CI sets the folder up and tests it."""
    tests: tuple[str, ...] = ()
    """Those of the lines that run tests."""
    test_calls: tuple[str, ...] = ()
    """The calls of test runners that those come to, as through a Makefile."""


@dataclass(frozen=True)
class Guess:
    """One way to prepare and test a part. Its paths and its commands start from the part's folder."""

    file: str
    """The file that it rests on."""
    tools: tuple[str, ...] = ()
    setup: str | None = None
    checks: tuple[str, ...] = ()
    """Each runs whether or not the others pass."""
    env: dict[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    """The absolute folders in which `setup` puts programs."""
    members: tuple[str, ...] = ()
    """The folders below that it takes care of, as patterns in which `*` matches `/` too.

    Any other folder with a manifest of this language is a part of its own.
    """
    start: str | None = None
    """What another's way to install the dependencies needs first, such as a virtual environment."""
    follows_ci: bool = False
    """Whether its checks are made from CI's commands, and are better than those."""
    notes: tuple[str, ...] = ()
    """For the user."""
    dependencies: tuple[str, ...] = ()
    """What pip installs in place of a project that turns out to be no package."""
    locked: bool = False
    """Whether `setup` installs from a lock file."""
    minor: bool = False
    """Whether projects in other languages have such a file too, as for their documentation."""
    gives_way_to: str | None = None
    """Its checks add nothing beside another language's check that starts with this text."""
    last_resort: bool = False
    """Whether it counts only where nothing else gives a check."""


def in_folder(folder: str, command: str) -> str:
    return f"(cd {shlex.quote(f'./{folder}')} && {command})" if folder else command


def is_sample(path: str) -> bool:
    """Whether a file lies among examples, test data or other people's code."""
    return bool(_SAMPLES.search(path))


def may_be_a_part(folder: str) -> bool:
    """Whether a manifest there is that of the repository's own code."""
    return folder.count("/") < _MOST_DEPTH and not (is_sample(f"{folder}/") or _NO_PART.search(f"{folder}/"))
