import os
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from runner.config.settings import load_settings
from runner.service.loop import CATCH_UP_SECONDS, Loop
from runner.store.tasks import TaskStore

SETTINGS = '[agents.night]\nheartbeats = [{{ cron = "{}", timezone = "UTC", task = "Triage" }}]'
TWO_AM = datetime(2030, 1, 1, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("repaired_after", "cron", "fired"),
    [(600, "0 2 * * *", 1), (CATCH_UP_SECONDS + 1, "0 2 * * *", 0), (600, "1 2 * * *", 0)],
)
async def test_a_heartbeat_due_while_the_settings_are_broken_fires_once_after_the_repair(
    state, settings_file, repaired_after, cron, fired
):
    now = TWO_AM - 60
    settings_file(SETTINGS.format("0 2 * * *"))
    loop = Loop(load_settings(), Mock(), lambda: now)
    loop.queue.start = Mock()
    await loop.round()

    now = TWO_AM + 1
    os.utime(settings_file("broken ="), (now, now))
    await loop.round()
    assert loop.problem and TaskStore(state).ids() == []

    now = TWO_AM + repaired_after
    os.utime(settings_file(SETTINGS.format(cron)), (now, now))
    await loop.round()
    await loop.round()
    assert (loop.problem, len(TaskStore(state).ids())) == (None, fired)
