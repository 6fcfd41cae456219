"""Tells a URL when a task ends or needs a person, and when tasks are held back."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
from standardwebhooks.webhooks import Webhook as Signer
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from runner.base.errors import CoveyError, DamagedError
from runner.base.logs import logger
from runner.base.stored import read_record, write_record
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.net.outbound import Outbound
from runner.service.own_secrets import webhook_secret
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE
from runner.views.listing import TaskRow
from runner.views.results import task_fields

_ATTEMPTS = 5
_LISTED = 1000
Moments = Sequence[tuple[float, str]]
"""Each has a time and a task."""
Json = dict[str, Any]
_FAULTS = (aiohttp.ClientError, OSError, CoveyError)


class Webhook:
    def __init__(self, mark: Path) -> None:
        """`mark` lists what was told, so that a restart tells the rest, whatever the clock says."""
        self._mark = mark
        stored = None
        with suppress(DamagedError):
            stored = read_record(mark, told=float | int)
        stored = stored or {"told": time.time()}
        listed, floor = stored.get("deliveries"), stored.get("floor")
        self._delivered = set(map(str, listed)) if isinstance(listed, list) else set()
        self.floor: float = floor if isinstance(floor, float | int) else 0
        """All that happened up to this time was told, and is no longer listed."""
        self._since: float = 0 if isinstance(listed, list) else stored["told"]
        """Until a first list has been made, all up to this time counts as told."""
        self._queued: set[str] = set()
        self._outbox: asyncio.Queue[tuple[Settings, str, Callable[[], Json]]] = asyncio.Queue()

    def notice(
        self, settings: Settings, rows: Sequence[TaskRow], endings: Moments, *, is_whole: bool
    ) -> None:
        """`endings` are the new ones. It `is_whole` once those of all older tasks have been given too."""
        going_on = {row.id for row in rows if _goes_on(row)}
        endings = [(at, task) for at, task in endings if task not in going_on]
        for at, task in sorted([*endings, *_approvals_of_teams(rows)]):
            delivery = f"{task}@{at}"
            if at <= self._since:
                self._delivered.add(delivery)
            elif at > self.floor and delivery not in self._delivered and delivery not in self._queued:
                self._queued.add(delivery)
                self._outbox.put_nowait((settings, delivery, partial(_payload, settings, task, delivery)))
        if is_whole and not self._queued and (self._since or len(self._delivered) > 2 * _LISTED):
            self._since = 0
            self._raise_floor()
            self._save()

    def _raise_floor(self) -> None:
        """Never past the present, so that a clock which was ahead hides nothing."""
        times = sorted(map(_time_of, self._delivered))[:-_LISTED]
        self.floor = max([self.floor, *(at for at in times if at < time.time())])
        self._delivered = {one for one in self._delivered if _time_of(one) > self.floor}

    def paused(self, settings: Settings, reason: str) -> None:
        delivery = f"paused@{time.time():.6f}"
        payload = {"id": delivery, "event": "paused", "text": "covey: tasks are held back", "reason": reason}
        self._outbox.put_nowait((settings, delivery, lambda: payload))

    async def deliver(self) -> None:
        """Runs until it is cancelled."""
        while True:
            settings, delivery, payload = await self._outbox.get()
            try:
                if url := settings.service.webhook_url:
                    await _post(settings, url.get_secret_value(), await in_thread(payload))
            except _FAULTS as error:
                # The error's own text would name the URL, which is a secret.
                logger.warning("The webhook was not told of {} ({})", delivery, type(error).__name__)
            self._delivered.add(delivery)
            self._queued.discard(delivery)
            if self._outbox.empty() or url:
                await in_thread(self._save)
            self._outbox.task_done()

    async def flush(self, seconds: float) -> None:
        await asyncio.wait([asyncio.create_task(self._outbox.join())], timeout=seconds)

    def _save(self) -> None:
        with suppress(OSError):  # At worst, a restart tells it again.
            floor = max(self.floor, self._since)
            write_record(self._mark, {"told": time.time(), "floor": floor, "deliveries": [*self._delivered]})


def _goes_on(row: TaskRow) -> bool:
    """A hold is told once for all the tasks that it has hit, and each of them when it has really ended."""
    return not row.ended or (row.wake == "comeback" and row.cause in ("forge", "disk", "restart"))


def _approvals_of_teams(rows: Sequence[TaskRow]) -> Iterator[tuple[float, str]]:
    """A team works on while one member waits for approval."""
    for row in rows:
        if row.request.kind == "team" and row.status in LIVE:
            yield from ((approval.requested, row.id) for approval in row.pending)


def _time_of(delivery: str) -> float:
    with suppress(ValueError):
        return float(delivery.rpartition("@")[2])
    return 0


def _payload(settings: Settings, task: str, delivery: str) -> Json:
    record = TaskRecord(settings.state, task)
    with record.log.claim():  # An ending and its receipt are written under one claim.
        state = record.fold()
    needs_person = state.status in {"blocked", "escalated", *LIVE}
    topic, url = state.request.topic, settings.service.page_of(task)
    return {
        "id": delivery,
        "event": "needs_person" if needs_person else "ended",
        "agent": state.request.agent,
        # Chat services render this field as markup, so it holds nothing that a run wrote.
        "text": f"covey: task {state.id} of {state.request.agent} "
        + (f"for {topic} " if topic else "")
        + ("needs you" if needs_person else f"is {state.status}")
        + (f": {url}" if url else ""),
        "topic": topic or None,
        "url": url,
        **task_fields(state),
    }


async def _post(settings: Settings, url: str, payload: Json) -> None:
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(_FAULTS),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(),
        reraise=True,
    )
    outbound, body = Outbound.of(settings), json.dumps(payload).encode()
    tls, signer = await in_thread(outbound.tls), Signer(await in_thread(webhook_secret, settings))
    name = payload["id"].replace(".", "_")  # The scheme joins what it signs with dots.
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10), raise_for_status=True) as session:
        async for attempt in retrying:
            with attempt:
                now, proxy = datetime.now(UTC), outbound.proxy_for(url)
                headers = {
                    "Content-Type": "application/json",
                    "webhook-id": name,
                    "webhook-timestamp": str(int(now.timestamp())),
                    "webhook-signature": signer.sign(name, now, body),
                }
                async with session.post(
                    url, data=body, headers=headers, ssl=tls, proxy=proxy, allow_redirects=False
                ):
                    pass
