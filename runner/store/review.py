"""A review of a pull or merge request, as its task's log knows it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReviewAsk:
    number: int
    commit: str
    """The request's head when a writer asked."""
    target: str
    """The branch that it is to be merged into."""


@dataclass(frozen=True)
class Round:
    """The work on one such ask."""

    ask: ReviewAsk
    count: int
    """How often a writer had asked again when it began."""
    began: float
    report: str | None = None
    """The run's last message, once it is left to the host to post that."""
    is_posted: bool = False
