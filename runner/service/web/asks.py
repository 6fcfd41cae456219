"""What a visitor can ask for. A form and a JSON body are read into the same models."""

import time
from dataclasses import replace
from itertools import takewhile
from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.config import JsonDict

from runner.base.errors import UsageError
from runner.config.provider import MODEL_PATTERN
from runner.policy.load import shipped_names
from runner.service.web.ask import Ask, Sent
from runner.store import approvals
from runner.store.budget import MAX_USD
from runner.store.events import task as events
from runner.store.events.scope import BudgetNamed
from runner.store.task_record import TaskRecord
from runner.store.task_request import MAX_TASK_CHARACTERS, TaskKind
from runner.tasks import push
from runner.tasks.dismiss import dismiss
from runner.tasks.follow_up import FollowUp
from runner.tasks.new import NewTask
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
        return sent.app.purse(record).is_spent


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
    add_usd: Usd | None = Field(None, description="So much more, up to a total of the policy's `max_usd`")

    def send(self, sent: Sent) -> TaskRecord:
        record, who = sent.app.tasks.open(sent.name), self.who(sent.visitor)
        if self.add_usd is not None and self.budget_usd is None:
            sent.app.add_money(record, self.add_usd, who)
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
