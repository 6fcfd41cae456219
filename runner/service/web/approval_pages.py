"""The approvals that wait, and each one by itself."""

from collections.abc import Callable
from itertools import islice

from aiohttp import web

from runner.app import App
from runner.service.web.responses import page, view
from runner.views.index import TaskIndex
from runner.views.listing import PAGE_SIZE


class ApprovalPages:
    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._store = app().tasks
        self._index = index

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/approvals", view(self._approvals))]

    def _approvals(self, request: web.Request) -> web.Response:
        waiting = [(row, approval) for row in self._index.find("approvals") for approval in row.pending]
        # Oldest first, so that a new one does not move the buttons under the pointer.
        waiting.sort(key=lambda pair: pair[1].requested)
        records = ((self._store.open(row.id), approval) for row, approval in islice(waiting, PAGE_SIZE))
        shown = [(record.fold(), approval, record.diff(approval.id)) for record, approval in records]
        return page(request, "approvals.html", shown=shown, total=len(waiting))
