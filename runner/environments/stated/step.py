"""The shell of one of CI's steps, whose statements become commands that each run alone."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from runner.environments.stated.commands import Traits
from runner.environments.stated.shell import assigned_in

_USED = re.compile(r"\$\{?(\w+)")


@dataclass
class Step:
    """What the statements of one step leave for those after them."""

    folder: str
    env: dict[str, str]
    ahead: list[str] = field(default_factory=list)
    """Statements that set the shell up, and that each later command repeats."""
    depth: int = 0
    functions: dict[str, Traits] = field(default_factory=dict)
    """Those that it has defined and that run tests."""
    captures: set[str] = field(default_factory=set)
    """Those of `ahead` that keep an output in a variable. Only the commands that use it repeat one."""

    def assigning(self, text: str) -> list[str]:
        """The statements ahead that the text's variables rest on."""
        return self._resting_on(text, lambda _: False)

    def preamble(self, text: str) -> list[str]:
        return self._resting_on(text, lambda statement: statement not in self.captures)

    def _resting_on(self, text: str, is_needed: Callable[[str], bool]) -> list[str]:
        used, found = {*_USED.findall(text)}, list[str]()
        for statement in reversed(self.ahead):
            if is_needed(statement) or used & assigned_in(statement):
                used.update(_USED.findall(statement))
                found.append(statement)
        return found[::-1]
