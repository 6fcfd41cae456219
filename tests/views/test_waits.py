"""What waits for a person, and how it stops waiting."""

import shutil
import time

import pytest

from runner.store import approvals
from runner.store.conversation import Conversation
from runner.store.events.agent import ConversationChanged
from runner.store.events.log import EventLog
from runner.store.events.task import ChangesApplied, ResumeRequested, TaskStarted
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.views.index import TaskIndex
from runner.views.listing import Filter
from runner.views.topics import topic_url
from tests.support import timelines, waiting, week

WHO = Person("a test")


def kinds(state):
    """By task. The report, the list and a task's own page must agree."""
    index = TaskIndex(state)
    listed = {row.id: [wait.kind for wait in row.waits] for row in index.page(Filter("attention")).rows}
    reported = index.waiting(None)
    assert {row.id for row in reported.rows} == set(listed) and reported.total == len(listed)
    return listed


def pass_days(monkeypatch, days):
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + days * 86400)


def test_the_report_lists_each_kind_with_a_reason_and_a_next_step_the_most_urgent_first(state, offline_covey):
    tasks = waiting.morning(state)

    report, printed = offline_covey("report", "--json").json, offline_covey("report").out

    assert [(one["waits"][0]["kind"], one["task"]) for one in report["waiting"]] == [
        (kind, task.id) for kind, task in tasks.items()
    ]
    for wait in (one["waits"][0] for one in report["waiting"] if one["waits"][0]["kind"] != "held"):
        assert wait["reason"] in printed and (wait["command"] or wait["url"]) in printed
    assert week.TITLE in printed and "untrusted" not in printed and "bash" not in printed
    assert (report["by_status"]["lost"], "failed" in report["by_status"]) == (2, False)
    assert "bash" in [one["text"] for one in report["tasks"]]


@pytest.mark.parametrize("ending", ["merged", "closed"])
def test_a_pull_request_waits_until_it_is_merged_or_closed(state, ending):
    task = waiting.changed(state, request=3)
    assert kinds(state) == {task.id: ["review"]}
    waiting.seen(state, 3, ending)
    assert kinds(state) == {} and TaskIndex(state).waits(task.record.state()) == []
    waiting.seen(state, 3, "open")
    assert kinds(state) == {task.id: ["review"]}
    shutil.rmtree(task.work.path)
    assert kinds(state) == {}


def test_a_failing_head_is_only_up_for_review_once_a_person_has_pushed_over_it(state):
    task = week.week(state)
    assert kinds(state) == {task.id: ["failing"]}
    waiting.seen(state, 14, "open", "f" * 40)
    assert kinds(state) == {task.id: ["review"]}


def test_a_change_waits_until_it_is_applied_pushed_or_removed(state):
    applied, pushed, removed, left = (waiting.changed(state) for _ in range(4))
    applied.record.log.append(ChangesApplied(checkout=applied.work.path, tree="t", to="/copy", who=WHO))
    pushed.work.push()
    shutil.rmtree(removed.work.path)
    assert kinds(state) == {left.id: ["unshipped"]}


def test_a_pushed_change_waits_again_only_if_a_follow_up_changes_it(state):
    (task := waiting.changed(state)).work.push()
    for edits, expected in ((False, {}), (True, {task.id: ["unshipped"]})):
        task.record.log.append(TaskStarted())
        run = task.work.start()
        if edits:
            task.work.edit(run, "TAX", "VAT")
        task.work.finish(run, "Done.")
        task.end()
        assert kinds(state) == expected


def test_an_approval_that_expires_leaves_its_task_waiting_for_a_resume(state, monkeypatch):
    task = waiting.asked(state)
    assert kinds(state) == {task.id: ["approval"]}
    pass_days(monkeypatch, 1)
    assert kinds(state) == {task.id: ["blocked"]}


def test_a_stop_ends_the_waiting_but_an_approval_after_it_is_not_forgotten(state):
    timelines.ended(state, status="escalated", question="Which?").record.request_stop(WHO)
    (task := waiting.asked(state)).record.request_stop(WHO)
    assert kinds(state) == {}
    approvals.decide(task.record, task.approval.id, approved=True, who=WHO)
    assert kinds(state) == {task.id: ["approved"]}


def test_a_resumed_task_is_active_and_waits_for_nobody(state):
    task = timelines.ended(state, status="lost")
    task.record.log.append(ResumeRequested(who=WHO))
    index = TaskIndex(state)
    assert [row.shown_status for row in index.page(Filter("active")).rows] == ["queued"]
    assert not index.page(Filter("failed")).rows and not kinds(state) and index.statuses(0) == {"queued": 1}


def test_a_failure_lapses_after_a_week_and_a_lack_of_money_does_not(state, monkeypatch):
    failed, poor = (timelines.ended(state, status=status) for status in ("failed", "budget_exhausted"))
    assert kinds(state) == {failed.id: ["unfinished"], poor.id: ["money"]}
    pass_days(monkeypatch, 8)
    assert kinds(state) == {poor.id: ["money"]}


def test_only_the_latest_task_on_an_issue_waits_and_only_while_the_issue_is_open(state, monkeypatch):
    for _ in range(2):
        pass_days(monkeypatch, 1)
        with timelines.running(state, topic="shop#1") as task:
            task.record.log.append(TaskStarted())
            task.end("budget_exhausted")
    assert kinds(state) == {max(path.name for path in state.tasks.iterdir()): ["money"]}

    (latest,) = kinds(state)
    waiting.seen(state, 9, "open")
    (log := EventLog(state.service / "triggers" / "shop.jsonl")).path.parent.mkdir()
    closed = Conversation("issue", 1, latest, halt="closed", halted_at=time.time())
    log.append(ConversationChanged(conversation=closed))
    assert kinds(state) == {}


def test_a_dismissed_task_waits_again_after_its_next_run(state, offline_covey):
    task, asking = timelines.ended(state, status="lost"), waiting.asked(state)
    assert offline_covey("dismiss", task.id).out == f"Dismissed {task.id}.\n"
    assert "Approve or deny" in offline_covey("dismiss", asking.id).err
    assert kinds(state) == {asking.id: ["approval"]}
    task.record.log.append(TaskStarted())
    task.end("budget_exhausted")
    assert kinds(state)[task.id] == ["money"]


def test_a_row_of_the_report_has_the_part_of_its_cost_that_falls_into_its_time(state, offline_covey):
    week.week(state)
    report = offline_covey("report", "--json").json
    (row,) = report["tasks"]
    assert 0 < row["cost_since_usd"] == report["cost_usd"] < row["cost_usd"]


@pytest.mark.parametrize(
    ("topic", "opened", "expected"),
    [
        ("shop#2", "https://f.test/a/shop/pull/5", "https://f.test/a/shop/issues/2"),
        ("shop#2", "https://f.test/a/shop/-/merge_requests/5", "https://f.test/a/shop/-/issues/2"),
        ("shop!2", "https://f.test/a/shop/pulls/5", "https://f.test/a/shop/pulls/2"),
        ("shop#2", "javascript:alert(1)//pull/5", None),
    ],
)
def test_the_issue_of_a_task_that_stored_no_link_is_found_from_its_pull_request(topic, opened, expected):
    assert topic_url(TaskRequest("run", "", topic=topic), {("shop", 5): opened}) == expected
