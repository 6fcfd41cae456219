from datetime import datetime

import pytest

from runner.config.settings import Heartbeat
from runner.service.schedule import next_due


def firings(cron, start, count):
    beat = Heartbeat(cron=cron, task="x", timezone="Europe/Berlin")
    at, found = datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        at = next_due(beat, at)
        found.append(at)
    return found


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        # The clocks jump from 02:00 to 03:00.
        ("30 2 * * *", "2026-03-28T12:00+01:00", ["2026-03-29T03:00+02:00", "2026-03-30T02:30+02:00"]),
        # The hour from 02:00 comes twice.
        ("30 2 * * *", "2026-10-24T12:00+02:00", ["2026-10-25T02:30+02:00", "2026-10-26T02:30+01:00"]),
        ("30 2 * * *", "2026-10-25T02:10+01:00", ["2026-10-26T02:30+01:00"]),
        ("0 * * * *", "2026-10-25T01:30+02:00", ["2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"]),
    ],
)
def test_a_heartbeat_is_right_across_daylight_saving_changes(cron, start, expected):
    assert firings(cron, start, len(expected)) == [datetime.fromisoformat(at).timestamp() for at in expected]


def test_without_a_zone_it_follows_the_hosts():
    due = datetime.fromtimestamp(next_due(Heartbeat(cron="15 4 * * *", task="x"), 1_800_000_000))
    assert (due.hour, due.minute) == (4, 15)
