"""The stored index, held against a fresh fold of the logs."""

import json
import os
import random
import shutil
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from runner.store import approvals
from runner.store.events.spending import SpendSettled
from runner.store.events.task import Notice, ResumeRequested, TaskEnded, TaskStarted
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import LIVE, Outcome
from runner.store.tasks import TaskStore
from runner.timeline.morning import morning_of
from runner.views.index import TaskIndex, file, keeper
from runner.views.listing import Filter, TaskRow
from runner.views.rows import task_row
from runner.views.waits import current
from tests.support.voice_fixtures import push

TEXTS = ["Mend the cart", "STRASSE 100%", 'a "quoted" OR b*', "x'); DROP TABLE tasks;--", "nul\0 \udc80 é_"]
SEARCHES = ["cart MEND", "straße", "%", "_", '"quoted" OR', "');", "\0", "\udc80", "NEAR(a b)", "b* a"]
AGENTS = ["default", "night"]


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(keeper, "_AT_ONCE", 3)
    monkeypatch.setattr(keeper, "_BATCH", 4)
    monkeypatch.setattr(file, "_BUSY_SECONDS", 0.01)
    monkeypatch.setattr("runner.store.task_record.TaskRecord._seal", lambda *_: None)


def path_of(state):
    return state.index / "tasks.sqlite"


def finished(state, text="Work", status="done", **request):
    with TaskStore(state).begin(TaskRequest("run", text, **request)) as record:
        record.log.append(TaskEnded(outcome=Outcome(status)))
    return record


def copies(state, count):
    model = finished(state)
    for number in range(count):
        shutil.copytree(model.dir, state.tasks / f"20200101-000000-{number:06x}")


def ids(rows):
    return [row.id for row in rows]


def happen(state, rng):
    store = TaskStore(state)
    known = [task.id for task in store.states() if not task.damage]
    if len(known) < 2 or rng.random() < 0.3:
        store.enqueue(TaskRequest("run", rng.choice(TEXTS), rng.choice(AGENTS)))
        return
    record = TaskRecord(state, rng.choice(known))
    match rng.randrange(12):
        case 0:
            shutil.rmtree(record.dir)
        case 1:
            shutil.copytree(record.dir, state.tasks / f"20200101-000000-{rng.getrandbits(24):06x}")
        case 2:
            record.log.path.write_bytes(rng.choice([b"", record.log.path.read_bytes()[:-5]]))
        case 3:
            record.log.append(ResumeRequested(who=Person("pat")))
        case 4:
            record.log.append(TaskStarted())  # By a runner that is dead at once.
        case _:
            record.log.append(TaskStarted())
            record.log.append(SpendSettled(id="1", account="task", usd=rng.randrange(9) / 8, model="m"))
            if rng.random() < 0.4:
                push(record, f"{rng.getrandbits(160):040x}", request=rng.randrange(1, 4))
            if rng.random() < 0.4:
                approvals.request(record, "call", "", 3600, action="git:commit", params={"a": [1]})
            record.log.append(TaskEnded(outcome=Outcome(rng.choice(["done", "failed", "blocked"]))))


