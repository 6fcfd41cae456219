"""Debian's packages, fetched on the host for an engine that cannot reach a registry or a mirror."""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.base.errors import SandboxError, UsageError
from runner.base.text import one_line
from runner.net.outbound import Outbound

SUITE = "bookworm"

_SLIM = ("/usr/share/doc/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/man/*")


def archive_sources(index_targets: str) -> list[str]:
    """Source lines for SUITE, from `origin|label|uri` lines. Only Debian's own archives count."""
    suites = {"Debian|Debian": SUITE, "Debian|Debian-Security": f"{SUITE}-security"}
    found: dict[str, str] = {}
    for line in index_targets.splitlines():
        archive, _, uri = line.rpartition("|")
        if archive in suites:
            found.setdefault(suites[archive], uri)
    return [f"deb {uri} {suite} main" for suite, uri in sorted(found.items())] if SUITE in found else []


def host_sources() -> list[str]:
    if not shutil.which("apt-get"):
        return []
    query = ["apt-get", "indextargets", "--format", "$(ORIGIN)|$(LABEL)|$(REPO_URI)", "Created-By: Packages"]
    return archive_sources(subprocess.run(query, capture_output=True, text=True).stdout)


@contextmanager
def _apt_env(outbound: Outbound) -> Iterator[tuple[dict[str, str], list[str]]]:
    """Its environment, and its options. Apt downloads as another user, who must be able to read the CA."""
    with tempfile.NamedTemporaryFile(suffix=".pem", buffering=0) as file:
        file.write(bundle := outbound.bundle() or b"")
        os.chmod(file.name, 0o644)
        yield {**os.environ, **outbound.proxy_env()}, [f"Acquire::https::CaInfo={file.name}"] * bool(bundle)


def bootstrap(packages: Sequence[str], tarball: Path, outbound: Outbound) -> None:
    """Write a root file system with these packages, from the host's mirror or else mmdebstrap's default."""
    if not shutil.which("mmdebstrap"):
        raise UsageError(
            "The base image cannot be pulled, and mmdebstrap, which can make one, is missing. "
            "Install it (apt-get install mmdebstrap), or give the engine access to a registry."
        )
    command = [
        "mmdebstrap",
        "--variant=minbase",
        "--format=tar",
        f"--include={','.join(packages)}",
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _SLIM),
        "--dpkgopt=path-include=/usr/share/doc/*/copyright",
        "--dpkgopt=force-unsafe-io",
        # mmdebstrap copies these two from the host.
        '--customize-hook=: > "$1/etc/resolv.conf"; : > "$1/etc/hostname"',
        '--customize-hook=rm -f "$1/etc/apt/apt.conf.d/99mmdebstrap"',
    ]
    # Through stdout, because without root mmdebstrap works as a user who cannot enter our directories.
    with tarball.open("wb") as output, _apt_env(outbound) as (env, options):
        command += ['--aptopt={} "{}"'.format(*option.split("=")) for option in options]
        done = subprocess.run(
            [*command, SUITE, "-", *host_sources()],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            cwd="/",
            umask=0o022,
        )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        reason = next((line for line in lines if line.startswith("E:")), " ".join(lines[-1:]))
        needs = "a Debian mirror" if os.geteuid() == 0 else "a Debian mirror, and root or the package uidmap"
        raise SandboxError(
            f"mmdebstrap could not make the base image ({one_line(reason)}). It needs {needs}."
        )


def host_release() -> str:
    """Such as `debian bookworm`."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return ""
    return f"{release['ID']} {release.get('VERSION_CODENAME', '')}"


def download(packages: Sequence[str], dpkg_status: bytes, into: Path, outbound: Outbound) -> list[Path]:
    """The files that a system of the host's release, with this dpkg status, needs. Empty where apt fails."""
    (into / "partial").mkdir(parents=True)
    (into / "status").write_bytes(dpkg_status)
    options = {
        "Dir::State::status": into / "status",
        "Dir::State::extended_states": into / "extended_states",
        "Dir::Cache": into,
        "Dir::Cache::archives": into,
        "Debug::NoLocking": "true",
    }
    command = ["apt-get", "install", "--yes", "--download-only", "--no-install-recommends", "--no-remove"]
    command += [f"-o{name}={value}" for name, value in options.items()]
    with _apt_env(outbound) as (env, more):
        command += [f"-o{option}" for option in more]
        done = subprocess.run([*command, *packages], env=env, stdin=subprocess.DEVNULL, capture_output=True)
    return [] if done.returncode else sorted(into.glob("*.deb"))
