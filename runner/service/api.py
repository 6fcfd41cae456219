"""The JSON API, the health endpoint and the metrics. The web application's middleware guards them."""

from typing import TypeVar, get_args

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from pydantic import BaseModel, ConfigDict, ValidationError

from runner.app import NewTask
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.policy.load import shipped_names
from runner.service.heartbeats import beats
from runner.service.loop import Loop
from runner.service.web.access import MAY_KNOW
from runner.store.listing import GROUPS, Filter, TaskIndex
from runner.store.results import approval_fields, task_row
from runner.store.task_state import Status, TaskKind
from runner.store.tasks import TaskRecord, TaskStore


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")
    by: str = "the API"


class _NewTask(_Body):
    task: str
    agent: str | None = None
    policy: str | None = None
    budget_usd: float | None = None
    model: str | None = None
    max_turns: int | None = None
    team: bool = False


class _Resume(_Body):
    answer: str | None = None


class _Decision(_Body):
    comment: str = ""


B = TypeVar("B", bound=_Body)


class Api:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._store = TaskStore(loop.settings.state)
        self._index = TaskIndex(loop.settings.state)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/healthz", self._health),
            web.get("/metrics", self._metrics),
            web.get("/api/tasks", self._list),
            web.post("/api/tasks", self._submit),
            web.get("/api/tasks/{task}", self._show),
            web.post("/api/tasks/{task}/stop", self._stop),
            web.post("/api/tasks/{task}/resume", self._resume),
            web.get("/api/approvals", self._approvals),
            web.post("/api/approvals/{approval}/{verdict:approve|deny}", self._decide),
        ]

    async def _health(self, request: web.Request) -> web.Response:
        """Open to anyone. A reason can name the host's files, so only its own users are told."""
        status = "draining" if self._loop.draining.is_set() else "paused" if self._loop.problem else "ok"
        why = self._loop.problem or next((hold.reason for hold in self._loop.holds), None)
        told = {"reason": why} if why and request[MAY_KNOW] else {}
        return web.json_response({"status": status, **told}, status=200 if status == "ok" else 503)

    async def _metrics(self, _request: web.Request) -> web.Response:
        body = await in_thread(_metrics, self._loop)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _list(self, request: web.Request) -> web.Response:
        wanted = Filter(request.query.get("status", ""), request.query.get("agent", ""))

        if wanted.status not in {*GROUPS, *get_args(Status)}:
            raise UsageError(f"That is no status. Choose from: {', '.join(get_args(Status))}.")

        def page() -> dict[str, object]:
            found = self._index.page(wanted, request.query.get("before", ""))
            return {
                "tasks": [task_row(self._store.open(row.id).fold()) for row in found.rows],
                "before": found.older,
            }

        return web.json_response(await in_thread(page))

    async def _submit(self, request: web.Request) -> web.Response:
        new = await _parse(request, _NewTask)
        if new.policy is not None and new.policy not in shipped_names():
            # A path would let a caller pick any file that a run has written on this host.
            raise UsageError(
                f"Name a shipped policy ({', '.join(shipped_names())}), or an agent that has yours."
            )
        kind: TaskKind = "team" if new.team else "run"
        asked = NewTask(kind, new.task, new.agent, new.policy, new.budget_usd, new.model, new.max_turns)
        return web.json_response(task_row(await in_thread(self._loop.app.submit, asked)), status=201)

    async def _show(self, request: web.Request) -> web.Response:
        return await _task_reply(await self._open(request), 200)

    async def _stop(self, request: web.Request) -> web.Response:
        record, body = await self._open(request), await _parse(request, _Body)
        return await _task_reply(await in_thread(self._loop.app.stop, record.id, body.by), 202)

    async def _resume(self, request: web.Request) -> web.Response:
        record, body = await self._open(request), await _parse(request, _Resume)
        return await _task_reply(
            await in_thread(self._loop.app.resume_later, record.id, body.by, body.answer), 202
        )

    async def _open(self, request: web.Request) -> TaskRecord:
        return await in_thread(self._store.open, request.match_info["task"])

    async def _approvals(self, _request: web.Request) -> web.Response:
        def pending() -> list[object]:
            rows = self._index.awaiting_approval()
            return [approval_fields(self._store.open(row.id), one) for row in rows for one in row.pending]

        return web.json_response(await in_thread(pending))

    async def _decide(self, request: web.Request) -> web.Response:
        body, approved = await _parse(request, _Decision), request.match_info["verdict"] == "approve"

        def decide() -> object:
            name = request.match_info["approval"]
            return approval_fields(
                *self._loop.app.decide(name, body.by, approved=approved, comment=body.comment)
            )

        return web.json_response(await in_thread(decide))


async def _task_reply(record: TaskRecord, status: int) -> web.Response:
    return web.json_response(task_row(await in_thread(record.state)), status=status)


async def _parse(request: web.Request, model: type[B]) -> B:
    try:
        return model.model_validate_json(await request.read() or b"{}")
    except ValidationError as error:
        fault = error.errors()[0]
        cause = one_line(": ".join([*map(str, fault["loc"]), fault["msg"]]))
        raise UsageError(f"{cause}. Send a JSON object with: {', '.join(model.model_fields)}.") from None


def _metrics(loop: Loop) -> bytes:
    """Gauges over the tasks on record, so they survive a restart and fall after `covey gc`."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="covey", registry=registry)

    tasks = gauge("tasks", "Tasks on record", "agent", "status")
    spend = gauge("spend_usd", "What the tasks on record have cost", "agent")
    pending = gauge("approvals_pending", "Calls that wait for a person")
    for row in loop.rows:
        tasks.labels(row.request.agent, row.status).inc()
        spend.labels(row.request.agent).inc(row.cost_usd)
        pending.inc(len(row.pending))
    gauge("running", "Tasks that this service is driving").set(loop.queue.running)
    gauge("paused", "1 while a problem keeps tasks from starting").set(loop.problem is not None)
    due = gauge("heartbeat_next_timestamp_seconds", "When a heartbeat is next due", "heartbeat")
    for beat in beats(loop.settings):
        due.labels(beat.name).set(loop.next_firing(beat))
    return generate_latest(registry)
