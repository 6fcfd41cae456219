"""Finds the settings file and the state directory without the slow import of pydantic."""

import os
from pathlib import Path

from runner.base.errors import UsageError
from runner.base.state import StateDir, xdg_dir
from runner.base.tomlfile import read_toml


def anchored(path: str | Path, folder: Path) -> Path:
    """The absolute path, with `~` expanded and a relative one taken from `folder`."""
    return folder / os.path.expanduser(path)


def config_path() -> Path:
    """Where the settings file is, or would be."""
    named = os.environ.get("COVEY_CONFIG")
    return (
        anchored(named, Path()).absolute() if named else xdg_dir("XDG_CONFIG_HOME", ".config") / "covey.toml"
    )


def find_config(named: Path | None = None) -> Path | None:
    """The settings file. Only the default one may be missing."""
    path = anchored(named, Path()).absolute() if named else config_path()
    if os.path.lexists(path):
        return path
    if named or os.environ.get("COVEY_CONFIG"):
        advice = "Check the path" if named else "Correct or unset COVEY_CONFIG"
        raise UsageError(f"The settings file {path} does not exist. {advice}, or write it with `covey init`.")
    return None


def default_state_dir() -> Path:
    return xdg_dir("XDG_STATE_HOME", ".local/state")


def find_state() -> StateDir:
    """The same directory as `load_settings().state`."""
    config = find_config()
    return StateDir.create(_path("state_dir", config) or default_state_dir(), _path("work_dir", config))


def _path(key: str, config: Path | None) -> Path | None:
    if named := os.environ.get(f"COVEY_{key.upper()}"):
        return anchored(named, Path())
    try:
        file = read_toml(config) if config else None
    except UsageError:
        if os.environ.get("COVEY_STATE_DIR"):
            return None  # So that a task can be stopped while the settings are broken.
        raise
    if not (config and file and key in file.data):
        return None
    if not isinstance(stated := file.data[key], str) or not stated.strip() or "\0" in stated:
        raise file.error((key,), "Write a path in quotes.")
    return anchored(stated, config.parent)
