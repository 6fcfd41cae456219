"""Gives a task's own request a new title or description. What the host has written there stays."""

from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from runner.base.errors import RefusedError
from runner.base.threads import in_thread
from runner.config.settings import Project
from runner.forges.connect import connect
from runner.net.outbound import Outbound
from runner.permission.call import Caller, Params, Plan
from runner.runs.context import TaskContext
from runner.shipping.closing import closing_link, with_link
from runner.shipping.request import MAX_TEXT, Title, as_published
from runner.shipping.steps import require_no_stop
from runner.shipping.telling import OPENING


class EditRequest(Params):
    project: str
    number: int = Field(ge=1, description="Of a pull or merge request that you opened")
    title: Title | None = None
    description: str | None = Field(None, max_length=MAX_TEXT, description="Markdown: the whole new text")

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.title is None and self.description is None:
            raise ValueError("give a title, a description or both")
        return self


async def plan_edit(caller: Caller, project: Project, params: EditRequest) -> Plan:
    task = caller.task
    if (project.name, params.number) not in task.record.fold().requests:
        raise _not_own(project, params)
    params = await in_thread(as_published, task, params)
    values = params.model_dump(mode="json", exclude_none=True)
    values |= await in_thread(_as_created, task, project, params.number)
    return Plan(partial(in_thread, _edit, task, project, params), values, project.name)


def _as_created(task: TaskContext, project: Project, number: int) -> dict[str, Any]:
    """A guard on opening a request holds an edit too, and may have a condition on these."""
    with connect(Outbound.of(task.settings), project) as forge:
        return forge.request(number).model_dump(include={"source_branch", "target_branch", "draft"})


def _not_own(project: Project, params: EditRequest) -> RefusedError:
    named = f"{project.request_noun} {params.number}"
    return RefusedError(f"This task did not open {named}. Suggest the wording in a comment.")


def _edit(task: TaskContext, project: Project, params: EditRequest) -> dict[str, Any]:
    require_no_stop(task)
    with connect(Outbound.of(task.settings), project) as forge:
        request, account = forge.request(params.number), forge.account()
        # A person may have been the first to open one from the task's branch.
        if account and request.author.casefold() != account.casefold():
            raise _not_own(project, params)
        if request.state != "open":
            named = f"{project.request_noun.capitalize()} {request.number}"
            raise RefusedError(f"{named} is {request.state}, so it stays as it is.")
        if (description := params.description) is not None:
            description = _opening(task, request.description) + with_link(
                closing_link(task, project), OPENING.sub("", description)
            )
        edited = forge.edit_request(request, title=params.title, description=description)
    return edited.model_dump(include={"number", "url", "title", "draft"})


def _opening(task: TaskContext, description: str) -> str:
    """Where a person has removed the host's lines, the run's text still must not stand in their place."""
    found = OPENING.search(description)
    lines = found[0].rstrip() if found else f"> Task `{task.record.id}` of covey-runner wrote this text."
    return f"{lines}\n\n"
