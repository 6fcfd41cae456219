"""Health, from a log alone."""

import pytest

from runner.record.events import EventLog
from runner.team.chart import row
from runner.team.fold import TeamFold


@pytest.fixture
def log(tmp_path):
    log = EventLog(tmp_path / "events.jsonl")
    log.append("task_started")
    for id, supervisor in (("top", None), ("ann", "top")):
        log.append(
            "member_hired", member=id, name=id, supervisor=supervisor, task="", budget_usd=1, model=None
        )
    log.append("member_woken", member="ann")
    return log


def ann_after(log, seconds):
    roster = TeamFold(log).roster()
    return row(roster, roster.members["ann"], log.read()[-1].at + seconds)


def report(log, status, by="member", final=False):
    log.append(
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
    log.append("member_paused", member="ann", phase="waiting")
    assert ann_after(log, 5000).health == "ok"


@pytest.mark.parametrize(("account", "health"), [("r-sub", "ok"), ("r-other", "stalled")])
def test_activity_in_its_sub_run_counts(log, monkeypatch, account, health):
    log.append("run_started", run="r-sub", kind="sub", member="ann")
    later = log.read()[-1].at + 5000
    monkeypatch.setattr("time.time", lambda: later)
    log.append("spend_settled", id="s", account=account, usd=0.25, tokens={"output": 7})
    assert ann_after(log, 1).health == health


def test_nothing_follows_a_final_report(log):
    report(log, "failed", by="runner", final=True)
    report(log, "done", final=True)
    log.append("member_woken", member="ann")
    log.append("event_of_a_later_version", member="ann")
    ann = ann_after(log, 5000)
    assert (ann.status, ann.health, ann.next_rung) == ("failed", "lost", "transcript")
