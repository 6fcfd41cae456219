"""What a visitor can ask for. A form and a JSON body are read into the same models."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic.config import JsonDict

from runner.app import App, NewTask
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.units import parse_usd
from runner.config.provider import MODEL_PATTERN
from runner.policy.load import shipped_names
from runner.service.web.access import SERVICE_TOKEN
from runner.service.web.roles import Visitor
from runner.store import approvals
from runner.store.attachments import File
from runner.store.budget import MAX_USD
from runner.store.events import task as events
from runner.store.events.scope import BudgetNamed
from runner.store.people import Person
from runner.store.task_request import MAX_TASK_CHARACTERS, TaskKind
from runner.store.tasks import TaskRecord
from runner.tasks import push
from runner.tasks.dismiss import dismiss
from runner.tasks.follow_up import FollowUp
from runner.tasks.repos import Repo
from runner.tasks.request import MAX_TRIES

# The operations judge these values, with errors that say what to do. This tells the OpenAPI document.
Text = Annotated[str, Field(json_schema_extra={"pattern": r"\S", "maxLength": MAX_TASK_CHARACTERS})]
Usd = Annotated[float, Field(json_schema_extra={"exclusiveMinimum": 0, "maximum": MAX_USD})]
Turns = Annotated[int, Field(json_schema_extra={"minimum": 1})]
Tries = Annotated[int, Field(json_schema_extra={"minimum": 1, "maximum": MAX_TRIES})]
Position = Annotated[int, Field(ge=1)]
Model = Annotated[str, Field(json_schema_extra={"pattern": MODEL_PATTERN})]
Shipped = Annotated[str, Field(json_schema_extra={"enum": [*shipped_names()]})]
Name = Annotated[str, Field(max_length=1000)]
_CODE_OR_NOT: JsonDict = {
    "if": {"required": ["project"], "properties": {"project": {"type": "string"}}},
    "then": {"properties": {"team": {"const": False}}},
    "else": {"properties": {"ref": {"type": "null"}, "tries": {"const": 1}}},
}
_PROSE = ("task", "text", "answer")
_NUMBERS = ("max_turns", "tries", "try", "checkout", "question")


@dataclass(frozen=True)
class Sent:
    """What comes with an ask."""

    app: App
    visitor: Visitor
    name: str
    """Of the task or the approval in the route."""
    verb: str
    """The route's last word."""
    files: tuple[File, ...]
    mark: str
    """Unique to this attempt."""

    @property
    def is_admin(self) -> bool:
        return self.visitor.may("admin")

    def open_to_instruct(self) -> TaskRecord:
        record = self.app.tasks.open(self.name)
        if not self.is_admin:
            self.app.require_no_wider(record.fold().request)
        return record


