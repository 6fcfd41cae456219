"""The pages of diffs."""

from aiohttp import web

from runner.service.web.responses import page, view
from runner.store.task_record import TaskRecord
from runner.store.tasks import TaskStore
from runner.timeline.build import stored_diff
from runner.timeline.diffs.paging import page_of
from runner.timeline.diffs.parse import parse_diff


class DiffPages:
    def __init__(self, store: TaskStore) -> None:
        self._store = store

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/tasks/{task}/diffs/{name}", view(self._diff)),
        ]

    def _diff(self, request: web.Request) -> web.Response:
        record, name = self._open(request), request.match_info["name"]
        shown = page_of(parse_diff(stored_diff(record, name)), request.query)
        return page(request, "diff.html", task=record.fold(), name=name, page=shown)

    def _open(self, request: web.Request) -> TaskRecord:
        return self._store.open(request.match_info["task"])
