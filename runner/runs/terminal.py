"""A person's terminal, and their shell in it. Nothing that a run wrote starts in a shell unasked.

A project's variables can name a run's files, as LD_PRELOAD and BASH_ENV do. So the sandbox starts without
them, and only the open shell and the project's own services take them from a file.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from shlex import join, quote

from runner.claude.launch import Launch
from runner.claude.terminal import STATUS_FILE, Terminal
from runner.config.environment import Service
from runner.config.reserved import TERMINAL_PORT
from runner.environments.environment import Environment
from runner.wall.spec import FILES_DIR, HOME, SYSTEM_PATH

VARIABLES = f"{FILES_DIR}/variables.sh"
FLAG = "--start-project"
# A run may have written to the home and to folders of PATH, so nothing is read or run from there unasked.
SHELL = (
    "/usr/bin/env",
    *("PS1=\\w\\$ ", "INPUTRC=/etc/inputrc", "HISTFILE=/dev/null", f"PROMPT_COMMAND=. {VARIABLES}"),
    *("TERMINFO=/lib/terminfo", "TERM=xterm-256color"),
    *("/bin/bash", "--norc", "--noprofile", "-i"),
)

_IN_TERMINAL = f"{FILES_DIR}/in_terminal.sh"
_CLAUDE = f"{FILES_DIR}/claude.sh"

_PLAIN = {"PATH": SYSTEM_PATH, "HOME": HOME, "USER": "agent", "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
# The clients' first steps may shorten it, and nothing before the shell reads it.
_PASSED_ON = ("XDG_CONFIG_DIRS",)
# With these the open shell would itself load, run or evaluate something, between the person's commands.
_OF_THE_SHELL = re.compile(
    r"BASH(?!_ENV$)\w*|SHELLOPTS|PROMPT_COMMAND|PS\d|MAIL(PATH|CHECK)?|HIST(FILE|CMD)|INPUTRC|GCONV_PATH"
    r"|TERM(INFO(_DIRS)?|CAP)?|S?RANDOM|SECONDS|OPTIND|LINENO|E?UID|PPID"
)


def in_terminal(program: Launch, terminal: Terminal) -> Launch:
    columns, rows = terminal.size()
    line = join(
        ["/bin/sh", _IN_TERMINAL, str(rows), str(columns), str(TERMINAL_PORT), STATUS_FILE, *program.argv]
    )
    files = {**program.files, _IN_TERMINAL: Path(__file__).with_name("in_terminal.sh").read_bytes()}
    return replace(program, argv=("/usr/bin/script", "-qec", f"exec {line}", "/dev/null"), files=files)


def shell_with(claude: Launch, argv: tuple[str, ...]) -> Launch:
    """A shell in which `claude` starts as that says."""
    script = f'exec {join(claude.argv)} "$@"\n'.encode()
    return replace(claude, argv=argv, files={**claude.files, _CLAUDE: script})


def set_aside(env: Mapping[str, str]) -> tuple[dict[str, str], dict[str, bytes]]:
    """The variables that the sandbox starts with, and the file that has the others."""
    lines = (
        f"export {name}={quote(value)}\n"
        for name, value in env.items()
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        and not (name in _PASSED_ON or _OF_THE_SHELL.fullmatch(name))
    )
    first = _PLAIN | {name: env[name] for name in _PASSED_ON if name in env}
    opening = f'unset PROMPT_COMMAND\nclaude() {{ /bin/sh {_CLAUDE} "$@"; }}\n'
    return first, {VARIABLES: "".join([opening, *lines]).encode(errors="surrogateescape")}


def own_commands(environment: Environment) -> list[str]:
    """What the project's services run in the checkout, for a person."""
    return [
        f"the service {name}" if service.command else f"the init of the service {name}"
        for name, service in environment.services.items()
        if service.command or service.init
    ]


def for_a_shell(environment: Environment, *, is_wary: bool) -> Environment:
    """With the project's variables for its own commands. A wary shell gets only the shipped programs."""

    def given(command: str | None, options: str) -> str | None:
        if is_wary or not command:
            return None
        return f". {VARIABLES}; exec /bin/bash {options} {quote(command)}"

    def changed(one: Service) -> Service:
        update = {"command": given(one.command, "-c"), "init": given(one.init, "-eo pipefail -c")}
        return one.model_copy(update=update)

    kept = {name: one for name, one in environment.services.items() if one.kind or not is_wary}
    return replace(environment, services={name: changed(one) for name, one in kept.items()})
