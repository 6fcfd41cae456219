"""What asks the agent to review a request, and what it is then told."""

import re
from collections.abc import Iterator, Sequence

from runner.forges.cues import Cue
from runner.forges.forge import Forge
from runner.forges.interface import Request
from runner.forges.reading import Screen
from runner.service.triggers.prompts import Briefing, Prompt
from runner.store.review import ReviewAsk
from runner.store.task_record import TaskRecord

# The word has to be a verb: "review comments are above" asks for a change.
_REVIEW = (
    r"[:,]?\s+(?:(?:please|can you|could you)\s+)*(?:re-?)?review"
    r"(?:[ \t]*(?:[.,:;!?\r]|$)|\s+(?:this|it|the|these|my|again|please|for|with|only)\b)"
)
_INSTRUCTION = (
    "Someone who may write to the project asks for your review. Read the change, and say what is wrong or "
    "missing in it, on the lines concerned. You commit nothing, and you do not approve."
)


def review_cues(forge: Forge, screen: Screen, request: Request) -> Iterator[Cue]:
    """The last time that the agent's account was asked for a review or assigned, while that stands."""
    if any(map(screen.is_own, request.summoned)):
        own = (one for one in forge.summonses(request.number) if screen.is_own(one.user))
        if last := max(own, key=lambda one: one.id, default=None):
            yield Cue(f"summons {request.number} {last.id}", "review request", last.author, last.created_at)


def asks_for_review(cue: Cue, mention: str, request: Request) -> bool:
    if cue.kind != "mention":
        return cue.kind in ("label", "review request")
    text = cue.comment.body if cue.comment else request.description
    return bool(re.search(re.escape(mention) + _REVIEW, text, re.I | re.M))


def ask_of(request: Request) -> ReviewAsk:
    return ReviewAsk(request.number, request.commit or "", request.target_branch)


def review_prompt(
    briefing: Briefing, name: str, cues: Sequence[Cue], record: TaskRecord | None = None
) -> Prompt:
    """With `record` it is for a further round of that task."""
    return briefing.compose(f"Review {name}{' again' * bool(record)}.", _INSTRUCTION, cues, record)
