"""What joins an issue, its task and that task's request, from the first label to the merge."""

from dataclasses import dataclass
from typing import Literal

Halt = Literal["stopped", "closed", "unlabelled", "request closed", "merged"]
"""What people did on the forge, so that only a person's demand makes the work go on."""


@dataclass(frozen=True)
class Conversation:
    kind: Literal["issue", "request"]
    number: int
    """Of the issue or request on which it began."""
    task: str
    """The present one."""
    is_review: bool = False
    """A review has a conversation of its own beside any other on its request, since it may commit nothing."""
    usd: float | None = None
    """The figure that was last named on the forge. A task for a demand after the merge starts with it."""
    halt: Halt | None = None
    halted_at: float = 0.0
    """A task that is started after this, for example by hand, ends the halt."""
    unasked: int = 0
    """The follow-ups for pipelines, conflicts and bots since a person's last demand."""
    former_requests: tuple[int, ...] = ()
    # The rest is as of the last look. Work stops when one of them changes, and not each time that it is seen.
    request: int | None = None
    request_state: str = "open"
    is_open: bool = True
    label: str = ""

    @property
    def item(self) -> tuple[Literal["issue", "request"], int]:
        return self.kind, self.number

    @property
    def key(self) -> tuple[str, int]:
        return "review" if self.is_review else self.kind, self.number
