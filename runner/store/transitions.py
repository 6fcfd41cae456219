"""A task's states, and the moves between them. Every command and route asks here whether it may move a task.

    move      from                                  to
    start     queued, asking, interrupted           live
              done, and ready to go on
    end       live                                  asking, interrupted, done or closed
    stop      live                                  as `end`, once its driver has heard
              queued, asking, or ready to go on     interrupted
    resume    asking, interrupted                   the same, and ready to go on
    reply     any but closed                        the same; one that has ended is ready to go on

A live task whose driver has died is ended as `lost` by whoever looks at it next.
"""

from typing import Literal

Status = Literal[
    "queued",
    "running",
    "waiting",
    "done",
    "failed",
    "blocked",
    "escalated",
    "turns_exhausted",
    "budget_exhausted",
    "timeout",
    "stopped",
    "refused",
    "lost",
]
Phase = Literal["queued", "live", "asking", "interrupted", "done", "closed"]
"""A task is closed once it has ended with no conversation that could go on."""
Move = Literal["start", "stop", "resume", "reply"]
Cause = Literal["provider", "install", "subscription", "daily_limit", "forge", "disk", "restart"]
"""What ended a task through no fault of its own. The service goes on with it once that has passed."""
Wake = Literal["queued", "asked", "news", "comeback"]
"""Why the service starts a task."""

MAX_COMEBACKS = 5
"""How often in a row the service resumes a task after the same cause, when nobody has asked it to."""

LIVE: frozenset[Status] = frozenset({"running", "waiting"})
ASKING: frozenset[Status] = frozenset({"blocked", "escalated"})

_FROM: dict[Move, tuple[Phase, ...]] = {
    "start": ("queued", "asking", "interrupted"),
    "stop": ("queued", "live", "asking"),
    "resume": ("asking", "interrupted"),
    "reply": ("queued", "live", "asking", "interrupted", "done"),
}


def phase_of(status: Status, *, can_go_on: bool) -> Phase:
    if status in LIVE:
        return "live"
    if status == "queued":
        return "queued"
    if not can_go_on:
        return "closed"
    if status == "done":
        return "done"
    return "asking" if status in ASKING else "interrupted"


def allows(phase: Phase, move: Move, wake: Wake | None = None) -> bool:
    return phase in _FROM[move] or (wake is not None and move in ("start", "stop"))


def wake_of(phase: Phase, *, asked: bool, has_news: bool, comebacks: int) -> Wake | None:
    """`comebacks` counts its endings for the latest cause, since anyone else last made it go on."""
    if phase == "queued":
        return "queued"
    if phase in ("live", "closed"):
        return None
    if asked:
        return "asked"
    if phase == "asking" and has_news:
        return "news"
    return "comeback" if 0 < comebacks <= MAX_COMEBACKS else None
