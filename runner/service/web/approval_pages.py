"""The approvals that wait, and each one by itself."""

from collections.abc import Callable
from itertools import islice

from aiohttp import web

from runner.app import App
from runner.service.web.responses import page, view
from runner.store import approvals
from runner.views.index import TaskIndex
from runner.views.listing import PAGE_SIZE


class ApprovalPages:
    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._store = app().tasks
        self._index = index

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/approvals", view(self._all)), web.get("/approvals/{approval}", view(self._one))]

    def _all(self, request: web.Request) -> web.Response:
        waiting = [(row, approval) for row in self._index.find("approvals") for approval in row.pending]
        # Oldest first, so that a new one does not move the buttons under the pointer.
        waiting.sort(key=lambda pair: pair[1].requested)
        records = ((self._store.open(row.id), approval.id) for row, approval in islice(waiting, PAGE_SIZE))
        tasks = ((record.state(), name, record.diff(name)) for record, name in records)
        shown = [(task, task.approvals[name], diff) for task, name, diff in tasks]
        return page(request, "approvals.html", shown=shown, total=len(waiting))

    def _one(self, request: web.Request) -> web.Response:
        record, found = approvals.find(self._store, request.match_info["approval"])
        task, diff = record.state(), record.diff(found.id)
        return page(request, "one_approval.html", task=task, approval=task.approvals[found.id], diff=diff)
