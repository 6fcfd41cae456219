"""The service applies `[retention]` by itself."""

import time
from unittest import mock

import pytest

from runner.app import App
from runner.audit.verify_all import verify_state
from runner.service.retention import Retainer, SteadyClock
from runner.store.events.install import RecordRemoved, WorkRemoved, install_log
from runner.store.events.task import RequestOpened
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.views.index import TaskIndex
from tests.support.covey_fixtures import wait_for
from tests.support.git import make_repo
from tests.support.service_fixtures import Service

DAY = 86400


def days_on(days):
    return mock.patch("time.time", return_value=time.time() + days * DAY)


def ended(state, days_ago, status="done"):
    with days_on(-days_ago), TaskStore(state).begin(TaskRequest("run", "Fix the total")) as record:
        record.end(Outcome(status))
    (state.work / record.id / "home").mkdir(parents=True)
    return record


def apply_retention(state):
    list(Retainer(App, TaskIndex(state)).round())
    return {path.name for path in state.work.iterdir()}, set(TaskStore(state).ids())


def test_only_what_is_old_and_over_goes_and_that_is_on_the_record(state):
    gone, old, new = (ended(state, days).id for days in (91, 8, 6))
    waiting = {ended(state, 91, status).id for status in ("blocked", "failed")}

    assert apply_retention(state) == ({new, *waiting}, {old, new, *waiting})

    assert {event.removed for event in install_log(state).read(WorkRemoved)} == {gone, old}
    assert [event.removed for event in install_log(state).read(RecordRemoved)] == [gone]
    assert verify_state(state).problems == []


def test_forever_keeps_everything(state, settings_file):
    settings_file('[retention]\ncheckouts = "forever"\nrecords = "forever"')
    task = ended(state, 10_000).id

    assert apply_retention(state) == ({task}, {task})


@pytest.mark.parametrize("answer, stays", [({7}, True), ({8}, False), (None, True)])
def test_a_task_stays_while_its_request_may_be_open(state, monkeypatch, answer, stays):
    monkeypatch.setattr("runner.upkeep.open_requests.OpenRequests._ask", lambda *_: answer)
    opened = RequestOpened(project="shop", number=7, url="u", draft=False, branch="fix", target="main")
    ended(state, 91).log.append(opened)

    assert all(apply_retention(state)) == stays


def test_a_clock_that_jumps_ahead_removes_nothing(state):
    task, retainer = ended(state, 1).id, Retainer(App, TaskIndex(state))
    list(retainer.round())

    with days_on(400):
        list(retainer.round())
        assert apply_retention(state) == ({task}, {task})


def test_a_jump_is_believed_after_a_week_and_forgotten_once_it_is_undone(tmp_path):
    def days_ahead(wall, uptime):
        with days_on(wall), mock.patch("time.clock_gettime", return_value=uptime * DAY):
            now = clock.now()
        return round((now - time.time()) / DAY)

    clock = SteadyClock(tmp_path / "clock.json")
    looks = [(0, 0), (101, 1), (2, 2), (33, 3), (39, 9), (41, 11)]

    assert [days_ahead(*look) for look in looks] == [0, 1, 2, 3, 9, 41]


@pytest.mark.more
def test_the_service_saves_the_work_of_an_old_task_and_says_where(covey, tmp_path):
    covey.configure('[retention]\ncheckouts = "1s"')
    covey("exec", "--repo", make_repo(tmp_path / "mine", {"a": "a"}), "--", "touch", "new")
    task = covey.json("ls")[0]["task"]

    service = Service(covey)
    wait_for(lambda: any("saved its work" in line for line in service.log))

    folder = covey.state.saved(task)
    assert "b/new" in next(folder.glob("*.patch")).read_text()
    assert str(folder) in covey("changes", task).stderr and str(folder) in covey("show", task).stdout
    assert covey("verify", "--all").returncode == 0