def assert_agrees(index, state, rng):
    everything, report = index.page(Filter(), size=1000).rows, morning_of(index, 0)
    faults = {}
    tasks = list(TaskStore(state).states(lambda record, fault: faults.update({record.id: fault})))
    rows = [TaskRow.of(task, TaskRecord(state, task.id).log.path.stat().st_size) for task in tasks]
    asking = [row for row in rows if current(row.waits)]
    # What ends the waiting of a task with a pull request is tested in tests/views.
    is_alone = {row.id for row in rows if not row.requests}

    assert index.find("task") == rows
    assert json.dumps(index.results()) == json.dumps(list(map(task_row, tasks)))
    assert ids(everything) == ids(rows) and dict(index.damaged()) == faults
    assert index.active() == [row for row in rows if row.ready or row.status in LIVE or row.has_open_steps]
    assert index.find("approvals") == [row for row in rows if row.pending]
    attention = ids(index.page(Filter("attention"), size=1000).rows)
    assert (
        {row.id for row in asking if row.pending or row.id in is_alone} <= set(attention) <= set(ids(asking))
    )
    assert sorted(ids(report.waiting.rows), reverse=True) == attention
    assert report.cost_usd == sum(row.cost_usd for row in rows) and report.tasks.total == len(rows)
    assert {(agent, status): count for agent, status, count, _ in index.totals()} == Counter(
        (row.request.agent, row.status) for row in rows
    )
    assert index.requests_in("shop", but={2}) == {
        number: row for row in reversed(rows) for _, number in row.requests if number != 2
    }
    last = max((one for row in rows for one in row.changes), key=lambda one: one.head_at, default=None)
    assert all(row.changes[0].head_at == last.head_at for row in everything if row.check and row.changes)
    agent, words = rng.choice(["", *AGENTS]), rng.choice(SEARCHES)
    assert ids(index.page(Filter("", agent, words)).rows) == ids(
        row
        for row in rows
        if agent in ("", row.request.agent)
        and all(word in row.request.text.casefold() for word in words.casefold().split())
    )


