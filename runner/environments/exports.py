"""The variables that a setup exports, which a virtual environment's activation does too."""

from contextlib import suppress
from pathlib import Path

from runner.base.nofollow import read_file
from runner.config.environment import MAX_TEXT
from runner.environments.tools import is_passed_on

_FILE = ".covey-exports"
# What setup adds to the start-up files would reach an agent's shell and not the check, so they are read too.
_KEEP = (
    "declare -A _before; for _name in $(compgen -e); do _before[$_name]=${!_name}; done; trap '(set +eux; "
    "for _file in ~/.profile ~/.bashrc; do . $_file; done </dev/null &>/dev/null; "
    "for _name in $(compgen -e); do "
    '[[ ${_before[$_name]+=}${_before[$_name]} == "=${!_name}" ]] || printf "%s=%s\\0" "$_name" "${!_name}"; '
    f"done >~/{_FILE}) 2>/dev/null || true' EXIT"
)


def keeping_exports(setup: str) -> str:
    """The command, made to leave what it has exported in the home."""
    return _KEEP + ("\n" if "\n" in setup.strip() else "; ") + setup


def exported(home: Path) -> dict[str, str]:
    """Read it just after setup. A sandbox wrote the variables, so they count as the repository's do."""
    entries: list[str] = []
    with suppress(OSError):
        entries = read_file(home, _FILE, MAX_TEXT).decode(errors="replace").split("\0")
    found = (entry.partition("=") for entry in entries)
    return {name: value for name, _, value in found if name == "PATH" or (name and is_passed_on(name))}
