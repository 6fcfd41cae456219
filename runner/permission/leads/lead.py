"""What one file says of another."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["", "instructions", "folder", "module", "make", "just", "task", "package", "turbo"]

VARIABLE = "\x01"
"""Stands in a path for a part that is known only when the command runs."""

_VARIABLE = re.compile(
    r"\$\{\{[^{}\n]{0,200}\}\}|\{\{[^{}\n]{0,200}\}\}|\$\{[^{}\n]{0,200}\}|\$env:\w+|\$\w+|%\w+%|%~dp0"
    r"|\$\((?:dirname|git rev-parse|pwd|cd |realpath|readlink)[^()\n]{0,200}\)|\$\([\w.]+\)"
    r"|`(?:dirname|git rev-parse|pwd)[^`\n]{0,200}`"
)


@dataclass(frozen=True)
class Lead:
    verb: str
    """Joins the two files in a sentence, as "runs" does."""
    path: str
    """As the file writes it. It may hold `*` and VARIABLE, and need not exist."""
    kind: Kind = ""
    """How to read it, where its name does not tell. A `module` is a path that a program imports."""
    names: tuple[str, ...] = ()
    """The targets, tasks or scripts of such a file that are run."""
    only: tuple[str, ...] = ()
    """Where `path` stands for many packages: the names or folders of those that are meant."""


def enters(folder: str) -> Lead:
    """The file's other paths may be relative to this folder."""
    return Lead("enters", folder)


def checks_out(folder: str) -> Lead:
    """The repository lies in this folder of the place where the file's commands run."""
    return Lead("checks out", folder)


def packages_above(module: str) -> list[str]:
    """The files that Python runs on its way to the module at this path, which has no ending."""
    parts = module.split("/")
    return ["/".join([*parts[:end], "__init__.py"]) for end in range(1, len(parts) + 1)]


def without_variables(text: str) -> str:
    for _ in range(3):  # As in "$(cd "$(dirname "$0")" && pwd)".
        text = _VARIABLE.sub(VARIABLE, text)
    return text
