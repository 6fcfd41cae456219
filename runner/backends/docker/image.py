"""Builds the image, with or without a registry."""

import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from docker.credentials.errors import StoreError
from docker.errors import APIError, DockerException
from docker.types import LogConfig

from runner.backends.docker.daemon import CALL_TIMEOUT, Daemon
from runner.backends.docker.sdk import explained, without_logins
from runner.base.errors import CoveyError, SandboxError, UsageError
from runner.base.locks import flocked
from runner.base.state import shipped
from runner.base.text import one_line
from runner.claude.release import Release
from runner.install import debian, programs, recipe, releases
from runner.net.outbound import Outbound
from runner.wall.spec import Image, Progress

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


def build_image(daemon: Daemon, base: str | None, outbound: Outbound, progress: Progress) -> str:
    """The tag of the default image, or of `base` with the runner's needs added. Built if missing."""
    tag = recipe.image_tag(_own_image_id(daemon, base, progress) if base else "")
    if daemon.inspect_image(tag):
        return tag
    with _build_directory(progress) as scratch, explained("build the image"):
        if daemon.inspect_image(tag):
            return tag
        binaries = {}
        try:
            binaries["micromamba"] = programs.micromamba(outbound, progress)
        except CoveyError as error:
            # A host that cannot reach conda-forge could not install tools anyway, and needs the rest.
            progress(f"{error} Until you build again, the image cannot install a project's tools.")
            tag += recipe.NO_INSTALLER
            if daemon.inspect_image(tag):
                return tag
        start = (
            _own_base(daemon, base, scratch, outbound, progress)
            if base
            else _debian(daemon, scratch, outbound, progress)
        )
        binaries["claude"] = programs.claude_code(outbound, progress)
        progress(f"Building {tag} on {start.image}")
        _build(daemon, scratch, start, binaries, tag, outbound)
    return tag


def add_packages(
    daemon: Daemon, base: Image, packages: Sequence[str], outbound: Outbound, progress: Progress
) -> str:
    """The tag of an image that is `base` with these Debian packages. Built if missing."""
    wanted = sorted(set(packages))
    tag = recipe.image_tag(" ".join([base.id, *wanted]))
    if daemon.inspect_image(tag):
        return tag
    with _build_directory(progress) as scratch, explained("build the image"):
        if not daemon.inspect_image(tag):
            progress(f"Building {tag} with the packages {' '.join(wanted)}")
            release, _, dpkg_status = _inspect_base(daemon, base.name, [])
            start = _with_debs(Base(base.name, wanted), release, dpkg_status, scratch, outbound)
            _build(daemon, scratch, start, {}, tag, outbound)
    return tag


def add_release(
    daemon: Daemon, base: str, tag: str, release: Release, outbound: Outbound, progress: Progress
) -> None:
    """Build `tag`, which is `base` with this Claude Code in place of its own."""
    with _build_directory(progress) as scratch, explained("build the image"):
        if not daemon.inspect_image(tag):
            binaries = {"claude": releases.program_of(release, scratch, outbound, progress)}
            progress(f"Building {tag} on {base}")
            _build(
                daemon, scratch, Base(base), binaries, tag, outbound, {recipe.RELEASE_LABEL: release.number}
            )


def remove_image(daemon: Daemon, tag: str) -> None:
    with suppress(APIError):  # Another install's sandbox may be using it.
        daemon.api.remove_image(tag)


@contextmanager
def _build_directory(progress: Progress) -> Iterator[Path]:
    """A scratch directory, for one build at a time."""
    lock = programs.cache_dir() / "build.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(flocked(lock, wait=False))
        except BlockingIOError:
            progress("Waiting for another build of the image")
            stack.enter_context(flocked(lock))
        for left_by_a_killed_build in programs.cache_dir().glob("build-*"):
            shutil.rmtree(left_by_a_killed_build, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="build-", dir=programs.cache_dir()) as scratch:
            yield Path(scratch)


