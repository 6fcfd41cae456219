from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.base.errors import RefusedError, UsageError
from runner.store import approvals
from runner.store.people import Person
from runner.store.recording import Recording, RecordingCursor
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from tests.support import stored_events

REQUEST = TaskRequest("run", "Do it")


def test_a_task_is_running_while_it_is_driven_and_lost_once_nobody_does(state):
    store = TaskStore(state)
    with store.begin(REQUEST) as record:
        stored_events.write(record.log, "run_started", run="r-1", kind="outer")
        assert store.open(record.id).state().status == "running"

    lost = store.open(record.id).state()

    assert (lost.status, lost.runs["r-1"].status) == ("lost", "lost")
    assert [event.type for event in stored_events.stored(record.log)].count("task_ended") == 1


def test_a_task_has_one_driver_at_a_time(state):
    store = TaskStore(state)
    record = store.enqueue(REQUEST)
    with record.started(lambda state: None):
        with (
            pytest.raises(RefusedError, match="is running"),
            store.open(record.id).started(lambda state: None),
        ):
            pass
        record.end(Outcome("done"))
    assert (record.state().status, record.state().starts) == ("done", 1)


def test_stopping_a_queued_task_ends_it(state):
    record = TaskStore(state).enqueue(REQUEST)
    record.request_stop(Person("operator"))
    assert record.state().status == "stopped"


def test_a_task_is_found_by_an_end_of_its_id_unless_that_is_ambiguous(state):
    store = TaskStore(state)
    first, _ = store.enqueue(REQUEST), store.enqueue(REQUEST)
    assert store.open(first.id[-6:]).id == first.id
    with pytest.raises(UsageError, match="2 tasks match"):
        store.open("20")


def test_events_and_fields_of_a_later_release_are_passed_over(state):
    record = TaskStore(state).enqueue(REQUEST)
    stored_events.write(record.log, "something_new", x=1)
    stored_events.write(record.log, "task_ended", status="done", mood="good")
    assert record.state().outcome == Outcome("done")


def test_an_approval_is_used_once_among_many_callers(state):
    store = TaskStore(state)
    record = store.enqueue(REQUEST)
    asked = approvals.request(record, "call", "", 600, action="git:commit", params={})
    approvals.decide(record, asked.id, approved=True, who=Person("operator"))

    with ThreadPoolExecutor(8) as pool:
        taken = list(pool.map(lambda _: approvals.take(store.open(record.id), "call"), range(32)))

    assert [approval.id for approval in taken if approval] == [asked.id]


def test_the_recording_stops_at_its_cap_and_says_so(tmp_path):
    path = tmp_path / "recording.jsonl"
    recording = Recording(path, 2000)
    for _ in range(100):
        recording.append({"type": "assistant", "text": "x" * 100}, {"covey_run": "r-1"})

    *kept, last = RecordingCursor(path).new()

    assert len(kept) == 13 and last["subtype"] == "full" and "2,000 bytes" in last["text"]


def test_a_refusal_is_final_only_for_a_task_that_never_waited_or_ran(state):
    store, request = TaskStore(state), TaskRequest("run", "Work")
    with store.begin(request) as new, store.begin(request) as resumed:
        new.end(Outcome("refused"))
        resumed.end(Outcome("blocked"))
    queued = store.enqueue(request)
    for record in (resumed, queued):
        with record.started(lambda _: None):
            record.end(Outcome("refused"))

    assert [record.state().resumable for record in (new, resumed, queued)] == [False, True, True]
    assert not any(record.state().ready for record in (new, resumed, queued))