@pytest.mark.parametrize("seed", range(2))
def test_it_agrees_with_the_logs_whatever_happens_to_its_file(state, monkeypatch, seed):
    monkeypatch.setattr(file, "_RETRY_SECONDS", 0.05)
    rng, path, service = random.Random(seed), path_of(state), TaskIndex(state, follows=True)
    service.refresh()
    earlier = shutil.copy2(path, state.root.parent / "earlier")

    def scribble():
        path.write_bytes(path.read_bytes().replace(b'["task"]', b'["tusk"]', 2))

    def of_another_version():
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("UPDATE meta SET version = 'other'; DELETE FROM rows")

    faults = [
        path.unlink,
        lambda: shutil.rmtree(state.index),
        lambda: os.truncate(path, rng.choice([0, 100, 5000, path.stat().st_size // 2])),
        lambda: shutil.copy2(earlier, path),
        scribble,
        lambda: path.write_bytes(rng.randbytes(20_000)),
        lambda: path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\0")),
        of_another_version,
        "BEGIN EXCLUSIVE",
        "BEGIN IMMEDIATE",
        lambda: None,
    ]
    for fault in rng.sample(faults, len(faults)):
        TaskIndex(state).refresh()
        if rng.random() < 0.5:
            shutil.copy2(path, earlier)
        for _ in range(4):
            happen(state, rng)
            service.refresh()
        happen(state, rng)
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute(fault) if isinstance(fault, str) else fault()
            for index in rng.sample([service, TaskIndex(state)], 2):
                assert_agrees(index, state, rng)


def test_a_full_disk_changes_no_answer(state, monkeypatch):
    copies(state, 5)
    TaskIndex(state).read_all()
    opened = file.IndexFile._open

    def full(self, timeout):
        db = opened(self, timeout)
        db.execute("PRAGMA max_page_count = 1")
        return db

    monkeypatch.setattr(file.IndexFile, "_open", full)
    long = finished(state, os.urandom(50_000).hex())
    size = path_of(state).stat().st_size
    assert ids(TaskIndex(state).find("task")) == TaskStore(state).ids() and long.id in TaskStore(state).ids()
    assert path_of(state).stat().st_size == size


def test_a_file_that_is_spoilt_again_and_again_changes_no_answer(state, monkeypatch):
    copies(state, 5)
    monkeypatch.setattr(os, "utime", lambda *_: None)
    assert ids(TaskIndex(state).find("task")) == TaskStore(state).ids()


def test_an_idle_look_costs_the_same_for_more_tasks_and_still_finds_every_change(state, monkeypatch):
    monkeypatch.setattr(keeper, "_WARM_SECONDS", 0)
    monkeypatch.setattr(keeper, "_SWEPT", 2)
    copies(state, 40)
    index, looked, stamp = TaskIndex(state, follows=True), [], keeper.Keeper._stamp
    index.read_all()
    monkeypatch.setattr(keeper.Keeper, "_stamp", lambda self, task: looked.append(task) or stamp(self, task))
    tick = index.refresh()
    assert len(looked) == 2

    marked, unmarked, *_ = (TaskRecord(state, task) for task in TaskStore(state).ids())
    marked.log.append(Notice(text="Marked"))
    shutil.copytree(marked.dir, copied := state.tasks / "20190101-000000-000000")
    index.refresh()
    assert set(index.changed(tick)) == {marked.id, copied.name}

    unmarked.log.path.write_bytes(unmarked.log.path.read_bytes().replace(b'"done"', b'"failed"'))
    for _ in range(42):
        index.refresh()
    assert ids(index.find("status", "failed")) == [unmarked.id]


def test_with_no_index_the_newest_come_first_and_what_needs_all_waits(state):
    copies(state, 30)
    queued = TaskStore(state).enqueue(TaskRequest("run", "New"))
    index = TaskIndex(state, follows=True)

    assert morning_of(index, 0, 50).unread and ids(index.active()) == [queued.id]
    assert ids(index.page(Filter(), size=5).rows) == TaskStore(state).ids()[:5] and index.unread
    assert len(index.find("status", "done")) == 31 and not index.unread


def test_its_file_is_private_and_keeps_nothing_of_a_removed_task(state):
    copies(state, 3)
    record = finished(state, "the-secret-plan " * 500, topic="the-secret-topic")
    TaskIndex(state).read_all()
    assert b"the-secret" in path_of(state).read_bytes() and path_of(state).stat().st_mode & 0o777 == 0o600

    shutil.rmtree(record.dir)
    TaskIndex(state).refresh()
    stored = b"".join(path.read_bytes() for path in state.index.iterdir())
    assert b"the-secret" not in stored and record.id.encode() not in stored


def test_threads_with_indexes_of_their_own_each_find_what_they_wrote(state, monkeypatch):
    monkeypatch.setattr(file, "_BUSY_SECONDS", 2)
    shared, missed = TaskIndex(state, follows=True), []

    shared.refresh()
    first = os.open(path_of(state), os.O_PATH)

    def work(name):
        for number in range(6):
            record = finished(state, key=f"{name}-{number}")
            for index in (shared, TaskIndex(state)):
                if ids(index.find("key", f"{name}-{number}")) != [record.id]:
                    missed.append(record.id)

    threads = [threading.Thread(target=work, args=(name,)) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert path_of(state).stat().st_ino == os.fstat(first).st_ino, "A sound file was replaced."
    os.close(first)
    assert not missed and len(shared.find("task")) == 18


def test_a_report_counts_from_the_very_second_and_an_approval_lapses(state, monkeypatch):
    start = time.time() // 900 * 900 - 900
    with TaskStore(state).begin(TaskRequest("run", "Work")) as record:
        approvals.request(record, "call", "", 3600, action="git:commit", params={})
        for second, usd in ((10, 1), (20, 2), (901, 4)):
            monkeypatch.setattr(time, "time", lambda now=start + second: now)
            record.log.append(SpendSettled(id="1", account="task", usd=usd))
        record.log.append(TaskEnded(outcome=Outcome("failed")))
    index = TaskIndex(state)
    assert [morning_of(index, start + second).cost_usd for second in (0, 15, 21)] == [7, 6, 4]
    assert ids(index.find("approvals")) == [record.id]
    monkeypatch.setattr(time, "time", lambda: start + 9000)
    (row,) = morning_of(index, 0).waiting.rows
    assert not index.find("approvals") and [wait.kind for wait in row.waits] == ["unfinished"]
