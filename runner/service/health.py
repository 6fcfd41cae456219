"""The health endpoint and the metrics."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from runner.base.threads import in_thread
from runner.service.heartbeats import beats
from runner.service.loop import Loop
from runner.service.web.access import MAY_KNOW


def routes(loop: Loop) -> list[web.RouteDef]:
    async def health(request: web.Request) -> web.Response:
        """Open to anyone. A reason can name the host's files, so only its own users are told."""
        status = "draining" if loop.draining.is_set() else "paused" if loop.problem else "ok"
        why = loop.problem or next((hold.reason for hold in loop.holds), None)
        told: dict[str, object] = {"reason": why} if why and request[MAY_KNOW] else {}
        code = 200 if status == "ok" else 503
        # One project's forge is no reason to restart the service, or to take it out of use.
        held = {hold.project: hold.reason for hold in loop.holds if hold.project}
        if troubles := {**loop.triggers.troubles, **held}:
            status = "degraded" if status == "ok" else status
            told |= {"projects": troubles} if request[MAY_KNOW] else {}
        return web.json_response({"status": status, **told}, status=code)

    async def metrics(_request: web.Request) -> web.Response:
        return web.Response(
            body=await in_thread(_metrics, loop), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    return [web.get("/healthz", health), web.get("/metrics", metrics)]


def _metrics(loop: Loop) -> bytes:
    """Gauges over the tasks on record, so they survive a restart and fall after `covey gc`."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="covey", registry=registry)

    tasks = gauge("tasks", "Tasks on record", "agent", "status")
    spend = gauge("spend_usd", "What the tasks on record have cost", "agent")
    pending = gauge("approvals_pending", "Calls that wait for a person")
    waiting = loop.index.find("approvals")  # This also waits for unread logs.
    pending.set(sum(len(row.pending) for row in waiting))
    for agent, status, count, usd in loop.index.totals():
        tasks.labels(agent, status).set(count)
        spend.labels(agent).inc(usd)
    gauge("running", "Tasks that this service is driving").set(loop.queue.running)
    gauge("paused", "1 while a problem keeps tasks from starting").set(loop.problem is not None)
    due = gauge("heartbeat_next_timestamp_seconds", "When a heartbeat is next due", "heartbeat")
    for beat in beats(loop.settings):
        due.labels(beat.name).set(loop.timetable.next_firing(beat))
    return generate_latest(registry)
