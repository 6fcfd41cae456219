"""What the runner needs from whatever runs its sandboxes. tests/conformance holds each one to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from runner.base.stop import Stop
from runner.wall.spec import Exit, Image, Progress, SandboxSpec, Streams


@dataclass(frozen=True)
class BackendInfo:
    name: str
    version: str
    address: str
    kernel: str
    """Of the machine that sandboxes run on, which need not be the runner's."""
    warnings: tuple[tuple[str, str], ...] = ()
    """Each weakness that stops no run, by name, with what to do about it."""
    closed_port: str | None = None
    """Where sandboxes have a network interface: a `host:port` that they could reach if it were not closed."""


@dataclass(frozen=True)
class Selinux:
    """What a host's SELinux does for a sandbox."""

    obstacle: str = ""
    """Why it does not confine the sandbox. Empty where it does."""

    def __str__(self) -> str:
        return f"not confined, because {self.obstacle}" if self.obstacle else "confined"


class Backend(Protocol):
    """Only `run` may be called on an event loop. The other methods block."""

    name: str

    async def run(self, spec: SandboxSpec, streams: Streams, stop: Stop) -> Exit:
        """Run to the end, or until `stop`. However this ends, none of the sandbox's processes lives."""

    def address(self) -> str:
        """Where it would connect, for a report. No connection is made."""

    def check(self, runtime: str = "runc") -> BackendInfo:
        """Raises UsageError, with the cause, unless it can hold a sandbox under this runtime."""

    def image(self, name: str | None) -> Image:
        """The image of this name, or the built one. Raises UsageError where it is missing."""

    def with_packages(self, image: Image, packages: Sequence[str], progress: Progress) -> Image:
        """That image with these Debian packages added. It is built once, and then kept."""

    def can_overlay(self, image: str | None, runtime: str) -> bool:
        """Whether a mount of such a sandbox may have layers."""

    def selinux(self, image: str | None, runtime: str) -> Selinux | None:
        """None on a host without SELinux, and where the labels are not the runner's to choose."""

    def reap(self, name: str) -> None:
        """Remove the sandbox of this name, and return only once none of its processes lives."""

    def reap_orphans(self) -> None:
        """Remove the sandboxes of runners that died."""

    def close(self) -> None: ...
