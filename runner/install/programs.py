"""The programs that go into the image, fetched on the host and checked against the hashes in images/."""

import hashlib
import importlib.util
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO

import requests
from urllib3.exceptions import HTTPError

from runner.base.errors import SandboxError, UsageError
from runner.base.state import shipped, xdg_dir
from runner.base.syncing import sync
from runner.base.text import one_line
from runner.install import recipe
from runner.net.adapter import Adapter, cause_of
from runner.net.outbound import Outbound
from runner.wall.spec import Progress

_TIMEOUT = 60
_MAX_PACKAGE_BYTES = 64 << 20
_CONDA_CLIENTS = {
    "micromamba": ("config", "list", "channel_alias", "--json"),
    "conda": ("config", "--show", "channel_alias", "--json"),
}
_ASK_RATTLER = (
    "import sys; sys.path.insert(0, sys.argv[1]); import rattler; print(rattler.Channel('x').base_url)"
)


def cache_dir() -> Path:
    path = xdg_dir("XDG_CACHE_HOME", ".cache")
    path.mkdir(parents=True, exist_ok=True)
    return path


def claude_code(outbound: Outbound, progress: Progress) -> Path:
    program = cached("claude", "claude-code.txt")
    if not program.exists():
        progress("Fetching Claude Code with pip")
        with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
            archive = zipfile.ZipFile(wheel("claude-code.txt", "Claude Code", folder, outbound))
            with archive, archive.open("claude_agent_sdk/_bundled/claude") as content:
                keep(content, program)
    return program


def micromamba(outbound: Outbound, progress: Progress) -> Path:
    program = cached("micromamba", "micromamba.txt")
    if not program.exists():
        file, sha256 = micromamba_pin()
        progress("Fetching micromamba from conda-forge")
        url = f"{own_conda_mirror() or public_conda_server(outbound)}/conda-forge/{file}"
        advice = "If you have a mirror, name its server in CONDA_CHANNEL_ALIAS."
        package = download(outbound, url, sha256, "micromamba", advice)
        with tarfile.open(fileobj=io.BytesIO(package)) as archive:
            keep(archive.extractfile("bin/micromamba") or io.BytesIO(), program)
    return program


def micromamba_pin() -> tuple[str, str]:
    """The file for this machine, below the channel's address, and its SHA-256."""
    for machine, file, sha256 in recipe.rows("micromamba.txt"):
        if machine == platform.machine():
            return file, sha256
    raise UsageError(f"No build of micromamba is pinned for {platform.machine()}.")


def own_conda_mirror() -> str | None:
    """The server of conda's channels, where this host has a setting for it or a client that names it."""
    if named := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return named.rstrip("/")
    for client, question in _CONDA_CLIENTS.items():
        with suppress(OSError, subprocess.SubprocessError, ValueError, LookupError):
            answer = subprocess.run([client, *question], cwd="/", capture_output=True, timeout=_TIMEOUT)
            alias = json.loads(answer.stdout)["channel_alias"]
            # conda gives the parts of the URL.
            url = alias if isinstance(alias, str) else f"{alias['scheme']}://{alias['location']}"
            return url.rstrip("/")
    return None


def public_conda_server(outbound: Outbound, *, fetch: bool = True) -> str:
    """The server that a client without settings uses. It is asked only once.

    The source names no registry, and py-rattler is a client of conda that pip can fetch on any host.
    """
    known = cached("conda-server", "rattler.txt")
    if not known.exists():
        if not fetch:
            raise UsageError("Its address is not known without a download.")
        with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
            shutil.unpack_archive(wheel("rattler.txt", "py-rattler", folder, outbound), folder, "zip")
            done = subprocess.run([sys.executable, "-I", "-c", _ASK_RATTLER, folder], capture_output=True)
        if done.returncode:
            cause = one_line(done.stderr[-200:].decode(errors="replace"))
            raise SandboxError(f"py-rattler did not name conda-forge ({cause}). Set CONDA_CHANNEL_ALIAS.")
        keep(io.BytesIO(done.stdout.strip().removesuffix(b"/x/")), known)
    return known.read_text()


def cached(name: str, *pins: str) -> Path:
    return cache_dir() / f"{name}-{recipe.digest(*map(recipe.read, pins))}"


def keep(content: IO[bytes], path: Path) -> None:
    """Only a whole file gets the final name."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        shutil.copyfileobj(content, file)
    sync(Path(file.name))
    os.replace(file.name, path)


def pip_command() -> list[str]:
    """The pip beside covey, else the host's: tools such as uv make environments without one."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    return list(filter(None, [shutil.which("pip3")]))


def wheel(pins: str, what: str, folder: str, outbound: Outbound) -> Path:
    if not (pip := pip_command()):
        raise UsageError(f"pip is needed to fetch {what}. Install it (apt-get install python3-pip).")
    options = ["--no-deps", "--only-binary=:all:", "--require-hashes", f"--dest={folder}"]
    done = subprocess.run(
        [*pip, "download", *options, f"-r{shipped('images') / pins}"],
        capture_output=True,
        text=True,
        env={**os.environ, **outbound.pip_env()},
    )
    if done.returncode:
        reason = one_line(done.stderr.partition("ERROR:")[2] or done.stderr)
        raise SandboxError(f"pip could not fetch {what} ({reason}). Check pip's package index.")
    return next(Path(folder).glob("*.whl"))


def download(outbound: Outbound, url: str, sha256: str, what: str, advice: str = "") -> bytes:
    package = fetch(outbound, url, what, advice)
    if hashlib.sha256(package).hexdigest() != sha256:
        raise SandboxError(f"The download of {what} does not have the pinned hash. Check the mirror.")
    return package


def fetch(outbound: Outbound, url: str, what: str, advice: str, limit: int = _MAX_PACKAGE_BYTES) -> bytes:
    try:
        with Adapter(outbound).serving(requests.Session()) as session, session.get(url, stream=True) as reply:
            reply.raise_for_status()
            # Some servers call a package's own compression the reply's encoding.
            content: bytes = reply.raw.read(limit, decode_content=not url.endswith((".tgz", ".bz2")))
    except (OSError, HTTPError, ValueError) as error:
        raise SandboxError(f"{what} could not be fetched ({cause_of(error)}). {advice}") from None
    return content
