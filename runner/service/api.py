"""The JSON API. The web application's middleware guards it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, get_args

from aiohttp import web

from runner.app import App
from runner.base.errors import UsageError
from runner.base.threads import in_thread
from runner.base.units import SINCE_PATTERN, read_since
from runner.service.openapi import Json, Operation, document, parameter
from runner.service.web import responses
from runner.service.web.asks import Ask, Decision, NewTotal, Reply, Resume, Start
from runner.service.web.roles import VISITOR
from runner.store.receipts.sealing import stored_receipt
from runner.store.task_state import Status
from runner.store.tasks import TaskRecord
from runner.timeline.build import build_timeline, run_page, stored_diff
from runner.timeline.excerpt import SCREEN
from runner.timeline.morning import DEFAULT_SINCE, Report, morning_of
from runner.timeline.parts import Gap, Step
from runner.timeline.summary import summary
from runner.views.index import TaskIndex
from runner.views.listing import GROUPS, Filter
from runner.views.rows import Approval, CodeTask, Task, approval_fields, task_row

_TASK = CodeTask | Task
_STATUSES = list(dict.fromkeys((*GROUPS, *get_args(Status))))
_FILTER = {
    "status": parameter("A status, or active, attention or failed", enum=_STATUSES),
    "agent": parameter("An agent's name"),
    "q": parameter("Words in the task"),
    "before": parameter("The `before` of the page that came before"),
}
_SINCE = parameter("An age, such as 12h, or a time in ISO 8601", pattern=SINCE_PATTERN)
_FROM = parameter("A `next`", "integer", minimum=0, maximum=responses.MOST)
_CHECKOUT = parameter("Which of its checkouts or tries", "integer", minimum=1, maximum=responses.MOST)


@dataclass
class Tasks:
    """One page, newest first."""

    tasks: list[CodeTask | Task]
    before: str | None


@dataclass
class Steps:
    """One page of a run's steps. `next` is the `from` of the following page."""

    steps: list[Json]
    next: int | None


class Api:
    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._app = app
        self._index = index
        task, approval = "/api/tasks/{task}", "/api/approvals/{approval}"
        approve, deny = (partial(self._decide, approved=verdict) for verdict in (True, False))
        self.operations = [
            Operation("/api/openapi.json", self._describe, "This document", Json),
            Operation(
                "/api/report",
                self._report,
                "The morning report",
                Report,
                query={"since": _SINCE},
            ),
            Operation("/api/tasks", self._list, "List tasks", Tasks, query=_FILTER),
            Operation("/api/tasks", self._submit, "Queue a task", _TASK, Start, 201),
            Operation(task, self._show, "A task's status and result", _TASK),
            Operation(f"{task}/timeline", self._timeline, "What `covey show --json` prints", Json),
            Operation(f"{task}/runs/{{run}}", self._steps, "A run's steps", Steps, query={"from": _FROM}),
            Operation(f"{task}/diffs/{{name}}", self._diff, "A run's or an approval's diff", "text/plain"),
            Operation(
                f"{task}/patch",
                self._patch,
                "Its changes, for `git apply`",
                "text/x-diff",
                query={"checkout": _CHECKOUT},
            ),
            Operation(f"{task}/receipt", self._receipt, "Its latest receipt, as a DSSE envelope", Json),
            Operation(f"{task}/stop", self._stop, "Stop a task", _TASK, Ask, 202),
            Operation(f"{task}/resume", self._resume, "Resume a task, or answer it", _TASK, Resume, 202),
            Operation(f"{task}/reply", self._reply, "Follow up on a task", _TASK, Reply, 202),
            Operation(f"{task}/budget", self._budget, "Set a task's total", _TASK, NewTotal, 202),
            Operation("/api/approvals", self._approvals, "The calls that wait", list[Approval]),
            Operation(f"{approval}/approve", approve, "Allow a call, once", Approval, Decision),
            Operation(f"{approval}/deny", deny, "Refuse a call", Approval, Decision),
        ]

    def routes(self) -> list[web.RouteDef]:
        return [web.route(one.method, one.path, partial(_serve, one)) for one in self.operations]

    def _describe(self, _request: web.Request, _: None) -> Json:
        return document(self.operations)

    def _report(self, request: web.Request, _: None) -> Json:
        return morning_of(self._index, read_since(request.query.get("since") or DEFAULT_SINCE)).as_json()

    def _list(self, request: web.Request, _: None) -> Json:
        status, agent, words, before = (request.query.get(name, "") for name in _FILTER)
        if status not in _STATUSES:
            raise UsageError(f"That is no status. Choose from: {', '.join(get_args(Status))}.")
        found, store = self._index.page(Filter(status, agent, words), before), self._app().tasks
        return {"tasks": [task_row(store.open(row.id).fold()) for row in found.rows], "before": found.older}

    def _submit(self, request: web.Request, start: Start) -> Json:
        return task_row(start.submit(self._app(), request[VISITOR]))

    def _show(self, request: web.Request, _: None) -> Json:
        return task_row(self._open(request).state())

    def _timeline(self, request: web.Request, _: None) -> Json:
        return summary(build_timeline(self._open(request), None))

    def _steps(self, request: web.Request, _: None) -> Json:
        start = responses.number(request, "from") or 0
        items = run_page(self._open(request), request.match_info["run"], start, SCREEN).items
        more = next((item.offset for item in items if isinstance(item, Gap)), None)
        return vars(Steps([asdict(item) for item in items if isinstance(item, Step)], more))

    def _diff(self, request: web.Request, _: None) -> web.Response:
        return web.Response(text=stored_diff(self._open(request), request.match_info["name"]))

    def _patch(self, request: web.Request, _: None) -> web.Response:
        task = self._open(request).id
        return responses.patch_file(task, self._app().patch(task, responses.number(request, "checkout")))

    def _receipt(self, request: web.Request, _: None) -> web.Response:
        return web.json_response(body=stored_receipt(self._app().state, self._open(request).log).envelope)

    def _stop(self, request: web.Request, ask: Ask) -> Json:
        return task_row(self._app().stop(request.match_info["task"], ask.who(request[VISITOR])).state())

    def _resume(self, request: web.Request, ask: Resume) -> Json:
        return task_row(ask.send(self._app(), request.match_info["task"], request[VISITOR]).state())

    def _reply(self, request: web.Request, reply: Reply) -> Json:
        return task_row(reply.send(self._app(), request.match_info["task"], request[VISITOR]).state())

    def _budget(self, request: web.Request, ask: NewTotal) -> Json:
        self._app().set_budget(record := self._open(request), ask.budget_usd, ask.who(request[VISITOR]))
        return task_row(record.state())

    def _approvals(self, _request: web.Request, _: None) -> list[Json]:
        rows, store = self._index.find("approvals"), self._app().tasks
        return [approval_fields(store.open(row.id), one) for row in rows for one in row.pending]

    def _decide(self, request: web.Request, ask: Decision, *, approved: bool) -> Json:
        name, who = request.match_info["approval"], ask.who(request[VISITOR])
        return approval_fields(*self._app().decide(name, who, approved=approved, comment=ask.comment))

    def _open(self, request: web.Request) -> TaskRecord:
        return self._app().tasks.open(request.match_info["task"])


async def _serve(operation: Operation, request: web.Request) -> web.Response:
    body = operation.takes.read(await request.read()) if operation.takes else None
    reply: Any = await in_thread(operation.handle, request, body)
    return reply if isinstance(reply, web.Response) else web.json_response(reply, status=operation.status)