class Ask(BaseModel):
    model_config = ConfigDict(extra="forbid")
    leaves: ClassVar[Any]
    """The event by which `find` knows it."""

    by: str = Field("", description="A name for the record, which keeps it as a claim")

    @field_validator(
        "budget_usd", "add_usd", "max_turns", "tries", "number", "checkout", mode="before", check_fields=False
    )
    @classmethod
    def _is_no_truth_value(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("it must be a number")
        return value

    @classmethod
    def read(cls, given: bytes | Mapping[str, str]) -> Self:
        """From JSON, or from a form as people fill it in."""
        try:
            if isinstance(given, bytes):
                return cls.model_validate_json(given or b"{}")
            return cls.model_validate(dict(_as_meant(given)))
        except ValidationError as error:
            fault = error.errors()[0]
            cause = one_line(": ".join([*map(str, fault["loc"]), fault["msg"]]))
            names = (field.alias or name for name, field in cls.model_fields.items())
            advice = (
                f"Send a JSON object with: {', '.join(names)}" if isinstance(given, bytes) else "Correct it"
            )
            raise UsageError(f"{cause}. {advice}.") from None

    def who(self, visitor: Visitor) -> Person:
        known, claimed = visitor.who, one_line(self.by)
        if not claimed or claimed == known.user:
            return known
        return replace(known, claimed=claimed, by=claimed if known.user == SERVICE_TOKEN else known.by)

    @property
    def takes_files(self) -> bool:
        return False

    def send(self, sent: Sent) -> TaskRecord:
        raise NotImplementedError

    def find(self, sent: Sent, since: float) -> str | None:
        """The task's id, if an attempt that began at `since` has acted."""
        record, who = sent.app.tasks.open(sent.name), self.who(sent.visitor)
        has_acted = any(one.at >= since and one.who == who for one in record.log.read(self.leaves))
        return record.id if has_acted else None


def _as_meant(form: Mapping[str, str]) -> Iterator[tuple[str, object]]:
    """Only prose keeps the spaces around it, and any other field that is empty counts as left out."""
    for name, typed in form.items():
        if name in _PROSE:
            yield name, typed
        elif value := typed.strip():
            if name in _NUMBERS and not (value.isascii() and value.isdigit()):
                raise UsageError(
                    f"{one_line(value, 60)!r} is not a whole number. Correct the field `{name}`."
                )
            yield name, parse_usd(value) if name.endswith("_usd") else value


class Start(Ask):
    model_config = ConfigDict(json_schema_extra=_CODE_OR_NOT)

    task: Text = Field(description="What to do")
    agent: Name | None = None
    policy: Shipped | None = Field(
        None, description="A shipped policy. An operator's may not be the wider one"
    )
    budget_usd: Usd | None = None
    model: Model | None = None
    max_turns: Turns | None = None
    team: bool = Field(False, description="Give it to an executive, which can hire")
    project: Name | None = Field(None, description="With this, it is a `code` task in that project")
    ref: Name | None = Field(None, description="The project's branch, tag or commit")
    tries: Tries = Field(1, description="How many sub-runs try a `code` task side by side")

    @property
    def takes_files(self) -> bool:
        return True

    def send(self, sent: Sent) -> TaskRecord:
        if self.policy is not None and self.policy not in shipped_names():
            # A path would let a caller pick any file that a run has written on this host.
            raise UsageError(
                f"Name a shipped policy ({', '.join(shipped_names())}), or an agent that has yours."
            )
        if self.project is None and (self.ref is not None or self.tries != 1):
            raise UsageError("A ref and several tries are for a `code` task. Name its project.")
        if self.project is not None and self.team:
            raise UsageError("A team checks its projects out by itself. Leave out the project, or the team.")
        repo = None if self.project is None else Repo(self.project, self.ref)
        kind: TaskKind = "code" if repo else "team" if self.team else "run"
        new = NewTask(kind, self.task, self.agent, self.policy, self.budget_usd, self.model, self.max_turns)
        new = replace(new, repo=repo, tries=self.tries, files=sent.files, key=sent.mark)
        task = sent.app.submit(replace(new, who=self.who(sent.visitor), tightens_only=not sent.is_admin))
        return sent.app.tasks.open(task.id)

    def find(self, sent: Sent, since: float) -> str | None:
        first = time.strftime("%Y%m%d-%H%M%S", time.gmtime(since))  # An id begins so.
        for task in takewhile(lambda task: task >= first, sent.app.tasks.ids()):
            record = TaskRecord(sent.app.state, task)
            if record.exists() and record.fold().request.key == sent.mark:
                return task
        return None


class Stop(Ask):
    """It also withdraws unread replies, and cancels a resume or a push."""

    leaves = events.StopRequested

    def send(self, sent: Sent) -> TaskRecord:
        return sent.app.stop(sent.name, self.who(sent.visitor))


class Dismiss(Ask):
    """The task is kept, and is listed again when something more happens to it."""

    leaves = events.TaskDismissed

    def send(self, sent: Sent) -> TaskRecord:
        dismiss(record := sent.app.tasks.open(sent.name), self.who(sent.visitor))
        return record


class Resume(Ask):
    leaves = events.ResumeRequested

    answer: Text | None = Field(None, description="To the question that it asks")
    budget_usd: Usd | None = Field(None, description="A new total, with what was spent")

    @property
    def takes_files(self) -> bool:
        return self.answer is not None

    def send(self, sent: Sent) -> TaskRecord:
        return sent.app.follow_up(sent.name, self._follow_up(sent))

    def _follow_up(self, sent: Sent) -> FollowUp:
        more = FollowUp(self.who(sent.visitor), None, self.answer, self.budget_usd, files=sent.files)
        return replace(more, tightens_only=not sent.is_admin)


class Answer(Resume):
    answer: Text = ""
    question: int | None = None

    def _follow_up(self, sent: Sent) -> FollowUp:
        return replace(super()._follow_up(sent), question=self.question)


class Reply(Ask):
    text: Text
    budget_usd: Usd | None = Field(None, description="A new total for a task that has ended")

    @property
    def takes_files(self) -> bool:
        return True

    def send(self, sent: Sent) -> TaskRecord:
        more = FollowUp(self.who(sent.visitor), self.text, budget_usd=self.budget_usd, files=sent.files)
        more = replace(more, id=sent.mark, tightens_only=not sent.is_admin, waits=self._waits(sent))
        return sent.app.follow_up(sent.name, more)

    def _waits(self, sent: Sent) -> bool:
        return False

    def find(self, sent: Sent, since: float) -> str | None:
        record = sent.app.tasks.open(sent.name)
        return record.id if sent.mark in record.fold().reply_ids else None


class TypedReply(Reply):
    """On a page, which offers to add money, a reply to a task that has none is kept until then."""

    def _waits(self, sent: Sent) -> bool:
        record = sent.app.tasks.open(sent.name)
        if self.budget_usd is not None or record.state().status != "budget_exhausted":
            return False
        return sent.app.purse(record, is_admin=sent.is_admin).is_spent


class Push(Ask):
    """The service checks the commit and pushes it, under the guards. The task's `push` says how far it is."""

    leaves = events.PushQueued

    branch: Name = Field("", description="By default the one that it was last pushed to, or a new one")
    message: str | None = Field(None, description="The task's first line by default")
    request: bool = Field(False, description="Open a pull request too. Replies then go on to that")
    checkout: Position | None = Field(None, description="Which one, where several have changes")

    def send(self, sent: Sent) -> TaskRecord:
        record = sent.open_to_instruct()
        asked = push.Push(self.branch, self.message, self.request, self.who(sent.visitor), self.checkout)
        asked.leave(sent.app.settings, record)
        return record


class Pick(Ask):
    leaves = events.TryPicked

    number: Position = Field(alias="try", description="The try that the task is about from now on")

    def send(self, sent: Sent) -> TaskRecord:
        return sent.app.pick(sent.open_to_instruct().id, self.number, self.who(sent.visitor))


class Money(Ask):
    """Give one of the two. A task that had run out goes on."""

    leaves = BudgetNamed

    budget_usd: Usd | None = Field(
        None, description="A new total for the task and all that share its budget, with what was spent"
    )
    add_usd: Usd | None = Field(
        None, description="So much more. An admin's may pass the `usd` of a policy that has no `max_usd`"
    )

    def send(self, sent: Sent) -> TaskRecord:
        record, who = sent.app.tasks.open(sent.name), self.who(sent.visitor)
        if self.add_usd is not None and self.budget_usd is None:
            sent.app.add_money(record, self.add_usd, who, is_admin=sent.is_admin)
        elif self.budget_usd is not None and self.add_usd is None:
            sent.app.set_budget(record, self.budget_usd, who)
        else:
            raise UsageError("Give either the dollars to add (add_usd) or a new total (budget_usd).")
        return record


class Decision(Ask):
    comment: str = Field("", description="For the agent")

    def send(self, sent: Sent) -> TaskRecord:
        who, approved = self.who(sent.visitor), sent.verb == "approve"
        return sent.app.decide(sent.name, who, approved=approved, comment=self.comment)[0]

    def find(self, sent: Sent, since: float) -> str | None:
        record, approval = approvals.find(sent.app.tasks, sent.name)
        is_theirs = approval.decider == self.who(sent.visitor) and (approval.decided_at or 0) >= since
        return record.id if is_theirs and approval.approved == (sent.verb == "approve") else None
