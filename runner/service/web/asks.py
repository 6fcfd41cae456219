"""What a visitor can ask for. A form and a JSON body are read into the same models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic.config import JsonDict

from runner.app import App, NewTask
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.config.provider import MODEL_PATTERN
from runner.policy.load import shipped_names
from runner.service.web.access import SERVICE_TOKEN
from runner.service.web.roles import Visitor
from runner.store.budget import MAX_USD
from runner.store.people import Person
from runner.store.task_request import MAX_TASK_CHARACTERS, TaskKind
from runner.store.task_state import TaskState
from runner.store.tasks import TaskRecord
from runner.tasks.follow_up import FollowUp
from runner.tasks.repos import Repo
from runner.tasks.request import MAX_TRIES

# The operations judge these values, with errors that say what to do. This tells the OpenAPI document.
Text = Annotated[str, Field(json_schema_extra={"pattern": r"\S", "maxLength": MAX_TASK_CHARACTERS})]
Usd = Annotated[float, Field(json_schema_extra={"exclusiveMinimum": 0, "maximum": MAX_USD})]
Turns = Annotated[int, Field(json_schema_extra={"minimum": 1})]
Tries = Annotated[int, Field(json_schema_extra={"minimum": 1, "maximum": MAX_TRIES})]
Model = Annotated[str, Field(json_schema_extra={"pattern": MODEL_PATTERN})]
Shipped = Annotated[str, Field(json_schema_extra={"enum": [*shipped_names()]})]
Name = Annotated[str, Field(max_length=1000)]
_CODE_OR_NOT: JsonDict = {
    "if": {"required": ["project"], "properties": {"project": {"type": "string"}}},
    "then": {"properties": {"team": {"const": False}}},
    "else": {"properties": {"ref": {"type": "null"}, "tries": {"const": 1}}},
}


class Ask(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: str = Field("", description="A name for the record, which keeps it as a claim")

    @field_validator("budget_usd", "max_turns", "tries", mode="before", check_fields=False)
    @classmethod
    def _is_no_truth_value(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("it must be a number")
        return value

    @classmethod
    def read(cls, given: bytes | Mapping[str, str]) -> Self:
        """A form's empty fields count as left out."""
        try:
            if isinstance(given, bytes):
                return cls.model_validate_json(given or b"{}")
            return cls.model_validate({name: value for name, value in given.items() if value.strip()})
        except ValidationError as error:
            fault = error.errors()[0]
            cause = one_line(": ".join([*map(str, fault["loc"]), fault["msg"]]))
            advice = (
                f"Send a JSON object with: {', '.join(cls.model_fields)}"
                if isinstance(given, bytes)
                else "Correct it"
            )
            raise UsageError(f"{cause}. {advice}.") from None

    def who(self, visitor: Visitor) -> Person:
        known, claimed = visitor.who, one_line(self.by)
        if not claimed or claimed == known.user:
            return known
        return replace(known, claimed=claimed, by=claimed if known.user == SERVICE_TOKEN else known.by)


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

    def submit(self, app: App, visitor: Visitor) -> TaskState:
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
        who, is_admin = self.who(visitor), visitor.may("admin")
        return app.submit(replace(new, repo=repo, tries=self.tries, who=who, tightens_only=not is_admin))


class Resume(Ask):
    answer: Text | None = Field(None, description="To the question that it asks")
    budget_usd: Usd | None = Field(None, description="A new total, with what was spent")

    def send(self, app: App, task: str, visitor: Visitor) -> TaskRecord:
        more = FollowUp(
            self.who(visitor), None, self.answer, self.budget_usd, tightens_only=not visitor.may("admin")
        )
        return app.follow_up(task, more)


class Reply(Ask):
    text: Text
    budget_usd: Usd | None = Field(None, description="A new total for a task that has ended")

    def send(self, app: App, task: str, visitor: Visitor) -> TaskRecord:
        who, is_admin = self.who(visitor), visitor.may("admin")
        return app.follow_up(
            task, FollowUp(who, self.text, budget_usd=self.budget_usd, tightens_only=not is_admin)
        )


class NewTotal(Ask):
    budget_usd: Usd = Field(description="For the task and all that share its budget, with what was spent")


class Decision(Ask):
    comment: str = Field("", description="For the agent")
