"""A set of tools from conda-forge: how it is installed, and what it adds to a sandbox."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from runner.base.nofollow import open_directory, opened_regular, read_file
from runner.config.reserved import is_reserved

TOOLS_DIR = "/opt/covey"
TOOLS_BIN = f"{TOOLS_DIR}/tools/bin"

_DRAFT = ".covey-link"
_MAX_VARIABLES_BYTES = 64 << 10
_MAX_CACHE_BYTES = 8 << 20
# With CONDA_PREFIX set, installers such as uv would try to write into the tools, which are read-only.
# With conda-forge's GOTOOLCHAIN, Go could not fetch the release that a module asks for.
_NOT_PASSED_ON = re.compile(
    r"_*(CONDA|MAMBA|CE)_.*|PATH|PWD|OLDPWD|SHLVL|PS1|_|.*_CONDA_BACKUP|.*\W.*|GOTOOLCHAIN|GOROOT"
)


def install_command(
    packages: list[str], known: list[str], services: Iterable[Sequence[str]]
) -> tuple[str, ...]:
    """`services` has the packages of each. They are among the `packages` too."""
    script, apart = (
        Path(__file__).with_name("install_tools.sh").read_text(),
        "\n".join(map("\t".join, services)),
    )
    return ("/bin/sh", "-c", script, "install_tools.sh", TOOLS_DIR, " ".join(known), apart, *packages)


def resolved_key(output: bytes) -> str:
    """Only the first line counts, which is printed before any package's code has run."""
    found = re.match(rb"The packages resolve to ([0-9a-f]{32})\n", output)
    return found[1].decode() if found else ""


def share_files(installed: Path, others: Sequence[Path]) -> None:
    """Link each file to one that another set has at its path. The host compares them, so none can poison."""
    for folder, _, names, here in os.fwalk(installed):
        for other in others if names else ():
            with suppress(OSError), open_directory(other, folder.removeprefix(str(installed))) as there:
                names[:] = [name for name in names if not _link_if_same(name, here, there)]


def _link_if_same(name: str, here: int, there: int) -> bool:
    def traits(status: os.stat_result) -> tuple[int, ...]:
        # Python's compiled files hold the time of their source.
        return status.st_mode, status.st_size, status.st_uid, int(status.st_mtime) * name.endswith(".py")

    with suppress(OSError):
        own, other = os.lstat(name, dir_fd=here), os.lstat(name, dir_fd=there)
        if traits(own) != traits(other) or own.st_ino == other.st_ino:
            return False
        with (
            opened_regular(name, os.O_RDONLY, here) as ours,
            opened_regular(name, os.O_RDONLY, there) as theirs,
        ):
            while (chunk := os.read(ours, 1 << 20)) == os.read(theirs, 1 << 20):
                if not chunk:
                    os.link(name, _DRAFT, src_dir_fd=there, dst_dir_fd=here, follow_symlinks=False)
                    os.replace(_DRAFT, name, src_dir_fd=here, dst_dir_fd=here)
                    return True
    return False


def activation(installed: Path) -> dict[str, str]:
    """The variables that the packages ask for. A sandbox wrote them, so they count as the repository's do."""
    before, after = (_variables(installed, name) for name in ("before.env", "after.env"))
    return {name: value for name, value in after.items() if before.get(name) != value and is_passed_on(name)}


def is_passed_on(variable: str) -> bool:
    return not (is_reserved(variable) or _NOT_PASSED_ON.fullmatch(variable))


def loader_files(installed: Path) -> dict[str, bytes]:
    with suppress(OSError):
        return {"/etc/ld.so.cache": read_file(installed, "ld.so.cache", _MAX_CACHE_BYTES)}
    return {}


def _variables(installed: Path, name: str) -> dict[str, str]:
    entries = os.fsdecode(read_file(installed, name, _MAX_VARIABLES_BYTES)).split("\0")
    return {key: value for key, _, value in (entry.partition("=") for entry in entries) if key}
