"""Health, from a log alone."""

import pytest

from runner.store.events.log import EventLog
from runner.teams.chart import row
from runner.teams.fold import TeamFold
from tests.support import stored_events


@pytest.fixture
def log(tmp_path):
    log = EventLog(tmp_path / "events.jsonl")
    stored_events.write(log, "task_started")
    for id, supervisor in (("top", None), ("ann", "top")):
        stored_events.write(
            log, "member_hired", member=id, name=id, supervisor=supervisor, task="", budget_usd=1, model=None
        )
    stored_events.write(log, "member_woken", member="ann")
    return log


def ann_after(log, seconds):
    roster = TeamFold(log).roster()
    return row(roster, roster.members["ann"], stored_events.stored(log)[-1].at + seconds)


def report(log, status, by="member", final=False):
    stored_events.write(
        log,
        "member_reported",
        member="ann",
        id="n",
        status=status,
        text="",
        by=by,
        via="action",
        note="",
        final=final,
    )


@pytest.mark.parametrize(
    ("seconds", "health"), [(599, "ok"), (601, "quiet"), (1199, "quiet"), (1201, "stalled")]
)
def test_a_member_is_quiet_after_ten_minutes_and_stalled_after_twenty(log, seconds, health):
    assert ann_after(log, seconds).health == health


@pytest.mark.parametrize("seconds", [0, 5000])
def test_blocked_is_judged_before_any_clock(log, seconds):
    report(log, "blocked")
    assert ann_after(log, seconds).health == "blocked"


def test_a_waiting_member_never_goes_quiet(log):
    stored_events.write(log, "member_paused", member="ann", phase="waiting")
    assert ann_after(log, 5000).health == "ok"


@pytest.mark.parametrize(("account", "health"), [("r-sub", "ok"), ("r-other", "stalled")])
def test_activity_in_its_sub_run_counts(log, monkeypatch, account, health):
    stored_events.write(log, "run_started", run="r-sub", kind="sub", member="ann")
    later = stored_events.stored(log)[-1].at + 5000
    monkeypatch.setattr("time.time", lambda: later)
    stored_events.write(log, "spend_settled", id="s", account=account, usd=0.25, tokens={"output": 7})
    assert ann_after(log, 1).health == health


def test_nothing_follows_a_final_report(log):
    report(log, "failed", by="runner", final=True)
    report(log, "done", final=True)
    stored_events.write(log, "member_woken", member="ann")
    stored_events.write(log, "event_of_a_later_version", member="ann")
    ann = ann_after(log, 5000)
    assert (ann.status, ann.health, ann.next_rung) == ("failed", "lost", "transcript")
