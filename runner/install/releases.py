"""Any release of Claude Code, from the npm registry that this host uses."""

import base64
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.base.errors import SandboxError, UsageError
from runner.base.text import one_line
from runner.claude.release import NUMBER, PINNED, Release
from runner.install import programs
from runner.install.asking import output_of
from runner.install.public_indexes import public_indexes
from runner.net.outbound import Outbound
from runner.wall.spec import Progress

_PACKAGE = "@anthropic-ai/claude-code"
_MACHINES = {"x86_64": "x64", "aarch64": "arm64"}
_CHANNELS = ("latest", "stable")
_MAX_BYTES = 512 << 20
_ADVICE = "If you have a mirror of npm, name it in npm_config_registry."


def find_release(wanted: str, outbound: Outbound) -> Release:
    """`wanted` is a number, `latest`, `stable` or `pinned`."""
    number = wanted.strip().lower().removeprefix("v")
    if not re.fullmatch("|".join([NUMBER, *_CHANNELS, "pinned"]), number):
        raise UsageError(
            f"{one_line(wanted, 40)!r} is no release of Claude Code. "
            f"Give a number such as {PINNED}, or latest, stable or pinned."
        )
    if number in _CHANNELS:
        channel, number = number, str(_look_up(outbound, _PACKAGE, "dist-tags", number))
        if not re.fullmatch(NUMBER, number):
            raise UsageError(f"The npm registry names no {channel} Claude Code. Give a release's number.")
    if number in ("pinned", PINNED):
        return Release()
    integrity = _look_up(outbound, _native_package(), "versions", number, "dist", "integrity")
    if not isinstance(integrity, str):
        raise UsageError(
            f"The npm registry has no Claude Code {number} with a program and a hash for this machine. "
            "Check the number, or use `--claude-code latest`."
        )
    return Release(number, integrity)


def program_of(release: Release, folder: Path, outbound: Outbound, progress: Progress) -> Path:
    """Its package is kept in the cache, and is held against the hash at each use."""
    if release.number == PINNED:
        return programs.claude_code(outbound, progress)
    kept = _kept(release)
    if not (kept.exists() and _is_intact(package := kept.read_bytes(), release)):
        progress(f"Fetching Claude Code {release.number}")
        name = _native_package()
        url = f"{_registry(outbound)}/{name}/-/{name.partition('/')[2]}-{release.number}.tgz"
        package = programs.fetch(outbound, url, f"Claude Code {release.number}", _ADVICE, _MAX_BYTES)
        if not _is_intact(package, release):
            raise SandboxError(
                f"The download of Claude Code {release.number} does not have the registry's hash. "
                "Check the mirror."
            )
        programs.keep(io.BytesIO(package), kept)
    with suppress(tarfile.TarError, EOFError), tarfile.open(fileobj=io.BytesIO(package), mode="r|gz") as tar:
        for member in tar:
            if member.name == "package/claude" and member.isfile():
                programs.keep(tar.extractfile(member) or io.BytesIO(), folder / "claude")
                return folder / "claude"
    raise SandboxError(f"The package of Claude Code {release.number} holds no program. Choose another.")


def forget(release: Release) -> None:
    _kept(release).unlink(missing_ok=True)


def _kept(release: Release) -> Path:
    return programs.cache_dir() / f"claude-code-{release.number}.tgz"


def _is_intact(package: bytes, release: Release) -> bool:
    digest = base64.b64encode(hashlib.sha512(package).digest()).decode()
    return f"sha512-{digest}" in release.integrity.split()


def _native_package() -> str:
    return f"{_PACKAGE}-linux-{_MACHINES.get(platform.machine(), platform.machine())}"


def _look_up(outbound: Outbound, package: str, *keys: str) -> Any:
    """None where the package's description has nothing under these keys."""
    url = f"{_registry(outbound)}/{package.replace('/', '%2f')}"
    text = programs.fetch(outbound, url, "The list of Claude Code's releases", _ADVICE)
    try:
        found = json.loads(text)
    except ValueError:
        raise SandboxError(f"The npm registry's list of releases is not JSON. {_ADVICE}") from None
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _registry(outbound: Outbound) -> str:
    url = os.environ.get("npm_config_registry") or os.environ.get("NPM_CONFIG_REGISTRY")  # noqa: SIM112
    if not url and shutil.which("npm"):
        # It refuses to print an address that holds a password.
        with suppress(subprocess.SubprocessError):
            url = output_of("npm", "config", "get", "registry").strip()
    return (url or public_indexes(outbound, None, fetch=True).npm).rstrip("/")
