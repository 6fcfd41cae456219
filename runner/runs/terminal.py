"""A person's shell. Nothing that a run wrote starts there until the person asks for it.

A project's variables can name a run's files, as LD_PRELOAD and BASH_ENV do. So the sandbox starts without
them, and only the open shell and the project's own services take them from a file.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from shlex import quote

from runner.config.environment import Service
from runner.environments.environment import Environment
from runner.wall.spec import FILES_DIR, HOME, SYSTEM_PATH

VARIABLES = f"{FILES_DIR}/variables.sh"
FLAG = "--start-project"

_PLAIN = {"PATH": SYSTEM_PATH, "HOME": HOME, "USER": "agent", "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
# The clients' first steps may shorten it, and nothing before the shell reads it.
_PASSED_ON = ("XDG_CONFIG_DIRS",)
# With these the open shell would itself load, run or evaluate something, between the person's commands.
_OF_THE_SHELL = re.compile(
    r"BASH(?!_ENV$)\w*|SHELLOPTS|PROMPT_COMMAND|PS\d|MAIL(PATH|CHECK)?|HIST(FILE|CMD)|INPUTRC|GCONV_PATH"
    r"|TERM(INFO(_DIRS)?|CAP)?|S?RANDOM|SECONDS|OPTIND|LINENO|E?UID|PPID"
)


def set_aside(env: Mapping[str, str]) -> tuple[dict[str, str], dict[str, bytes]]:
    """The variables that the sandbox starts with, and the file that has the others."""
    lines = (
        f"export {name}={quote(value)}\n"
        for name, value in env.items()
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        and not (name in _PASSED_ON or _OF_THE_SHELL.fullmatch(name))
    )
    first = _PLAIN | {name: env[name] for name in _PASSED_ON if name in env}
    return first, {VARIABLES: "".join(["unset PROMPT_COMMAND\n", *lines]).encode(errors="surrogateescape")}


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
