"""The events of a task that was asked for a review."""

from runner.store.events.event import Event, event
from runner.store.review import ReviewAsk


@event("review_asked_again")
class ReviewAskedAgain(Event):
    ask: ReviewAsk


@event("review_begun")
class ReviewBegun(Event):
    ask: ReviewAsk
    count: int


@event("review_written")
class ReviewWritten(Event):
    report: str


@event("review_posted")
class ReviewPosted(Event):
    pass
