"""What a sandbox is, whatever back end makes it."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from runner.policy.tables import Limits

HOME = "/home/agent"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
RUN_DIR = "/run/covey"
FILES_DIR = f"{RUN_DIR}/files"
MANAGED_DIR = "/etc/claude-code"
OUT_OF_REACH = "/root/unused"
"""For a file that a platform insists on mounting: the sandbox's user cannot enter its folder."""

# Stands in for root. Debian reserves this range and hands it to no account.
_UNPRIVILEGED_ID = 61000

Sink = Callable[[bytes], Awaitable[None]]
Progress = Callable[[str], None]
Connections = AsyncIterator[socket.socket]
"""Those of one sandbox to one gate. They end when the sandbox has, and whoever takes one closes it."""
Serve = Callable[[Connections], Awaitable[None]]
ExitCause = Literal["exited", "stopped", "timeout", "out_of_memory", "disk_full"]


def sandbox_user() -> tuple[int, int]:
    """The uid and gid of every sandbox: the runner's own, so that it can clean up, but never root."""
    if os.geteuid() == 0:
        return _UNPRIVILEGED_ID, _UNPRIVILEGED_ID
    return os.geteuid(), os.getegid()


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    env: Mapping[str, str]
    """The variables that it was built with. A sandbox gets only those that its spec repeats."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False
    layers: tuple[Path, ...] = ()
    """Folders whose entries show where the source has none. Every write goes to the source."""
    is_listed: bool = False
    """Whether the host lists its changes. It would miss the renaming of a layer's folder, so that fails."""


@dataclass(frozen=True)
class Gate:
    """A loopback port inside whose connections the host answers. The back end carries them."""

    name: str
    port: int
    serve: Serve
    """Called at the first connection, so an unused gate costs nothing."""


@dataclass(frozen=True)
class SandboxSpec:
    name: str
    """Unique in the state directory. A sub-run's is its checkout's id, so that it can be found again."""
    image: str
    argv: tuple[str, ...]
    work_dir: str
    env: Mapping[str, str]
    """The whole environment: nothing is added from the host or the image."""
    mounts: tuple[Mount, ...] = ()
    gates: tuple[Gate, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Read-only files by their path inside. Those under FILES_DIR or MANAGED_DIR share a mount."""
    executables: tuple[str, ...] = ()
    """Which of them can be run, besides those that start with `#!`."""
    limits: Limits = field(default_factory=Limits)
    runtime: str = "runc"
    min_free_disk: int = 0
    """Bytes. Below this a start raises RefusedError, and a running sandbox ends as `disk_full`."""


@dataclass(frozen=True)
class Streams:
    """A sink that is slow holds the container back, so output never piles up in the runner."""

    stdout: Sink
    stderr: Sink
    stdin: AsyncIterator[bytes] | None = None


@dataclass(frozen=True)
class Exit:
    code: int
    cause: ExitCause = "exited"
    killed_for_memory: bool = False
    """Whether the memory limit cost it any process, also one that the command outlived."""
