"""The params of the `team:*` actions. None says who is calling: the socket does."""

from typing import Annotated, Literal

from pydantic import Field

from runner.actions.base import Params
from runner.record.budget import MAX_USD
from runner.record.request import MODEL_PATTERN
from runner.team.limits import MAX_TASK, MAX_TEXT

Text = Annotated[str, Field(pattern=r"\S", max_length=MAX_TEXT)]
Who = Annotated[str, Field(max_length=100, description="A member's id or name")]


class Nothing(Params):
    pass


class Hire(Params):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$", description="New in the team")
    task: str = Field(
        pattern=r"\S",
        max_length=MAX_TASK,
        description="The whole assignment: the hire sees nothing of your conversation",
    )
    budget_usd: float = Field(gt=0, le=MAX_USD, description="For it, its sub-runs and its own hires")
    model: str | None = Field(None, pattern=MODEL_PATTERN, description="Yours by default")


class Tell(Params):
    status: Literal["progress", "done", "failed", "blocked"]
    text: Text


class Write(Params):
    member: Who
    text: Text
    wait: bool = Field(False, description="Once you end your turn, wait for its reply and do not finish")


class Escalate(Params):
    question: Text


class Nudge(Params):
    member: Who
    text: Text = "Say where you stand with team:report, and change course if you are stuck."


class Read(Params):
    member: Who
    steps: int = Field(40, ge=1, le=200, description="How many, from the end")


class Reassign(Params):
    member: Who
    reason: Literal["stalled", "lost", "looping", "blocked", "beyond_capability", "other"] = Field(
        "other", description="beyond_capability goes one model tier up"
    )
    text: Text | None = Field(None, description="What the successor should know or do differently")
    budget_usd: float | None = Field(None, gt=0, le=MAX_USD, description="As before, if you have that much")


class Dismiss(Params):
    member: Who
