"""What waits for a person, and how it stops waiting."""

import shutil
import time

import pytest

from runner.cli.attach import _print_what_is_left
from runner.store import approvals
from runner.store.conversation import Conversation
from runner.store.events.agent import ConversationChanged
from runner.store.events.log import EventLog
from runner.store.events.task import (
    ChangesApplied,
    ChangesListed,
    ResumeRequested,
    RunEnded,
    RunStarted,
    TaskDismissed,
    TaskStarted,
    TryPicked,
)
from runner.store.people import Person
from runner.store.run_state import ChangeLists
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.tasks.push import branch_for
from runner.views.index import TaskIndex
from runner.views.listing import Filter
from runner.views.outside import Outside
from runner.views.topics import topic_url
from runner.views.waits import waits_of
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


def visit(task, edit=None, outcome=None, budget=None, status="done"):
    """A person sits at its terminal, and leaves or is cut off."""
    log, work = task.record.log, task.work
    log.append(TaskStarted(attached_by="ann"))
    if budget:
        task.record.budget().open("task", None, budget)
    name = f"r-{len(task.record.fold().runs)}"
    log.append(RunStarted(run=name, kind="sub", checkout=work.path, attached_by="ann"))
    if edit:
        work.files["cart.py"] = edit
    log.append(
        RunEnded(run=name, status=status, result="Bye.", error=None, turns=bool(edit) + 0, tool_calls=0)
    )
    changed = ("cart.py",) * (work.files != work.baseline)
    log.append(ChangesListed(run=name, changes=ChangeLists(changed), tree=work.tree))
    task.record.end(outcome or Outcome("stopped"))


def steps(task):
    return [(wait.step, wait.command.replace(task.id, "ID")) for wait in waits_of(task.record.state())]


@pytest.mark.parametrize("edit", ["new", None])
def test_what_a_dropped_terminal_has_changed_waits_and_is_called_unchecked(state, offline_covey, edit):
    with timelines.running(state, "Sit", "code", repo="shop") as task:
        task.work = week.Work(task)
        task.end("stopped")
    visit(task, edit)

    assert steps(task) == [("Push the change", "covey push ID")] * bool(edit)
    assert ("have not been checked" in offline_covey("status", task.id).out) == bool(edit)


def test_a_dismissed_task_is_listed_again_only_after_a_visit_that_did_something(state):
    (task := waiting.changed(state)).record.log.append(TaskDismissed(who=WHO))
    visit(task)
    assert kinds(state) == {}
    visit(task, "new")
    assert kinds(state) == {task.id: ["unshipped"]}


def test_a_task_that_was_given_money_at_a_visit_needs_only_a_resume(state, offline_covey):
    with timelines.running(state, "Spend", "code", repo="shop") as task:
        task.work = week.Work(task)
        task.record.budget().open("task", None, 1)
        task.end("budget_exhausted", error="The run reached its budget.")
    visit(task, budget=3)
    assert steps(task) == [("Resume", "covey resume ID")]
    assert "has been given more" in offline_covey("status", task.id).out

    visit(task, budget=4, status="budget_exhausted")
    assert steps(task) == [("Add money", "covey resume ID --budget USD")]
    assert "has been given more" not in offline_covey("status", task.id).out


def test_a_change_that_is_taken_back_after_an_apply_waits_for_another(state):
    task = waiting.changed(state)
    applied = ChangesApplied(checkout=task.work.path, tree="t", to="/copy", who=WHO)
    task.record.log.append(applied)
    visit(task, task.work.baseline["cart.py"])
    assert steps(task) == [("Apply that", "covey apply ID")]
    task.record.log.append(applied)
    assert steps(task) == []


def test_a_change_without_a_project_is_to_be_applied(state):
    with timelines.running(state, "Edit", "code", repo="/mine") as task:
        work = week.Work(task, project=None)
        work.edit(run := work.start(), "TAX", "VAT")
        work.finish(run, "Done.")
        task.end()
    assert steps(task) == [("Apply the change", "covey apply ID")]


def test_later_work_waits_until_it_is_on_the_pull_request(state, offline_covey):
    task = waiting.changed(state, request=3)
    work, to_push = task.work, ("Push it there", "covey push ID")
    visit(task, "broken")
    assert steps(task)[0] == to_push

    work.check(broken=("test_total",))
    work.push("second")
    assert (
        steps(task)[0] == to_push
        and branch_for(task.record.fold(), work.path, Outside(state)) == "covey/change-3"
    )

    visit(task, "mended")
    work.check()
    work.push("covey/change-3")
    assert kinds(state) == {task.id: ["review"]}
    said = offline_covey("status", task.id).out
    assert "\nThe check passed" in said and "\nOn the branch second: The check failed" in said


def test_a_follow_ups_checkout_of_a_pull_requests_branch_is_to_be_pushed_there(state):
    with timelines.running(state) as task:
        for name in ("shop-main", "shop-fix"):
            work = week.Work(task, name, ref=name.removeprefix("shop-"))
            work.edit(run := work.start(), "TAX", name)
            work.finish(run, "Done.")
            if name == "shop-main":
                work.push("fix")
                work.open_request(3)
        task.end()
    assert steps(task)[0] == ("Push it there", "covey push ID --checkout 2")
    assert branch_for(task.record.fold(), work.path, Outside(state)) == "fix"


def test_a_picked_try_keeps_its_report_after_a_visit(state):
    visit(task := waiting.changed(state, tries=2), "new")
    task.record.log.append(TryPicked(best=task.work.path, who=WHO))
    assert task.record.fold().outcome.result == "Prices are now formatted in one place."


def test_work_after_a_merge_goes_to_a_new_branch_and_pull_request(state, offline_covey):
    def branch():
        return branch_for(task.record.fold(), task.work.path, Outside(state))

    task = waiting.changed(state, request=3)
    waiting.seen(state, 3, "merged")
    assert branch() == "covey/change-3" and kinds(state) == {}

    visit(task, "late")
    assert branch() == "covey/change-3-2"
    for said in (offline_covey("status", task.id).out, offline_covey("report").out):
        assert f"covey push {task.id} --request" in said and "Push it there" not in said

    task.work.push("late")
    assert branch() == "late"


def test_each_of_two_projects_has_its_own_verdict_and_its_number_in_the_hints(state, offline_covey, capsys):
    with timelines.running(state) as task:
        for name, broken in (("shop", ("test_total",)), ("bill", ())):
            task.work = work = week.Work(task, f"{name}-main", name)
            work.edit(run := work.start(), "TAX", name)
            work.finish(run, "Done.")
            work.check(broken=broken)
        task.end()
    said = offline_covey("status", task.id).out
    assert "In shop-main: The check failed" in said and "In bill-main: The check passed" in said
    assert "--checkout N: 1 (shop-main), 2 (bill-main)" in offline_covey("push", task.id).err

    visit(task, "later")
    assert "In bill-main: The latest changes have not been checked" in offline_covey("status", task.id).out
    _print_what_is_left(task.record.fold(), earlier_runs=0)
    assert f"covey attach {task.id} --checkout 2" in capsys.readouterr().out


def test_status_says_where_the_work_of_a_removed_checkout_is_saved(state, offline_covey):
    task = waiting.changed(state)
    assert "removed" not in offline_covey("status", task.id).out

    shutil.rmtree(task.work.path)
    said = offline_covey("status", task.id).out
    assert "was removed" in said and "is saved" not in said

    state.saved(task.id).mkdir(parents=True)
    assert f"The work is saved in {state.saved(task.id)}" in offline_covey("status", task.id).out
