"""What the service keeps and looks at does not grow with the tasks on record."""

import json
import time
from unittest.mock import AsyncMock, Mock

from runner.base.background import alongside
from runner.config.load import load_settings
from runner.service import webhook
from runner.service.loop import Loop
from runner.store.ledger import DailyLimit
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from tests.support import timelines


async def test_the_webhook_tells_each_ending_once_and_lists_only_the_latest(
    state, settings_file, monkeypatch
):
    settings_file('[service]\nwebhook_url = "http://127.0.0.1:1/hook"')
    told = []

    async def post(_settings, _url, payload):
        told.append(payload.get("task"))

    async def serve_once():
        loop = Loop(load_settings(), Mock())
        async with alongside(loop.webhook.deliver()):
            for _ in range(2):
                await loop.round()
                await loop.webhook.flush(10)

    monkeypatch.setattr(webhook, "_post", post)
    monkeypatch.setattr(webhook, "_LISTED", 2)
    timelines.ended(state)
    time.sleep(0.01)
    await serve_once()
    tasks = [timelines.ended(state).id for _ in range(7)]
    await serve_once()
    (state.index / "tasks.sqlite").unlink()
    tasks.append(timelines.ended(state).id)
    await serve_once()

    assert told == tasks
    assert len(json.loads((state.service / "webhook.json").read_text())["deliveries"]) <= 4


async def test_leaving_the_terminal_is_told_only_if_the_status_is_new(state, settings_file, monkeypatch):
    settings_file('[service]\nwebhook_url = "http://127.0.0.1:1/hook"')
    monkeypatch.setattr(webhook, "_post", post := AsyncMock())
    loop = Loop(load_settings(), Mock())

    async def told():
        await loop.round()
        await loop.webhook.flush(10)
        return [call.args[2]["status"] for call in post.call_args_list]

    async with alongside(loop.webhook.deliver()):
        await told()
        record = timelines.ended(state, status="failed").record
        assert await told() == ["failed"]
        for status, expected in (("stopped", ["failed"]), *[("done", ["failed", "done"])] * 2):
            with record.started(lambda _: None, attached_by="ann"):
                await told()
                record.end(Outcome(status))
            assert await told() == expected


async def test_a_round_has_only_the_tasks_that_are_at_work_or_have_just_ended(state):
    timelines.ended(state)
    queued = TaskStore(state).enqueue(TaskRequest("run", "Work"))
    loop, seen = Loop(load_settings(), Mock()), []
    loop.queue.start = Mock()
    for number in range(3):
        if number == 1:
            timelines.Task(queued).end()
        await loop.round()
        seen.append([(row.id, row.status) for row in loop.rows])

    assert seen == [[(queued.id, "queued")], [(queued.id, "done")], []]


def test_the_days_recount_reads_no_old_log_that_a_restore_has_given_todays_time(state, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - 3 * 86400)
        timelines.ended(state)
    new, read = timelines.ended(state), []
    monkeypatch.setattr("runner.store.ledger._spent_on", lambda log, *_: read.append(log.path) or ())

    DailyLimit.of(state, "default", 5).remaining()

    assert read == [new.record.log.path]
