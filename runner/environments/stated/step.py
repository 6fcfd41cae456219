"""The shell of one of CI's steps, whose statements become commands that each run alone."""

import re
from dataclasses import dataclass, field

from runner.environments.stated.commands import Traits
from runner.environments.stated.shell import assigned_in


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
    captures: list[str] = field(default_factory=list)
    """Assignments of a command's output. Only the commands that use one repeat it."""

    def assigning(self, text: str) -> list[str]:
        """The earlier statements that set a variable which the text uses."""
        used = {*re.findall(r"\$\{?(\w+)", text)}
        return [one for one in (*self.ahead, *self.captures) if used & assigned_in(one)]

    def preamble(self, text: str) -> list[str]:
        for_ahead = [one for one in self.assigning("\n".join(self.ahead)) if one in self.captures]
        return [*dict.fromkeys([*for_ahead, *self.ahead, *self.assigning(text)])]
