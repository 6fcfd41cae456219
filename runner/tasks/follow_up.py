"""What a person adds to a task that exists: a reply, an answer, new limits, or only the wish to go on."""

import os
from dataclasses import dataclass, field, replace

from runner.base.errors import RefusedError, UsageError
from runner.store.attachments import Attachments, File, names_of
from runner.store.events.review import ReviewAskedAgain
from runner.store.events.scope import BudgetNamed
from runner.store.events.task import LimitsChanged, QuestionAnswered, ReplySent, ResumeRequested
from runner.store.forge_words import Said
from runner.store.people import Person
from runner.store.review import ReviewAsk
from runner.store.task_record import TaskRecord
from runner.store.task_request import MAX_TASK_CHARACTERS, TaskRequest
from runner.store.task_state import TaskState
from runner.tasks.refusals import why_not_reply, why_not_resume
from runner.tasks.request import checked


@dataclass(frozen=True)
class FollowUp:
    """Nothing of it is written unless all of it can be."""

    who: Person
    reply: str | None = None
    answer: str | None = None
    budget_usd: float | None = None
    """A new total, which includes what was spent, also by the tasks that share the budget."""
    max_turns: int | None = None
    others: tuple[Person, ...] = ()
    """Whose words the reply holds too."""
    said: Said = ()
    """Which words are whose, where a trigger has written the reply."""
    tightens_only: bool = False
    """Whether that person may not instruct a task whose policy is wider than the agent's own."""
    id: str = field(default_factory=lambda: f"n-{os.urandom(5).hex()}")
    """Of the reply."""
    waits: bool = False
    ships_to: str = ""
    review: ReviewAsk | None = None
    """With a reply to a task that reviews: what it is to review now."""
    files: tuple[File, ...] = ()
    """They come with the reply or the answer."""
    question: int | None = None
    """The number of the question that the answer was written for."""

    def leave(self, record: TaskRecord) -> None:
        """For whoever drives the task now, or else for `covey serve`."""
        record.state()
        with record.log.claim():
            if self.reply is None and not record.fold().resumable:
                raise RefusedError(f"Task {record.id} is {record.fold().status} and cannot be resumed.")
            self.write(record)
            if self.reply is None:
                record.log.append(ResumeRequested(who=self.who))

    def write(self, record: TaskRecord) -> None:
        """The caller has claimed the log."""
        state = record.fold()
        if self.reply is not None:
            _require_sound(self.reply, "reply")
        elif self.answer is not None:
            _require_sound(self.answer, "answer")
        if why := self._refusal(state):
            raise RefusedError(why)
        limits = self._limits(state)
        Attachments(record.state_dir, record.id).keep(self.files)
        if limits:
            record.log.append(
                LimitsChanged(budget_usd=limits.budget_usd, max_turns=limits.max_turns, who=self.who)
            )
        if self.budget_usd is not None:
            record.log.append(BudgetNamed(usd=self.budget_usd, who=self.who))
        if self.answer and state.resumable:
            record.log.append(QuestionAnswered(answer=self.answer, who=self.who, files=names_of(self.files)))
        if self.review:
            record.log.append(ReviewAskedAgain(ask=self.review))
        if self.reply is not None:
            also = tuple(other.user for other in self.others)
            sent = ReplySent(id=self.id, text=self.reply, who=self.who, also=also, files=names_of(self.files))
            record.log.append(replace(sent, waits=self.waits, ships_to=self.ships_to, said=self.said))
            if state.phase == "live" and state.stop_requested:  # Its driver will not read it any more.
                record.log.append(ResumeRequested(who=self.who))

    def _refusal(self, state: TaskState) -> str:
        if self.reply is not None:
            return why_not_reply(state)
        if self.question is not None and (self.question != state.questions or not state.asks or state.answer):
            return "That question is no longer open. Read what has happened since, and send this as a reply."
        return why_not_resume(state, with_answer=bool(self.answer))

    def _limits(self, state: TaskState) -> TaskRequest | None:
        if self.budget_usd is None and self.max_turns is None:
            return None
        if not (state.resumable or state.phase == "done"):
            raise RefusedError(
                f"Task {state.id} is {state.status}, so its limits cannot be changed. "
                f"`covey budget {state.id} USD` sets a new total."
            )
        old = state.request
        budget_usd = old.budget_usd if self.budget_usd is None else self.budget_usd
        max_turns = old.max_turns if self.max_turns is None else self.max_turns
        return checked(replace(old, budget_usd=budget_usd, max_turns=max_turns))


def _require_sound(text: str, what: str) -> None:
    if not text.strip():
        raise UsageError(f"The {what} is empty. Say what the task should do.")
    if len(text) > MAX_TASK_CHARACTERS:
        raise UsageError(f"The {what} is longer than {MAX_TASK_CHARACTERS:,} characters. Shorten it.")
