"""How a package manager of the host is asked, and the form of its answer."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field

_TIMEOUT = 90  # Gradle needs much of this on a busy host.


@dataclass(frozen=True)
class Login:
    """How a tool signs in at an index. The secret itself is never kept."""

    variable: str | None = None
    """The host variable that holds the secret, where the tool takes it from one."""
    user: str | None = None
    header: str | None = None
    paths: tuple[str, ...] = ()


@dataclass
class Setup:
    """What one tool says. Its URLs may still hold credentials."""

    indexes: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Further URLs that it needs, which serve no packages."""
    env: dict[str, str] = field(default_factory=dict)
    """What makes the tool do the same inside a sandbox."""
    ca_file: str | None = None
    notes: list[str] = field(default_factory=list)
    logins: dict[str, Login] = field(default_factory=dict)
    """By URL. A login in a URL itself, or in ~/.netrc, need not be listed."""
    mirror: str | None = None
    """An index in the public one's place, to which no variable can point the tool."""
    redirects: dict[str, str] = field(default_factory=dict)
    """By host, the URL that serves in its place."""
    files_host: str | None = None
    """Where the public index keeps its files. Lock files name it, and a mirror may have the same layout."""


def output_of(*argv: str, env: Mapping[str, str] | None = None) -> str:
    # Not in the working directory: that may be a repository with a configuration of its own.
    return subprocess.run(
        argv,
        cwd="/",
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_TIMEOUT,
        check=True,
    ).stdout
