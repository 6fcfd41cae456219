"""What all that a visitor can ask for has in common: how it is read, sent, and found again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from runner.app import App
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.units import parse_usd
from runner.service.web.access import SERVICE_TOKEN
from runner.service.web.roles import Visitor
from runner.store.attachments import File
from runner.store.people import Person
from runner.store.task_record import TaskRecord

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
