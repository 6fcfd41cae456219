"""What the folds of an event log know about one run."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from runner.store.transitions import (
    Status,
)

RunLabel = Literal["outer", "sub", "exec", "tools", "setup", "check"]


@dataclass(frozen=True)
class ChangeLists:
    changed_files: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    from_setup: tuple[str, ...] = ()


@dataclass
class RunState:
    id: str
    kind: RunLabel
    started: float
    assignment: str = ""
    dir: str = ""
    checkout: str | None = None
    """The host path."""
    parent: str | None = None
    member: str | None = None
    session: str | None = None
    policy: str = ""
    policy_digest: str = ""
    harness_dir: str = ""
    harness_digest: str = ""
    prepares: bool = False
    """Whether it had the policy's [setup] egress."""
    attached_by: str = ""
    """The user who sat at its terminal."""
    for_push: bool = False
    """Whether it was started after the task had ended, by `covey push`."""
    status: Status = "running"
    ended: float | None = None
    result: str = ""
    error: str | None = None
    exit_code: int | None = None
    turns: int = 0
    tool_calls: int = 0
    cost_usd: float = 0.0
    """Its own requests, without those of its sub-runs."""
    changes: ChangeLists | None = None
    tree: str = ""
    """Of its checkout, with those changes."""
    refused_hosts: Counter[str] = field(default_factory=Counter)
    awaits: str | None = None
    """The provider's trouble, while it waits for that to pass."""

    @property
    def section(self) -> Literal["outer", "sub", "setup"]:
        """The table of the policy that gave it its egress."""
        return "outer" if self.kind == "outer" else "setup" if self.prepares else "sub"

    @property
    def seconds(self) -> float:
        return (self.ended or time.time()) - self.started
