"""Ships a checkout's whole change with no model: one commit, and a request for it."""

from dataclasses import dataclass

from pydantic import ValidationError

from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import followed
from runner.checkout.publish.candidate import draft_candidate
from runner.config.forges import FORGES
from runner.config.settings import Project, Settings
from runner.forges.interface import Request
from runner.permission.approval import require_permission
from runner.permission.call import Caller, Plan
from runner.runs.context import TaskContext
from runner.shipping.closing import closing_nothing
from runner.shipping.commit import CommitParams, Json, plan_push
from runner.shipping.editing import EditRequest, plan_edit
from runner.shipping.own_requests import open_request_of, request_from
from runner.shipping.remote import destination
from runner.shipping.request import CreateRequest, plan_request
from runner.shipping.template import template_of
from runner.shipping.wording import SUBJECT_WIDTH, Wording
from runner.store.task_request import TaskRequest


@dataclass(frozen=True)
class Shipment:
    branch: str
    message: str
    request: bool
    title: str = ""
    """Of the request. By default the message's first line."""

    def params(self, settings: Settings, checkout: Checkout) -> CommitParams:
        """Raises for what is wrong with the shipment itself."""
        project = settings.projects.get(checkout.project or "")
        if self.request and not (project and project.forge):
            raise UsageError(
                "A pull request needs a project with a `forge` in the settings. Add one, or leave that out."
            )
        try:
            return CommitParams(checkout_path=checkout.sandbox_path, branch=self.branch, message=self.message)
        except ValidationError:
            raise UsageError("The commit message is empty, or longer than 100,000 characters.") from None

    async def ship(self, caller: Caller, checkout: Checkout, stop: Stop) -> Json:
        """Under the guards of an outer run. Raises Pending where one asks for approval."""
        settings = caller.task.settings
        project, params = settings.projects.get(checkout.project or ""), self.params(settings, checkout)
        source = await in_thread(destination, settings, checkout, stop=stop)
        target = None if checkout.from_head or checkout.ref == self.branch else checkout.ref
        async with plan_push(caller, checkout, source, params, stop, target) as plan:
            await require_permission(caller, "git:commit", plan)
            pushed: Json = await plan.perform()
        if self.request and project:
            change = caller.task.record.fold().changes[source.url, pushed["branch"]]
            new = CreateRequest(
                project=project.name,
                source_branch=change.branch,
                target_branch=change.target or target,
                title=first_line(self.title or self.message, 240),
                description=await in_thread(_description, caller.task, checkout),
            )
            plan = await plan_request(caller, project, new, stop)
            pushed["url"] = (await _perform(caller, project, "create", plan))["url"]
        return pushed


async def ship_turn(caller: Caller, checkout: Checkout, branch: str, stop: Stop) -> None:
    """What a `code` task's latest sub-run has changed, and how it has reworded its request."""
    task, state = caller.task, caller.task.record.fold()
    wording = Wording.of(state.last_report)
    request = await in_thread(open_request_of, task, checkout.project, stop=stop)
    if shipment := await in_thread(_shipment, task, checkout, branch, request, wording):
        await shipment.ship(caller, checkout, stop)
    else:
        task.notify("Nothing was changed, so nothing was pushed.")
    if request and request.number != state.request.mends and (wording.title or wording.description):
        project = task.settings.project(checkout.project or "")
        edit = EditRequest(
            project=project.name, number=request.number, title=wording.title, description=wording.description
        )
        await _perform(caller, project, "edit", await plan_edit(caller, project, edit))


def _shipment(
    task: TaskContext, checkout: Checkout, branch: str, request: Request | None, wording: Wording
) -> Shipment | None:
    """None where there is neither a commit to push nor a request to open."""
    state, last, draft = task.record.fold(), followed(checkout), draft_candidate(checkout)
    title = subject_of(state.request)
    pushed = [change for change in state.changes.values() if change.head]
    lacks_request = not (state.request.mends or all(change.request for change in pushed))
    is_unchanged = draft.commit == (last.commit if last else checkout.baseline)
    # Its own head is checked again, since a person may have added to it or chosen another target.
    has_head = request and any(change.request == request.number for change in pushed)
    if is_unchanged and not (has_head or lacks_request or draft.problems or state.has_open_steps):
        return None
    if last is None or lacks_request:
        subject = title
    elif checkout.git.commit_id(f"{draft.commit}^2") and not is_unchanged:
        subject = f"Merge {last.target} into {last.branch}"
    else:
        subject = _gist(wording) or title
    if request or state.request.mends:
        return Shipment(request.source_branch if request else branch, wording.subject or subject, False)
    # A branch whose request has ended is not used again.
    names = (branch, *(f"{branch}-{count}" for count in range(2, len(state.requests) + 2)))
    unused = next(name for name in names if (checkout.project, name) not in state.request_branches)
    if _follows_a_merge(task, checkout):  # The task's first words describe what was merged.
        subject = title = _gist(wording) or title
    title = wording.title or (wording.subject if state.requests else None) or title
    return Shipment(unused, wording.subject or subject, True, title)


def _gist(wording: Wording) -> str:
    return first_line(wording.report.lstrip("#*> \n"), SUBJECT_WIDTH).strip("* ")


def _follows_a_merge(task: TaskContext, checkout: Checkout) -> bool:
    own = [name for project, name in task.record.fold().request_branches if project == checkout.project]
    latest = request_from(task, checkout.project, own[-1]) if own else None
    return latest is not None and latest.state == "merged"


def _description(task: TaskContext, checkout: Checkout) -> str:
    """The sub-run was not asked which issues to close. For a task from a trigger the host names that one."""
    wording = Wording.of(task.record.fold().report_in(str(checkout.path)))
    text, template = wording.description or wording.report, template_of(task.settings, checkout)
    return closing_nothing(template.added_to(text) if template else text)


async def _perform(caller: Caller, project: Project, verb: str, plan: Plan) -> Json:
    await require_permission(caller, f"{project.forge}:{verb}_{FORGES[project.forge or ''].request}", plan)
    done: Json = await plan.perform()
    return done


def subject_of(request: TaskRequest) -> str:
    return request.title or first_line(request.text, SUBJECT_WIDTH)


def first_line(text: str, width: int) -> str:
    return one_line(text.strip().partition("\n")[0], width)
