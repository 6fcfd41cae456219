"""The JSON API. The web application's middleware guards it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from aiohttp import web

from runner.app import App
from runner.base.errors import UsageError
from runner.base.threads import in_thread
from runner.base.units import SINCE_PATTERN, read_since
from runner.service.openapi import Change, Json, Reading, document, parameter
from runner.service.web import asks, responses
from runner.service.web.acting import act
from runner.service.web.uploads import MULTIPART, download, form_with_files
from runner.service.web.vitals import Vitals
from runner.store import approvals
from runner.store.receipts.sealing import stored_receipt
from runner.store.task_record import TaskRecord
from runner.timeline.build import build_timeline, run_page, stored_diff
from runner.timeline.excerpt import SCREEN
from runner.timeline.morning import DEFAULT_SINCE, Report, morning_of
from runner.timeline.parts import Gap, Step
from runner.timeline.summary import summary
from runner.views.index import TaskIndex
from runner.views.listing import STATUSES, filter_in
from runner.views.rows import Approval, CodeTask, Task, approval_fields, task_row

_BYTES = "application/octet-stream"
_TASK = CodeTask | Task
_FILTER = {
    "status": parameter(
        "A status, or active, attention (waits for a person), failed or commands (shells and checks)",
        enum=list(STATUSES),
    ),
    "agent": parameter("An agent's name"),
    "project": parameter("A project's name"),
    "since": parameter("Worked on since then: an age, such as 12h, or a time", pattern=SINCE_PATTERN),
    "q": parameter("Words in its text, results, replies, files, branches, pull requests or people"),
    "before": parameter("The `before` of the page that came before"),
}
_SINCE = parameter("An age, such as 12h, or a time in ISO 8601", pattern=SINCE_PATTERN)
_FROM = parameter("A `next`", "integer", minimum=0, maximum=responses.MOST)
_CHECKOUT = parameter("Which of its checkouts or tries", "integer", minimum=1, maximum=responses.MOST)
_AGAINST = parameter(
    "`baseline`, the default, gives all that differs from the commit that the checkout started from. "
    "`target` gives what a push would leave against the target branch, as the tab Changes shows it",
    enum=["baseline", "target"],
)


@dataclass
class Tasks:
    """One page, newest first. `matches` says by task where `q` was found, unless that is in its title."""

    tasks: list[CodeTask | Task]
    before: str | None
    matching: int
    matches: dict[str, list[str]]


@dataclass
class Steps:
    """One page of a run's steps. `next` is the `from` of the following page."""

    steps: list[Json]
    next: int | None


