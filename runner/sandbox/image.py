"""Builds the image, with or without a registry."""

import fcntl
import importlib.util
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from runner.errors import SandboxError, UsageError
from runner.sandbox import debian, recipe
from runner.sandbox.daemon import CALL_TIMEOUT, Daemon, explained
from runner.state import shipped, xdg_dir
from runner.text import one_line

if TYPE_CHECKING:
    from runner.sandbox.docker_engine import DockerEngine

Progress = Callable[[str], None]

_BINARY = "claude_agent_sdk/_bundled/claude"

# Prints the release, then the arguments that are neither a command nor a file, then dpkg's status.
_SURVEY = """
. /etc/os-release; echo "$ID $VERSION_CODENAME"
for need; do command -v "$need" >/dev/null || [ -e "$need" ] || printf '%s ' "$need"; done; echo
cat /var/lib/dpkg/status
"""


@dataclass(frozen=True)
class Base:
    image: str
    missing: Sequence[str] = ()
    debs: Sequence[Path] = ()
    """The missing packages with their dependencies, where the host could fetch them."""


def build_image(engine: "DockerEngine", base: str | None, progress: Progress) -> str:
    """The tag of the default image, or of `base` with the runner's needs added. Built if missing."""
    daemon = engine.daemon
    tag = recipe.image_tag(_own_image_id(daemon, base, progress) if base else "")
    if daemon.inspect_image(tag):
        return tag
    with _build_directory(progress) as scratch, explained("build the image"):
        if daemon.inspect_image(tag):
            return tag
        start = _own_base(daemon, base, scratch, progress) if base else _debian(daemon, scratch, progress)
        wheel = _claude_wheel(progress)
        progress(f"Building {tag} on {start.image}")
        with (scratch / "context.tar").open("w+b") as context:
            _write_context(context, wheel, start.debs)
            _build(daemon, context, start, tag)
    return tag


def _cache() -> Path:
    return xdg_dir("XDG_CACHE_HOME", ".cache")


