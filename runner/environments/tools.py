"""A set of tools from conda-forge: how it is installed, and what it adds to a sandbox."""

import os
import re
from contextlib import suppress
from pathlib import Path

from runner.base.nofollow import read_file
from runner.config.reserved import is_reserved

TOOLS_DIR = "/opt/covey"
TOOLS_BIN = f"{TOOLS_DIR}/tools/bin"

_MAX_VARIABLES_BYTES = 64 << 10
_MAX_CACHE_BYTES = 8 << 20
# With CONDA_PREFIX set, installers such as uv would try to write into the tools, which are read-only.
# With conda-forge's GOTOOLCHAIN, Go could not fetch the release that a module asks for.
_NOT_PASSED_ON = re.compile(
    r"_*(CONDA|MAMBA|CE)_.*|PATH|PWD|OLDPWD|SHLVL|PS1|_|.*_CONDA_BACKUP|.*\W.*|GOTOOLCHAIN|GOROOT"
)


def install_command(packages: list[str]) -> tuple[str, ...]:
    script = Path(__file__).with_name("install_tools.sh").read_text()
    return ("/bin/sh", "-c", script, "install_tools.sh", TOOLS_DIR, *packages)


def activation(installed: Path) -> dict[str, str]:
    """The variables that the packages ask for. A sandbox wrote them, so they count as the repository's do."""
    before, after = (_variables(installed, name) for name in ("before.env", "after.env"))
    return {
        name: value
        for name, value in after.items()
        if before.get(name) != value and not (is_reserved(name) or _NOT_PASSED_ON.fullmatch(name))
    }


def loader_files(installed: Path) -> dict[str, bytes]:
    with suppress(OSError):
        return {"/etc/ld.so.cache": read_file(installed, "ld.so.cache", _MAX_CACHE_BYTES)}
    return {}


def _variables(installed: Path, name: str) -> dict[str, str]:
    entries = os.fsdecode(read_file(installed, name, _MAX_VARIABLES_BYTES)).split("\0")
    return {key: value for key, _, value in (entry.partition("=") for entry in entries) if key}
