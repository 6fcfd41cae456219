"""What a person has decided outlasts an outage or a power cut."""

import pytest

from runner.store import approvals
from runner.store.change import Pushed
from runner.store.events.decisions import ActionEnded
from runner.store.events.task import (
    ApprovalUsed,
    ApprovedWrite,
    CommitPushed,
    RunStarted,
    StopRequested,
    TaskEnded,
)
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore

LOST = TaskEnded(outcome=Outcome("lost"))
PUSHED = CommitPushed(push=Pushed("/c", "shop", "url", "fix", "commit", "tree", "main", "default", "digest"))


def call_ended(action, status):
    return ActionEnded(action=action, status=status)


@pytest.mark.parametrize(
    ("action", "since", "holds"),
    [
        ("git:commit", [], False),
        ("git:commit", [LOST], True),
        ("git:commit", [call_ended("git:commit", "error")], True),
        ("git:commit", [PUSHED, LOST], False),
        ("git:commit", [LOST, PUSHED], False),
        ("github:comment", [call_ended("github:comment", "error")], True),
        ("github:comment", [call_ended("github:comment", "ok"), LOST], False),
        ("github:comment", [TaskEnded(outcome=Outcome("done")), LOST], False),
        ("dev:agent", [LOST], True),
        ("dev:agent", [RunStarted(run="r", kind="sub", assignment="", dir="/"), LOST], False),
    ],
)
def test_an_approval_holds_until_its_call_has_had_one_effect(state, action, since, holds):
    with TaskStore(state).begin(TaskRequest("run", "Fix")) as record:
        asked = approvals.request(record, "f", "", 60, action=action, params={}, reason="", tree="tree")
        approvals.decide(record, asked.id, approved=True, who=Person("ann"))
        assert approvals.take(record, "f")
        for event in since:
            record.log.append(event)

        assert not approvals.take(record, "f") and not approvals.take(record, "other", can_go_on=True)
        assert bool(approvals.take(record, "f", can_go_on=True)) == holds
        assert not approvals.take(record, "f", can_go_on=True)


@pytest.mark.parametrize(
    ("writes", "holds"), [([True], False), ([True, False], True), ([True, True, False], False)]
)
def test_a_write_whose_answer_never_came_spends_its_approval(state, writes, holds):
    with TaskStore(state).begin(TaskRequest("run", "Fix")) as record:
        asked = approvals.request(record, "f", "", 60, action="git:commit", params={}, reason="")
        approvals.decide(record, asked.id, approved=True, who=Person("ann"))
        approvals.take(record, "f")
        for event in (*(ApprovedWrite(id=asked.id, may_act=one) for one in writes), LOST):
            record.log.append(event)

        assert bool(approvals.take(record, "f", can_go_on=True)) == holds


def test_a_stop_that_was_cut_off_ends_the_task_as_stopped(state):
    with TaskStore(state).begin(TaskRequest("run", "Fix")) as record:
        record.log.append(StopRequested(who=Person("ann")))

    task = TaskStore(state).open(record.id).state()

    assert (task.status, task.wake) == ("stopped", None)


def test_an_approval_that_the_first_release_used_stays_spent(state):
    with TaskStore(state).begin(TaskRequest("run", "Fix")) as record:
        asked = approvals.request(record, "f", "", 60, action="git:commit", params={}, reason="")
        approvals.decide(record, asked.id, approved=True, who=Person("ann"))
        for event in ApprovalUsed(id=asked.id), LOST:
            record.log.append(event)

        assert not approvals.take(record, "f", can_go_on=True)
