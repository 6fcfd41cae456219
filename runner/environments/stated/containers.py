"""The services that a command of CI's starts, with Docker, Compose or the machine's own service manager."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.environments.baseline import BaselineFiles
from runner.environments.stated.compose import Compose
from runner.environments.stated.images import Container, kind_of
from runner.environments.stated.shell import Statement, expanded, operands, option
from runner.environments.stated.tasks import joined

_COMPOSE_OPTIONS = "-f --file -p --project-name --env-file --profile --project-directory --progress"
_RUN_OPTIONS = (
    "-e --env -u --user -w --workdir -v --volume -p --name --entrypoint --wait-timeout --exit-code-from"
)
# GitHub's machines have both servers installed, and this is their MySQL's login.
_OF_THE_MACHINE = {"postgresql": {}, "mysql": {"MYSQL_ROOT_PASSWORD": "root"}, "redis": {}, "mongo": {}}


@dataclass(frozen=True)
class Started:
    containers: tuple[Container, ...] = ()
    script: str = ""
    """What it runs in the project's own container. The fields below are that container's."""
    folder: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)


def started_by(
    statement: Statement, files: BaselineFiles, folder: str, env: Mapping[str, str]
) -> Started | None:
    """None for a statement that is about no service."""
    words = tuple(expanded(word, env) for word in statement.calls[0] if word != "sudo")
    line = " ".join(words)
    if found := re.match(
        r"(?:systemctl (?:re)?start |service |/etc/init\.d/)(postgresql|mysql|redis|mongo)", line
    ):
        is_start = "start" in line
        return Started((Container(found[1], found[1], _OF_THE_MACHINE[found[1]]),) if is_start else ())
    if found := re.match(r"(?:docker|podman)([ -])compose ", line):
        return _compose(words[1 + (found[1] == " ") :], files, folder, env)
    if line.startswith("docker run ") and (image := next(filter(_is_image, _unflagged(words[2:])), "")):
        name = "".join(option(words, "--name")[:1]) or kind_of(image)
        return Started(
            (Container(name, image, _given(words), tuple(option(words, "-p", "--publish")), line),)
        )
    return None


def _unflagged(words: tuple[str, ...]) -> list[str]:
    values = option(words, *_RUN_OPTIONS.split(), "--network", "--hostname")
    return [
        word
        for index, word in enumerate(words)
        if word not in values or words[index - 1] not in _RUN_OPTIONS.split()
    ]


def _is_image(word: str) -> bool:
    return "=" not in word and bool(kind_of(word))


def _given(words: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, _, value in (one.partition("=") for one in option(words, "-e", "--env"))}


def _compose(
    words: tuple[str, ...], files: BaselineFiles, folder: str, env: Mapping[str, str]
) -> Started | None:
    action, *rest = operands(words, _COMPOSE_OPTIONS) or ("",)
    if action not in ("up", "start", "run", "exec"):
        return Started()
    paths = [joined(folder, path) for path in option(words[: len(words) - len(rest)], "-f", "--file")]
    compose = Compose(files, folder, paths, env)
    if deciding := option(tuple(rest), "--exit-code-from")[:1]:
        action, rest = "run", deciding
    if action in ("up", "start"):
        named = [word for word in rest if word in compose.services]
        names = compose.needed_by(
            named or (name for name, one in compose.services.items() if "profiles" not in one)
        )
        return Started(
            tuple(compose.container(name, published=True) for name in names if not compose.is_own(name))
        )
    name, *command = operands(tuple(rest), _RUN_OPTIONS) or ("",)
    if name not in compose.services:
        return None
    others = [other for other in compose.needed_by([name]) if not compose.is_own(other)]
    containers = tuple(compose.container(other, published=False) for other in others)
    if not compose.is_own(name):
        return Started(containers)
    is_shell = len(command) > 2 and command[0].endswith("sh") and command[1] == "-c"
    if not (script := command[2] if is_shell else shlex.join(command) or compose.command(name)):
        return None
    variables = compose.variables(name) | _given(tuple(rest[: len(rest) - len(command)]))
    return Started(containers, script, compose.context(name), variables, compose.versions(name))
