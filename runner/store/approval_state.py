"""What a task's fold knows of one approval."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from runner.store.people import Person


@dataclass
class Approval:
    id: str
    action: str
    params: Mapping[str, Any]
    fingerprint: str
    """A digest of the one call that it covers."""
    requested: float
    expires: float
    reason: str = ""
    member: str | None = None
    project: str | None = None
    tree: str | None = None
    harness: tuple[Mapping[str, Any], ...] = ()
    """For `dev:agent`: the checkout's executable configuration (kind, file, line, command)."""
    others: bool = False
    """Whether whoever instructed the task may not grant it."""
    by_hand: bool = False
    """Whether it is for a push that a person asked for, and not for a run's call."""
    approved: bool | None = None
    decider: Person | None = None
    decided_at: float | None = None
    comment: str = ""
    used: bool = False
    """The call was made, or its caller was told of the denial."""
    call: Literal["under_way", "cut_off"] | None = None
    """Of the granted call, from its start until it has had its effect."""
    writes: int = 0
    """How many that call has sent which have acted, or may have."""
    start: int = 0
    """In which of the task's starts it was asked for."""

    @property
    def decided_by(self) -> str | None:
        return self.decider.by if self.decider else None

    @property
    def status(self) -> Literal["pending", "approved", "denied", "used", "expired"]:
        if self.approved is False:
            return "denied"
        if self.used:
            return "used"
        if time.time() >= self.expires:
            return "expired"
        return "approved" if self.approved else "pending"
