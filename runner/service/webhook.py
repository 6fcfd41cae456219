"""Tells a URL when a task ends or needs a person."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from runner.base.errors import CoveyError
from runner.base.logs import logger
from runner.base.stored import read_record, write_record
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.net.outbound import Outbound
from runner.store.listing import Row
from runner.store.results import task_fields
from runner.store.task_state import LIVE
from runner.store.tasks import TaskRecord

_ATTEMPTS = 5
_FAULTS = (aiohttp.ClientError, OSError, CoveyError)


class Webhook:
    def __init__(self, mark: Path) -> None:
        """`mark` holds the time up to which all was told, so that a restart tells what ended meanwhile."""
        self._mark = mark
        stored = read_record(mark)
        self._since: float = stored["told"] if stored else time.time()
        write_record(mark, {"told": self._since})
        self._told: set[str] = set()
        self._outbox: asyncio.Queue[tuple[Settings, str, str, float]] = asyncio.Queue()

    def notice(self, settings: Settings, rows: Sequence[Row]) -> None:
        for at, delivery, task in sorted(self._news(rows)):
            self._told.add(delivery)
            self._outbox.put_nowait((settings, delivery, task, at))

    async def deliver(self) -> None:
        """Runs until it is cancelled."""
        while True:
            settings, delivery, task, at = await self._outbox.get()
            try:
                if url := settings.service.webhook_url:
                    payload = await in_thread(_payload, TaskRecord(settings.state, task), delivery)
                    await _post(Outbound.of(settings), url.get_secret_value(), payload)
            except _FAULTS as error:
                # The error's own text would name the URL, which is a secret.
                logger.warning("The webhook was not told of task {} ({})", task, type(error).__name__)
            with suppress(OSError):  # At worst, a restart tells it again.
                await in_thread(write_record, self._mark, {"told": at})
            self._outbox.task_done()

    async def flush(self, seconds: float) -> None:
        await asyncio.wait([asyncio.create_task(self._outbox.join())], timeout=seconds)

    def _news(self, rows: Sequence[Row]) -> Iterator[tuple[float, str, str]]:
        for row in rows:
            moments = [row.ended] if row.ended and row.request.has_model else []
            if row.request.kind == "team" and row.status in LIVE:
                # A team works on while one member waits for approval.
                moments = [approval.requested for approval in row.pending]
            for at in moments:
                if at > self._since and (delivery := f"{row.id}@{at}") not in self._told:
                    yield at, delivery, row.id


def _payload(record: TaskRecord, delivery: str) -> dict[str, Any]:
    state = record.fold()
    needs_person = state.status in {"blocked", "escalated", *LIVE}
    return {
        "id": delivery,
        "event": "needs_person" if needs_person else "ended",
        "agent": state.request.agent,
        # Chat services render this field as markup, so it holds nothing that a run wrote.
        "text": f"covey: task {state.id} of {state.request.agent} "
        + ("needs you" if needs_person else f"is {state.status}"),
        **task_fields(state),
    }


async def _post(outbound: Outbound, url: str, payload: dict[str, Any]) -> None:
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(_FAULTS),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(),
        reraise=True,
    )
    tls = await in_thread(outbound.tls)
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10), raise_for_status=True) as session:
        async for attempt in retrying:
            with attempt:
                proxy = outbound.proxy_for(url)
                async with session.post(url, json=payload, ssl=tls, proxy=proxy, allow_redirects=False):
                    pass
