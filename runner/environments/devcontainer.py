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


def devcontainer_version(files: BaselineFiles, names: tuple[str, ...]) -> tuple[str, str]:
    """What a feature or the image's tag says of a language's version, and the file."""
    config, language = _read(files), f"(?:{'|'.join(names)})"
    for feature, options in (dig(config, "features") or {}).items():
        if re.search(rf"(^|/){language}(:|$)", feature):
            return str(dig(options, "version") or ""), devcontainer_file(files)
    # Microsoft's tags may begin with the image's own version, as in python:1-3.12-bookworm.
    tag = re.search(rf"(?:^|[/-]){language}:(?:\d-)?(\d+\.\d+|\d\d)", str(dig(config, "image")))
    return tag[1] if tag else "", devcontainer_file(files)


def devcontainer_variables(files: BaselineFiles) -> dict[str, str]:
    config = _read(files)
    stated = {**(dig(config, "containerEnv") or {}), **(dig(config, "remoteEnv") or {})}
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
