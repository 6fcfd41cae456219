import time
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from runner.config.load import load_settings
from runner.service.loop import Loop
from runner.service.timetable import CATCH_UP_SECONDS
from runner.store.ledger import DailyLimit, to_nano
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore

SETTINGS = '[agents.night]\nheartbeats = [{ cron = "0 2 * * *", timezone = "UTC", task = "Triage" }]'
TWO_AM = datetime(2030, 1, 1, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("half_saved", ["broken =", ""])
async def test_a_heartbeat_due_while_the_settings_are_broken_waits_in_the_queue(
    state, settings_file, monkeypatch, half_saved
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    now = TWO_AM - 60
    settings_file(SETTINGS)
    loop = Loop(load_settings(), Mock(), lambda: now)
    loop.queue.start = Mock()
    await loop.round()

    now = TWO_AM + 1
    settings_file(half_saved)
    await loop.round()
    (task,) = TaskStore(state).states()
    assert task.waits_for == loop.problem and "covey.toml" in loop.problem
    loop.queue.start.assert_not_called()

    now = TWO_AM + 2 * CATCH_UP_SECONDS
    settings_file(SETTINGS + "\n")
    await loop.round()
    await loop.round()
    assert (loop.problem, TaskStore(state).ids()) == (None, [task.id])
    loop.queue.start.assert_called_once()


async def test_tasks_wait_for_the_next_day_where_three_cents_are_left(state, settings_file, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    settings_file("[agents.night]\ndaily_usd = 5")
    with DailyLimit.of(state, "night", 5).claim() as day:
        day.book("1", None, to_nano(4.97))
    tasks = [TaskStore(state).enqueue(TaskRequest("run", "Work", "night")) for _ in range(5)]
    loop = Loop(load_settings(), Mock())
    loop.queue.start = Mock()

    await loop.round()

    loop.queue.start.assert_not_called()
    assert loop.problem is None and all("next day" in task.state().waits_for for task in tasks)

    tomorrow, gmtime = time.time() + 86400, time.gmtime
    monkeypatch.setattr(time, "gmtime", lambda _=None: gmtime(tomorrow))
    await loop.round()
    assert loop.queue.start.call_count == 2
