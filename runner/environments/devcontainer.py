"""The parts of a devcontainer.json that need no image, mount, privilege or command on the host."""

import re
import shlex
from functools import lru_cache
from typing import Any

from runner.config.reserved import is_reserved
from runner.environments.baseline import BaselineFiles, dig

_FILES = (".devcontainer/devcontainer.json", ".devcontainer.json")
_MAX_CHARACTERS = 64_000
_CREATE_COMMANDS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")
_NAME = re.compile(r"(?!PATH$)[A-Za-z_][A-Za-z0-9_]*")
_NOT_PORTABLE = re.compile(r"\b(sudo|apt|apt-get|docker)\b|\$\{(local|container)|/workspaces?\b")


def devcontainer_file(files: BaselineFiles) -> str:
    return files.first(*_FILES) or ""


def devcontainer_versions(files: BaselineFiles, names: tuple[str, ...]) -> list[str]:
    """What its features, and then its image's tag, say of a language's version."""
    config = _read(files)
    stated = [
        str(options if isinstance(options, str) else dig(options, "version") or "")
        for feature, options in _table(config, "features").items()
        if feature.rpartition("/")[2].partition(":")[0] in names
    ]
    return [*stated, in_image(str(dig(config, "image")), names)]


def in_image(image: str, names: tuple[str, ...]) -> str:
    """A tag may begin with the image's own version, as in python:3.1.5-3.14-bookworm."""
    language = "|".join(map(re.escape, names))
    tag = re.search(rf"(?:^|[/-])(?:{language}):(?:(?:dev|[\d.]+)-(?=\d))?([\d.]+)", image)
    return tag[1] if tag else ""


def _table(config: Any, key: str) -> dict[str, Any]:
    return table if isinstance(table := dig(config, key), dict) else {}


def devcontainer_variables(files: BaselineFiles) -> dict[str, str]:
    config = _read(files)
    stated = _table(config, "containerEnv") | _table(config, "remoteEnv")
    return {
        name: value
        for name, value in stated.items()
        if isinstance(value, str) and "${" not in value and _NAME.fullmatch(name) and not is_reserved(name)
    }


def devcontainer_setup(files: BaselineFiles) -> str | None:
    commands = [line for key in _CREATE_COMMANDS for line in _commands(dig(_read(files), key))]
    if not commands or any(map(_NOT_PORTABLE.search, commands)):
        return None
    return commands[0] if len(commands) == 1 else " && ".join(f"({command})" for command in commands)


def _commands(stated: Any) -> list[str]:
    """A command is a line for the shell, a list of words, or a table of either."""
    if isinstance(stated, dict):
        return [line for one in stated.values() for line in _commands(one)]
    if not stated:
        return []
    return [stated if isinstance(stated, str) else shlex.join(stated)]


def _read(files: BaselineFiles) -> Any:
    file = devcontainer_file(files)
    return _parse(files.text(file)) if file else None


@lru_cache(maxsize=1)
def _parse(text: str) -> Any:
    """None where it cannot be parsed: the other files still tell."""
    import json5

    try:
        return json5.loads(text) if len(text) <= _MAX_CHARACTERS else None
    except (ValueError, RecursionError):
        return None
