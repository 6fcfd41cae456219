import asyncio
import threading
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from runner.config.settings import Settings
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.tasks import lifecycle
from runner.tasks.lifecycle import Driver

KEY = "sk-ant-test-0123456789abcdef"


@pytest.fixture
def driver(state):
    return Driver(Settings(api_key=KEY, agents={}), Mock())


def only_record(state):
    (task,) = TaskStore(state).ids()
    return TaskRecord(state, task)


async def test_a_crash_leaves_its_traceback_with_the_task_and_no_secret(driver, state):
    async def careless_work(*_):
        raise ValueError(f"cannot use {KEY}")

    with pytest.raises(ValueError, match="cannot use"):
        await driver.start(TaskRequest("run", "x"), careless_work)

    record = only_record(state)
    assert record.state().status == "failed"
    assert "in careless_work" in record.traceback_path.read_text()
    assert not any(KEY in path.read_text() for path in (record.traceback_path, record.log.path))


async def test_a_task_that_can_no_longer_hear_a_stop_is_stopped_and_fails(driver, state, monkeypatch):
    heard, working = [], asyncio.Event()

    async def deaf(*_):
        await working.wait()
        raise LookupError("The watcher broke.")

    async def work(task, before, stop):
        working.set()
        heard.append(await stop.wait())
        return Outcome("done")

    monkeypatch.setattr(lifecycle, "watch_for_stop", deaf)
    with pytest.raises(LookupError):
        await driver.start(TaskRequest("run", "x"), work)
    assert (heard, only_record(state).state().outcome) == (
        [True],
        Outcome("failed", error="The watcher broke."),
    )


async def test_resuming_waits_for_a_lock_without_holding_up_the_event_loop(driver, state, monkeypatch):
    record = TaskStore(state).enqueue(TaskRequest("run", "x"))
    waiting, released = threading.Event(), threading.Event()
    started = record.started

    @contextmanager
    def behind_a_busy_lock(accept, served, attached_by):
        waiting.set()
        assert released.wait(30), "the loop never got to let go"
        with started(accept):
            yield

    async def work(*_):
        return Outcome("done")

    monkeypatch.setattr(record, "started", behind_a_busy_lock)
    resuming = asyncio.create_task(driver.resume(record, work, lambda _: None))
    await asyncio.to_thread(waiting.wait)
    released.set()
    assert (await resuming).status == "done"
