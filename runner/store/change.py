"""The one record of a change that ships: its branches, head, check, request and open steps."""

from dataclasses import dataclass

from runner.store.check import Check, HostPath


@dataclass(frozen=True)
class Pushed:
    checkout: HostPath
    project: str | None
    url: str
    branch: str
    commit: str
    tree: str
    target: str | None = None
    policy: str = ""
    """The one whose guards judged the push, which need not be that of the runs."""
    policy_digest: str = ""


@dataclass
class Change:
    project: str | None
    url: str
    branch: str
    checkout: str
    """The host path of the one that was last pushed from."""
    issue: str
    """The one that a forge started the task for, such as shop#12."""
    target: str | None = None
    head: Pushed | None = None
    head_at: float = 0.0
    check: Check | None = None
    """Of the head."""
    request: int | None = None
    request_url: str | None = None
    is_draft: bool = False
    begun: Pushed | None = None
    """A push that may or may not have reached the remote."""
    begun_at: float = 0.0
    is_told: bool = True
    """Whether the forge has been told of the head and its check."""

    @property
    def commit(self) -> str:
        return self.head.commit if self.head else ""

    @property
    def has_open_steps(self) -> bool:
        return bool(self.begun) or not self.is_told