class Api:
    def __init__(self, app: Callable[[], App], index: TaskIndex, vitals: Callable[[], Vitals]) -> None:
        self._vitals = vitals
        self._app = app
        self._index = index
        task, approval = "/api/tasks/{task}", "/api/approvals/{approval}"
        self.operations: list[Reading | Change] = [
            Reading("/api/openapi.json", self._describe, "This document", Json),
            Reading(
                "/api/report",
                self._report,
                "The morning report",
                Report,
                query={"since": _SINCE},
            ),
            Reading("/api/tasks", self._list, "List tasks", Tasks, query=_FILTER),
            Change("/api/tasks", asks.Start, "Queue a task", _TASK, 201, has_files=True),
            Reading(task, self._show, "A task's status and result", _TASK),
            Reading(f"{task}/timeline", self._timeline, "What `covey show --json` prints", Json),
            Reading(f"{task}/runs/{{run}}", self._steps, "A run's steps", Steps, query={"from": _FROM}),
            Reading(f"{task}/diffs/{{name}}", self._diff, "A run's or an approval's diff", "text/plain"),
            Reading(
                f"{task}/patch",
                self._patch,
                "Its changes, for `git apply`",
                "text/x-diff",
                query={"checkout": _CHECKOUT, "against": _AGAINST},
            ),
            Reading(f"{task}/receipt", self._receipt, "Its latest receipt, as a DSSE envelope", Json),
            Reading(f"{task}/files/{{name}}", self._file, "An attached file, by its stored name", _BYTES),
            Change(f"{task}/stop", asks.Stop, "Stop a task", _TASK, 202),
            Change(f"{task}/resume", asks.Resume, "Resume a task, or answer it", _TASK, 202, has_files=True),
            Change(f"{task}/reply", asks.Reply, "Follow up on a task", _TASK, 202, has_files=True),
            Change(f"{task}/push", asks.Push, "Push its changes, and open a pull request", _TASK, 202),
            Change(f"{task}/pick", asks.Pick, "Choose another try", _TASK, 200),
            Change(f"{task}/budget", asks.Money, "Add money, or set a task's total", _TASK, 202),
            Change(f"{task}/dismiss", asks.Dismiss, "Take it off the list of what waits", _TASK, 200),
            Reading("/api/approvals", self._approvals, "The calls that wait", list[Approval]),
            Change(f"{approval}/approve", asks.Decision, "Allow a call, once", Approval, 200),
            Change(f"{approval}/deny", asks.Decision, "Refuse a call", Approval, 200),
        ]

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(one.path, partial(self._post, one))
            if isinstance(one, Change)
            else web.route("GET", one.path, partial(self._get, one))
            for one in self.operations
        ]

    def _describe(self, _request: web.Request) -> Json:
        return document(self.operations)

    def _report(self, request: web.Request) -> Json:
        since = read_since(request.query.get("since") or DEFAULT_SINCE)
        return morning_of(self._index, since, faults=self._vitals().faults).as_json()

    def _list(self, request: web.Request) -> Json:
        found = self._index.page(filter_in(request.query), request.query.get("before", ""))
        tasks = [task_row(self._app().tasks.open(row.id).fold()) for row in found.rows]
        matches = {row.id: list(map(str, row.matches)) for row in found.rows if row.matches}
        return {"tasks": tasks, "before": found.older, "matching": found.matching, "matches": matches}

    def _show(self, request: web.Request) -> Json:
        return task_row(self._open(request).state())

    def _timeline(self, request: web.Request) -> Json:
        return summary(build_timeline(self._open(request), None))

    def _steps(self, request: web.Request) -> Json:
        start = responses.number(request, "from") or 0
        items = run_page(self._open(request), request.match_info["run"], start, SCREEN).items
        more = next((item.offset for item in items if isinstance(item, Gap)), None)
        return vars(Steps([asdict(item) for item in items if isinstance(item, Step)], more))

    def _diff(self, request: web.Request) -> web.Response:
        return web.Response(text=stored_diff(self._open(request), request.match_info["name"]))

    def _patch(self, request: web.Request) -> web.Response:
        task, position = self._open(request).fold(), responses.number(request, "checkout")
        part = f"-{'try' if task.request.tries > 1 else 'checkout'}-{position}"
        name = task.id + part * bool(position and len(task.checkouts) > 1)
        if (against := request.query.get("against", "baseline")) not in _AGAINST["enum"]:
            raise UsageError("`against` is `baseline` or `target`. Name one of them, or leave it out.")
        patch = self._app().patch(task.id, position, against_target=against == "target")
        return responses.patch_file(name, patch)

    def _receipt(self, request: web.Request) -> web.Response:
        return web.json_response(body=stored_receipt(self._app().state, self._open(request).log).envelope)

    def _approvals(self, _request: web.Request) -> list[Json]:
        rows, store = self._index.find("approvals"), self._app().tasks
        return [approval_fields(store.open(row.id), one) for row in rows for one in row.pending]

    def _file(self, request: web.Request) -> web.Response:
        return download(self._open(request), request.match_info["name"], _BYTES)

    def _open(self, request: web.Request) -> TaskRecord:
        return self._app().tasks.open(request.match_info["task"])

    async def _get(self, operation: Reading, request: web.Request) -> web.Response:
        reply: Any = await in_thread(operation.handle, request)
        return reply if isinstance(reply, web.Response) else web.json_response(reply)

    async def _post(self, operation: Change, request: web.Request) -> web.Response:
        is_form = request.content_type == MULTIPART
        body, files = await form_with_files(request) if is_form else (await request.read(), ())

        def answer(record: TaskRecord) -> web.Response:
            name = request.match_info.get("approval")
            row = (
                approval_fields(record, approvals.decided(record, name)) if name else task_row(record.state())
            )
            return web.json_response(row, status=operation.status)

        return await in_thread(act, self._app(), request, operation.takes.read(body), files, answer)