@contextmanager
def _build_directory(progress: Progress) -> Iterator[Path]:
    """A scratch directory, for one build at a time."""
    _cache().mkdir(parents=True, exist_ok=True)
    with (_cache() / "build.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("Waiting for another build of the image")
            fcntl.flock(lock, fcntl.LOCK_EX)
        for left_by_a_killed_build in _cache().glob("build-*"):
            shutil.rmtree(left_by_a_killed_build, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="build-", dir=_cache()) as scratch:
            yield Path(scratch)


def _claude_wheel(progress: Progress) -> Path:
    """The pinned wheel. pip checks its hash, so only a whole, checked download gets the final name."""
    wheel = _cache() / f"claude-code-{recipe.digest(recipe.read('claude-code.txt'))}.whl"
    if wheel.exists():
        return wheel
    progress("Fetching Claude Code with pip")
    # Tools such as uv make environments without pip.
    pip = [sys.executable, "-m", "pip"] if importlib.util.find_spec("pip") else [shutil.which("pip3") or ""]
    if not pip[0]:
        raise UsageError("pip is needed to fetch Claude Code. Install it (apt-get install python3-pip).")
    with tempfile.TemporaryDirectory(prefix="build-", dir=_cache()) as folder:
        pins = shipped("images") / "claude-code.txt"
        options = ["--no-deps", "--only-binary=:all:", "--require-hashes", f"--dest={folder}", f"-r{pins}"]
        done = subprocess.run([*pip, "download", *options], capture_output=True, text=True)
        if done.returncode:
            reason = one_line(done.stderr.partition("ERROR:")[2] or done.stderr)
            raise SandboxError(f"pip could not fetch Claude Code ({reason}). Check pip's package index.")
        next(Path(folder).glob("*.whl")).rename(wheel)
    return wheel


def _pull(daemon: Daemon, name: str, progress: Progress) -> bool:
    from docker.errors import APIError

    progress(f"Pulling {name}")
    try:
        for _ in daemon.api.pull(name, stream=True, decode=True):
            pass
    except (APIError, OSError):
        return False
    return daemon.inspect_image(name) is not None


def _debian(daemon: Daemon, scratch: Path, progress: Progress) -> Base:
    packages = sorted(recipe.packages())
    official = f"debian:{debian.SUITE}-slim"
    repository, tag = "covey-runner-base", recipe.digest(" ".join([debian.SUITE, *packages]).encode())
    if not daemon.inspect_image(f"{repository}:{tag}"):
        if _pull(daemon, official, progress):
            return Base(official, packages)
        progress("It cannot be pulled: making a base with mmdebstrap, which takes a few minutes")
        debian.bootstrap(packages, scratch / "base.tar")
        progress("Importing the base")
        daemon.api.import_image(str(scratch / "base.tar"), repository=repository, tag=tag)
    return Base(f"{repository}:{tag}")


def _own_image_id(daemon: Daemon, name: str, progress: Progress) -> str:
    if not daemon.inspect_image(name):
        _pull(daemon, name, progress)
    found = daemon.inspect_image(name)
    if not found:
        raise UsageError(f"The engine has no image {name!r} and cannot pull it. Build or load it first.")
    return str(found["Id"])


def _own_base(daemon: Daemon, name: str, scratch: Path, progress: Progress) -> Base:
    needs = {sign: package for package, sign in recipe.packages().items() if sign}
    release, absent, dpkg_status = _survey(daemon, name, list(needs))
    missing = [needs[sign] for sign in absent if sign in needs]
    # Packages fit only the release that they were built for.
    if missing and release == debian.host_release():
        progress(f"Fetching on the host: {' '.join(missing)}")
        return Base(name, missing, debian.download(missing, dpkg_status, scratch / "debs"))
    return Base(name, missing)


def _survey(daemon: Daemon, name: str, needs: Sequence[str]) -> tuple[str, list[str], bytes]:
    from docker.errors import APIError
    from docker.types import LogConfig

    container = daemon.client.containers.create(
        name,
        ["-ec", _SURVEY, "sh", *needs],
        entrypoint=["/bin/sh"],
        network_disabled=True,
        network_mode="none",
        cap_drop=["ALL"],
        log_config=LogConfig(type="json-file"),
    )
    try:
        container.start()
        failed = container.wait(timeout=CALL_TIMEOUT)["StatusCode"]
        output = container.logs(stderr=False)
    except APIError:
        failed = 1
    finally:
        container.remove(v=True, force=True)
    if failed:
        raise UsageError(f"{name} is not a Debian or Ubuntu image that runs on this host. Use one that is.")
    release, absent, dpkg_status = output.split(b"\n", 2)
    return release.decode(errors="replace"), absent.decode(errors="replace").split(), dpkg_status


def _write_context(output: IO[bytes], wheel: Path, debs: Sequence[Path]) -> None:
    with tarfile.open(fileobj=output, mode="w") as tar, zipfile.ZipFile(wheel) as archive:

        def add(name: str, content: IO[bytes], size: int) -> None:
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = size, 0o755
            with content:
                tar.addfile(entry, content)

        for name in ("Dockerfile", "prepare.sh"):
            add(name, io.BytesIO(recipe.read(name)), len(recipe.read(name)))
        add("debs/.keep", io.BytesIO(), 0)
        for number, deb in enumerate(debs):
            add(f"debs/{number}.deb", deb.open("rb"), deb.stat().st_size)
        add("claude", archive.open(_BINARY), archive.getinfo(_BINARY).file_size)
    output.seek(0)


def _build(daemon: Daemon, context: IO[bytes], base: Base, tag: str) -> None:
    online = bool(base.missing and not base.debs)
    log = daemon.api.build(
        fileobj=context,
        custom_context=True,
        tag=tag,
        buildargs={"BASE": base.image, "PACKAGES": " ".join(base.missing)},
        # The host's network, because an engine may have no bridge.
        network_mode="host" if online else "none",
        use_config_proxy=online,
        forcerm=True,
        rm=True,
        decode=True,
    )
    last = ""
    for entry in log:
        if "error" in entry:
            advice = "Check the engine's free disk space."
            if base.missing:
                advice = (
                    f"Run `apt-get install {' '.join(base.missing)}` in that image, then use it with --from."
                )
            raise SandboxError(
                f"The build on {base.image} failed ({one_line(last + ' ' + entry['error'], 300)}). {advice}"
            )
        if "E: " in entry.get("stream", ""):
            last = entry["stream"].replace("\x1b[91m", "").replace("\x1b[0m", "")
