"""The latest push that a person has asked for, from the asking to its end."""

from dataclasses import dataclass
from typing import Literal

from runner.store.people import Person

PushStatus = Literal["queued", "under_way", "held", "failed", "done"]
MAX_CUTS = 3
"""How often the service takes a push up again that a restart has cut off."""


@dataclass
class PushOrder:
    branch: str
    message: str
    request: bool
    position: int | None
    """Of the checkout among the task's, from 1."""
    who: Person
    status: PushStatus
    served: bool = False
    """Whether it was left to the service. Replies then go on to its pull request."""
    error: str = ""
    approval: str = ""
    """The one that holds it, or last did."""
    cuts: int = 0
