"""What a look leaves for the host to say. Each method only appends to the project's log."""

from runner.base.state import StateDir
from runner.forges.interface import Comment, Kind, Request
from runner.store.events.event import Event
from runner.store.events.task import TaskEnded
from runner.store.events.voice import (
    DemandPassed,
    PipelineSeen,
    ReactionOwed,
    RemarkOwed,
    RequestSeen,
    StopExplained,
    voice_log,
)
from runner.store.task_record import TaskRecord

Item = tuple[Kind, int]


class Outbox:
    def __init__(self, state: StateDir, project: str) -> None:
        self._state, self._project = state, project
        self.log = voice_log(state, project)

    def react(self, item: Item, comment: Comment | None = None) -> None:
        """To the comment, or else to the item. A review's own text cannot take a reaction."""
        id = comment.id if comment and not comment.review else None
        on_diff = bool(comment and comment.path)
        self.add(ReactionOwed(kind=item[0], number=item[1], comment=id, on_diff=on_diff))

    def remark(self, item: Item, key: str, text: str, *, status_of: str | None = None) -> None:
        """The host's own words, said once for each item and key. Anyone else's must be `publishable`."""
        self.add(RemarkOwed(kind=item[0], number=item[1], key=key, text=text, task=status_of))

    def follow(
        self, item: Item, task: str, person: str = "", *, answer: bool = False, internal: bool = False
    ) -> None:
        """Call it after the task was queued or sent a reply, for a demand that was made on `item`.

        Its status comment is where it began. With `answer`, its last message is posted on `item`.
        After an `internal` note none of its text is posted, since that may repeat the note.
        """
        record = TaskRecord(self._state, task)
        with record.log.claim():
            state, endings = record.fold(), sum(not one.after_attach for one in record.log.read(TaskEnded))
        has_ended_since = bool(state.ended) and not (state.ready or state.replies)
        self.add(
            DemandPassed(
                kind=item[0],
                number=item[1],
                task=task,
                topic=state.request.topic if state.request.scope[:1] == (self._project,) else "",
                person=person,
                wants_answer=answer,
                endings=endings - has_ended_since,
                is_internal=internal,
            )
        )

    def stopped(self, task: str, why: str) -> None:
        """`why` follows "because", as in "the issue was closed"."""
        self.add(StopExplained(task=task, why=why))

    def saw(self, request: Request) -> None:
        """The state and the head of a task's request, as a look has just read them."""
        seen = [one for one in self.log.read(RequestSeen) if one.number == request.number]
        if not seen or (seen[-1].state, seen[-1].commit) != (request.state, request.commit):
            self.add(RequestSeen(number=request.number, state=request.state, commit=request.commit))

    def saw_pipeline(self, request: Request, failing: tuple[str, ...]) -> None:
        seen = [one for one in self.log.read(PipelineSeen) if one.number == request.number]
        known = seen[-1].failing if seen and seen[-1].commit == request.commit else ()
        if failing != known:
            self.add(PipelineSeen(number=request.number, commit=request.commit, failing=failing))

    def add(self, event: Event) -> None:
        self.log.path.parent.mkdir(parents=True, exist_ok=True)
        self.log.append(event)
