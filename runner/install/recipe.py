"""What the image is made from, and the tag that follows from it."""

import hashlib
import platform

from runner.base.state import shipped
from runner.claude.release import Release

_INPUTS = ("Dockerfile", "claude-code.txt", "micromamba.txt", "packages.txt", "prepare.sh")
NO_INSTALLER = "-no-micromamba"
"""Ends the tag of an image that was built while conda-forge could not be reached."""
RELEASE_LABEL = "covey.claude-code"
"""The release that was put in place of an image's own. Images that are built on it inherit the label."""


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join((platform.machine().encode(), *parts))).hexdigest()[:12]


def read(name: str) -> bytes:
    return (shipped("images") / name).read_bytes()


def image_tag(base_id: str = "") -> str:
    """The default image's tag, or with `base_id` that of one built on a user's own image."""
    return f"covey-runner:{digest(base_id.encode(), *map(read, _INPUTS))}"


def release_tag(base: str, base_id: str, release: Release) -> str:
    """The tag of an image with this release of Claude Code in place of its own."""
    lacks = NO_INSTALLER if base.endswith(NO_INSTALLER) else ""
    return f"{image_tag(base_id + release.integrity)}-claude-{release.number}{lacks}"


def packages() -> dict[str, str | None]:
    """Each package, with the command or file that shows its presence if the runner itself needs it."""
    return {row[0]: row[1] if row[1:] else None for row in rows("packages.txt")}


def rows(name: str) -> list[list[str]]:
    """The words of each line of a file that is a table, without its comments."""
    lines = (line.partition("#")[0].split() for line in read(name).decode().splitlines())
    return [words for words in lines if words]
