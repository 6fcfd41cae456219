"""The work of `covey push`: a `code` task's changes become a commit and a request, as an outer run's do."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from runner.actions.base import Caller
from runner.actions.commit import CommitParams, plan_push
from runner.actions.forge import forge_actions
from runner.actions.permission import require_permission
from runner.base.errors import RefusedError, UsageError
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.changes.lists import compute_changes
from runner.checkout.core.git import object_format
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import Source
from runner.checkout.sources.lookup import source_for, source_of
from runner.checkout.sources.mirror import open_mirror
from runner.config.forges import FORGES
from runner.config.settings import Project, Settings
from runner.runs.context import TaskContext
from runner.store.events.task import PushRequested
from runner.store.people import Person
from runner.store.task_state import TaskState
from runner.tasks.repos import checkout_of_task, under_todays_project

_SUBJECT_WIDTH = 72
_MAX_REPORT = 50_000

Json = dict[str, Any]


@dataclass(frozen=True)
class Push:
    branch: str
    message: str | None
    request: bool
    who: Person

    async def __call__(self, task: TaskContext, stop: Stop) -> Json:
        """Raises Pending where a guard asks for approval."""
        caller, settings, state = Caller(task, None, by_hand=True), task.settings, task.record.fold()
        checkout = await in_thread(
            lambda: under_todays_project(settings, checkout_of_task(settings.state, state.id))
        )
        project = settings.projects.get(checkout.project or "")
        if self.request and not (project and project.forge):
            raise UsageError("--request needs a project with a `forge` in the settings. Add one, or drop it.")
        task.record.log.append(PushRequested(branch=self.branch, who=self.who))
        message = _first_line(state.request.text, _SUBJECT_WIDTH) if self.message is None else self.message
        source = await in_thread(_destination, settings, checkout, stop=stop)
        params = await in_thread(_whole_change, checkout, self.branch, message)
        async with plan_push(caller, checkout, source, params, stop) as plan:
            if not (pushed := _pushed_already(state, plan.params["branch"], plan.tree)):
                await require_permission(caller, "git:commit", plan)
                pushed = await plan.perform()
        if self.request and project:
            pushed["url"] = await _open_request(caller, project, checkout, pushed["branch"], message)
        return pushed


def _first_line(text: str, width: int) -> str:
    return one_line(text.strip().partition("\n")[0], width)


def _whole_change(checkout: Checkout, branch: str, message: str) -> CommitParams:
    """What only the project's setup changed stays out."""
    changes = compute_changes(checkout)
    try:
        return CommitParams(
            checkout_path=checkout.sandbox_path,
            branch=branch,
            message=message,
            changed_files=tuple(path for path in changes.changed_files if path not in changes.from_setup),
            deleted=tuple(path for path in changes.deleted if path not in changes.from_setup),
        )
    except ValidationError:
        raise UsageError("The commit message is empty, or longer than 100,000 characters.") from None


async def _open_request(
    caller: Caller, project: Project, checkout: Checkout, branch: str, message: str
) -> str:
    name = f"{project.forge}:create_{FORGES[project.forge or ''].request}"
    (action,) = (one for one in forge_actions({project.name: project}) if one.name == name)
    params = {
        "project": project.name,
        "source_branch": branch,
        "target_branch": None if checkout.from_head else checkout.ref,
        "title": _first_line(message, 240),
        "description": caller.task.record.fold().last_report[:_MAX_REPORT],
    }
    async with action.prepare(caller, params) as plan:
        await require_permission(caller, name, plan)
        return str((await plan.perform())["url"])


def _pushed_already(state: TaskState, branch: str, tree: str | None) -> Json:
    """So that a call which is repeated for the request's approval does not ask for the commit's again."""
    last = next((push for push in reversed(state.pushes) if push.branch == branch), None)
    waited = any(
        one.by_hand and ":create_" in one.action and not one.used for one in state.approvals.values()
    )
    return {"branch": branch, "commit": last.commit} if last and last.tree == tree and waited else {}


def _destination(settings: Settings, checkout: Checkout) -> Source:
    """The project's own remote, also for a checkout of a working copy of it."""
    if checkout.project is None:
        return source_for(checkout.url, settings)
    source = source_of(settings.project(checkout.project), settings)
    if source.url != checkout.url and checkout.upstream:
        with open_mirror(settings.state, source, object_format(checkout.upstream)) as mirror:
            is_there = mirror.update(source, checkout.upstream) and mirror.publishes(checkout.upstream)
        if not is_there:
            raise RefusedError(
                f"The task started from {checkout.upstream[:12]}, which is on no branch of {source.url}. "
                "Push that commit yourself first, or use `covey apply`."
            )
    return source
