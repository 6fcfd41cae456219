"""The tools that are written NAME@VERSION, and the scripts that detected commands call in a sandbox."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from runner.base.nofollow import read_file
from runner.base.text import one_line
from runner.wall.spec import FILES_DIR

SCRIPTS = f"{FILES_DIR}/languages"
SETUP_NOTES = ".covey-notes"
"""The file in the home in which those scripts leave sentences for the user."""

_FROM_NPM = re.compile(r"(npm|pnpm|yarn|bun)@")
_MAX_NOTES_BYTES = 4 << 10


def from_its_source(package: str) -> str:
    """conda-forge's newest Pipenv is of 2020, and does not start on today's Pythons."""
    return "pipenv@latest" if package == "pipenv" else package


def with_pins(
    install: Callable[[list[str]], tuple[str, ...]], folder: str, packages: Sequence[str]
) -> tuple[str, ...]:
    """The command that installs all of `packages`. `install` gives the one for conda-forge's own."""
    pins, plain = [one for one in packages if "@" in one], [one for one in packages if "@" not in one]
    if any(map(_FROM_NPM.match, pins)) and not any(re.match(r"nodejs\b", one) for one in packages):
        plain.append("nodejs")
    script = Path(__file__).with_name("pinned_tools.sh").read_text()
    return ("bash", "-c", script, "pinned_tools.sh", folder, " ".join(pins), *install(plain))


def script_files() -> dict[str, bytes]:
    source = Path(__file__).with_name("sandbox")
    return {f"{SCRIPTS}/{path.name}": path.read_bytes() for path in source.iterdir()}


def read_notes(folder: Path, name: str) -> list[str]:
    """A sandbox wrote them, so they are bounded and shown as text."""
    with suppress(OSError):
        lines = read_file(folder, name, _MAX_NOTES_BYTES).decode(errors="replace").splitlines()
        return [one_line(line, 300) for line in dict.fromkeys(lines)][:10]
    return []
