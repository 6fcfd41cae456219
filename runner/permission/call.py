"""A call that the guards judge: who makes it, its params, and what the host has made of them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.checkout.core.layout import Checkout
from runner.checkout.workspace import Workspace
from runner.config.settings import Project
from runner.permission.judge import Judge
from runner.policy.guards import Concern, Link
from runner.runs.context import TaskContext


class Params(BaseModel):
    """An action's params. Field descriptions reach the model as the tool's schema."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, raw: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in raw.items() if value is not None}


@dataclass(frozen=True)
class Caller:
    """Who is calling: known from the socket that the call came on, never from the call."""

    task: TaskContext
    run: str | None
    """The outer run; None for `covey code`."""
    member: str | None = None
    account: str = "task"
    """Whose budget it spends."""
    by_hand: bool = False
    """Whether a person makes the call, after the task has ended."""

    @property
    def workspace(self) -> Workspace:
        return self.task.workspace(self.member)

    @property
    def projects(self) -> dict[str, Project]:
        return self.task.projects

    @property
    def judge(self) -> Judge:
        task, state = self.task, self.task.record.fold()
        of_task = (task.settings, task.policy, task.agent, task.record.log)
        waits = task.halt.stop is not None
        return Judge(*of_task, state.projects, self.run, task.note_policy, read=state.read, waits=waits)

    def project(self, name: str | None) -> Project:
        """One of the task's projects. Every action is confined to these."""
        if name is None or name not in self.projects:
            known = (
                ", ".join(self.projects) or "none; the operator adds them under [projects] in the settings"
            )
            raise UsageError(f"{one_line(str(name), 80)!r} is not one of your projects. They are: {known}.")
        return self.projects[name]

    def checkout(self, sandbox_path: str) -> Checkout:
        """One of the caller's own checkouts, of a project that is still the agent's."""
        checkout = self.workspace.find(sandbox_path)
        self.project(checkout.project)
        return checkout


@dataclass(frozen=True)
class Plan:
    """A call as the host understands it: what the guards judge, and what an approval covers."""

    perform: Callable[[], Awaitable[Any]]
    """Returns the `data` of the reply, or raises CoveyError."""
    params: Mapping[str, Any]
    project: str | None = None
    checkout: Checkout | None = None
    tree: str | None = None
    paths: tuple[str, ...] = ()
    runs_harness: bool = False
    against: Mapping[str, str] = field(default_factory=dict)
    """By heading, the commits that an approver sees `tree` compared with. By default the baseline."""
    links: Mapping[str, tuple[Link, ...]] = field(default_factory=dict)
    concerns: tuple[Concern, ...] = ()
    reads: Mapping[str, str] = field(default_factory=dict)
    """By path, the project of each other checkout that its sub-run gets to see."""
    commit: str | None = None
    """The new commit that it publishes."""
    is_done: bool = False
    """Whether an earlier call has had its whole effect, so that there is nothing to judge."""


async def never() -> None:
    """For a plan that is only judged."""
    raise AssertionError("This call is not performed.")