def _pull(daemon: Daemon, name: str, progress: Progress) -> bool:
    progress(f"Pulling {name}")
    try:
        try:
            list(daemon.api.pull(name, stream=True))
        except (DockerException, StoreError) as error:
            if isinstance(error, APIError):
                raise
            list(daemon.api.pull(name, stream=True, auth_config={}))  # The store of logins does not work.
    except (APIError, OSError):
        return False
    return daemon.inspect_image(name) is not None


def _debian(daemon: Daemon, scratch: Path, outbound: Outbound, progress: Progress) -> Base:
    packages = sorted(recipe.packages())
    official = f"debian:{debian.SUITE}-slim"
    repository, tag = "covey-runner-base", recipe.digest(" ".join([debian.SUITE, *packages]).encode())
    if not daemon.inspect_image(f"{repository}:{tag}"):
        if _pull(daemon, official, progress):
            return Base(official, packages)
        progress("It cannot be pulled: making a base with mmdebstrap, which takes a few minutes")
        debian.bootstrap(packages, scratch / "base.tar", outbound)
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


def _own_base(daemon: Daemon, name: str, scratch: Path, outbound: Outbound, progress: Progress) -> Base:
    needs = {sign: package for package, sign in recipe.packages().items() if sign}
    release, absent, dpkg_status = _inspect_base(daemon, name, list(needs))
    missing = [needs[sign] for sign in absent if sign in needs]
    if missing:
        progress(f"Fetching: {' '.join(missing)}")
    return _with_debs(Base(name, missing), release, dpkg_status, scratch, outbound)


def _with_debs(base: Base, release: str, dpkg_status: bytes, scratch: Path, outbound: Outbound) -> Base:
    # Packages fit only the release that they were built for.
    if base.missing and release == debian.host_release():
        return replace(base, debs=debian.download(base.missing, dpkg_status, scratch / "debs", outbound))
    return base


def _inspect_base(daemon: Daemon, name: str, needs: Sequence[str]) -> tuple[str, list[str], bytes]:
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


def _write_context(
    output: IO[bytes], binaries: Mapping[str, Path], debs: Sequence[Path], authorities: Path
) -> None:
    files = {"Dockerfile": shipped("images") / "Dockerfile"}
    files["local/covey-build/prepare.sh"] = shipped("images") / "prepare.sh"
    files["local/covey-build/ca.pem"] = authorities
    files |= {f"local/covey-build/{number}.deb": deb for number, deb in enumerate(debs)}
    files |= {f"local/bin/{name}": path for name, path in binaries.items()}
    with tarfile.open(fileobj=output, mode="w") as tar:
        for name in ("local", "local/bin", "local/covey-build"):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(entry)
        for name, path in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = path.stat().st_size, 0o755
            with path.open("rb") as content:
                tar.addfile(entry, content)
    output.seek(0)


def _build(
    daemon: Daemon,
    scratch: Path,
    base: Base,
    binaries: Mapping[str, Path],
    tag: str,
    outbound: Outbound,
    labels: dict[str, str] | None = None,
) -> None:
    online = bool(base.missing and not base.debs)
    (authorities := scratch / "ca.pem").write_bytes((online and outbound.bundle()) or b"")
    with (
        (scratch / "context.tar").open("w+b") as context,
        without_logins(daemon.address, CALL_TIMEOUT, scratch) as api,
    ):
        _write_context(context, binaries, base.debs, authorities)
        log = api.build(
            fileobj=context,
            custom_context=True,
            tag=tag,
            labels=labels,
            buildargs={
                "BASE": base.image,
                "PACKAGES": " ".join(base.missing),
                **(outbound.proxy_env() if online else {}),
            },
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
                raise _failure(base, last or entry["error"])
            if "E: " in entry.get("stream", ""):
                last = entry["stream"].replace("\x1b[91m", "").replace("\x1b[0m", "")


def _failure(base: Base, cause: str) -> SandboxError:
    advice = "Check the engine's free disk space."
    if "Claude Code cannot start" in cause:
        advice = "Use an image that is based on Debian 11 or Ubuntu 20.04, or a later one."
    elif base.missing:
        advice = f"Check that `apt-get install {' '.join(base.missing)}` works in that image."
    return SandboxError(f"The build on {base.image} failed ({one_line(cause, 400)}). {advice}")
