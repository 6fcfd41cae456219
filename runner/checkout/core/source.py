"""Where a checkout comes from, and what is needed to reach that place."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from runner.net.outbound import Outbound

HEADS = "refs/heads/"

Veto = Callable[[str | None, str], str | None]
"""Takes the project and the commit of a submodule, and says why it may not be fetched.

A submodule that is no project is fetched all the same if anyone could fetch it.
"""


@dataclass(frozen=True)
class Source:
    url: str
    """Never holds credentials. A local repository's is its absolute path."""
    name: str
    project: str | None = None
    username: str = field(default="oauth2", repr=False)
    token: str | None = field(default=None, repr=False)
    issue_token: Callable[[], str | None] | None = None
    """Asked at each use, where tokens expire."""
    ssh_key: Path | None = None
    known_hosts: Path | None = None
    outbound: Outbound = field(default_factory=Outbound)
    follow_redirects: bool = True
    author: str = "covey-runner <covey-runner@localhost>"
    signing_key: Path | None = None

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/")
