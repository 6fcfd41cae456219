"""The service's real loop, git and forge, with restarts, outages and a low disk. The work is played."""

import asyncio
import socket
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import count
from unittest.mock import Mock

import pytest

from runner import app as app_module
from runner.base.errors import NoRoomError, OutageError, TargetError
from runner.base.threads import in_thread
from runner.checkout.core.git import GitError
from runner.checkout.core.source import Source
from runner.checkout.sources import remote
from runner.checkout.sources.lookup import source_of
from runner.config.load import load_settings
from runner.forges.connect import connect
from runner.net.outbound import Outbound
from runner.service import loop as loop_module
from runner.service import setbacks
from runner.service.heartbeats import beats
from runner.service.loop import Loop
from runner.service.timetable import Timetable
from runner.store.events.task import TaskEnded, TaskStarted
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.store.transitions import MAX_COMEBACKS
from tests.support.forge_fixtures import only_github
from tests.support.gateway import until

DAY = 86_400


@pytest.fixture
def served(settings_file, monkeypatch):
    """Runs the service's loop, with `work` in place of what is inside each task."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    monkeypatch.setattr(loop_module, "_ROUND_SECONDS", 0.02)
    monkeypatch.setattr(setbacks, "_ROUND_SECONDS", 0.02)
    monkeypatch.setattr(setbacks, "LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(remote, "ATTEMPTS", 1)
    monkeypatch.setattr("runner.forges.session.FIRST_PAUSE", 0)

    @asynccontextmanager
    async def serve(work, settings=""):
        settings_file(settings)
        monkeypatch.setattr(app_module, "_work", lambda *_: work)
        loop = Loop(load_settings(), Mock())
        loop.webhook.paused = Mock()
        running = asyncio.create_task(loop.run())
        try:
            yield loop
        finally:
            loop.draining.set()
            await running
            await loop.queue.drain(0)

    return serve


def queued(state, project=""):
    return TaskStore(state).enqueue(TaskRequest("code" if project else "run", "Work", repo=project))


def killed(record, *, served=True):
    with record.started(lambda _: None, served=served):
        pass
    return record.state()


async def finish(*_):
    return Outcome("done")


async def stay(_task, _before, stop):
    await stop.wait()
    return Outcome("stopped")


async def test_a_drained_task_goes_on_and_one_that_a_person_stopped_does_not(state, served):
    drained, stopped = queued(state), queued(state)
    async with served(stay):
        await until(lambda: drained.fold().status == stopped.fold().status == "running")
        stopped.request_stop(Person("pat"))

    async with served(finish):
        await until(lambda: drained.fold().status == "done")

    assert (stopped.state().status, stopped.state().ready) == ("stopped", False)


def test_a_task_whose_terminal_died_is_not_taken(state):
    assert not killed(queued(state), served=False).ready


def test_a_task_that_keeps_killing_the_service_is_given_up_with_a_word(state):
    record = queued(state)
    while (task := killed(record)).ready:
        assert task.starts <= MAX_COMEBACKS

    assert task.starts == MAX_COMEBACKS + 1 and task.resumable
    assert "brings the service down" in task.outcome.error and "covey resume" in task.outcome.error


async def test_tasks_that_died_twice_with_the_service_go_on_one_at_a_time(state, served):
    first, second = queued(state), queued(state)
    for record in (first, second) * 2:
        killed(record)

    async with served(stay):
        await until(lambda: first.fold().status == "running" and second.fold().held)
        assert "one at a time" in second.fold().waits_for
        first.request_stop(Person("pat"))
        await until(lambda: second.fold().status == "running")


@pytest.mark.parametrize("ending", ["stopped", None])
@pytest.mark.parametrize(("age", "goes_on"), [(600, True), (3 * DAY, False)])
def test_what_the_first_release_left_goes_on_unless_that_was_days_ago(
    state, monkeypatch, ending, age, goes_on
):
    with monkeypatch.context() as then:
        then.setattr("runner.store.events.log.time", Mock(time=lambda: time.time() - age))
        record = queued(state)
        record.log.append(TaskStarted(wake="queued"))
        if ending:
            record.log.append(TaskEnded(outcome=Outcome(ending)))

    assert record.state().ready == goes_on


def ask(settings, part):
    project = settings.project("shop")
    if part == "git":
        remote.list_refs(source_of(project, settings))
    else:
        with connect(Outbound.of(settings), project) as forge:
            forge.repository()


@only_github
@pytest.mark.parametrize("part", ["git", "api"])
async def test_an_outage_holds_one_project_is_told_once_and_uses_up_no_comebacks(
    state, served, forge, forge_project, part
):
    async def work(task, *_):
        if task.record.fold().request.repo:
            await in_thread(ask, task.settings, part)
        return Outcome("done")

    forge.down.add(part)
    held, other = [queued(state, "shop") for _ in range(4)], queued(state)
    async with served(work, forge_project) as loop:
        await until(lambda: other.fold().status == "done" and forge.turned_away[part] > 8 * MAX_COMEBACKS)
        assert all("project shop" in one.fold().waits_for and "503" in one.fold().waits_for for one in held)
        assert (loop.problem, loop.queue.running, loop.webhook.paused.call_count) == (None, 0, 1)
        forge.down.clear()
        await until(lambda: all(one.fold().status == "done" for one in held))

    assert max(one.fold().starts for one in held) == 2


@only_github
def test_the_probe_for_pushes_sees_an_outage_and_changes_nothing(forge, forge_project, settings_file):
    settings_file(forge_project)
    settings = load_settings()
    source = source_of(settings.project("shop"), settings)
    before = remote.list_refs(source, "refs/*")

    assert not setbacks._is_down(settings, "shop", "push")
    assert remote.list_refs(source, "refs/*") == before
    forge.down.add("git")
    assert setbacks._is_down(settings, "shop", "push")


@pytest.mark.parametrize("scheme", ["http", "https", "ssh"])
@pytest.mark.parametrize("server", ["refusing", pytest.param("silent", marks=pytest.mark.more)])
def test_a_server_that_refuses_or_says_nothing_is_an_outage(monkeypatch, scheme, server):
    monkeypatch.setattr(remote, "SILENT_SECONDS", 1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if server == "silent":
            port.listen()
        with pytest.raises(OutageError) as raised:
            remote.list_refs(Source(f"{scheme}://127.0.0.1:{port.getsockname()[1]}/shop.git", "shop", "shop"))

    assert (raised.value.project, raised.value.part) == ("shop", "fetch")


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("unable to access 'https://x/': Could not resolve host: x", OutageError),
        ("ssh: Could not resolve hostname x: Name or service not known", OutageError),
        ("kex_exchange_identification: read: Connection reset by peer", OutageError),
        ("Timeout, server x not responding.", OutageError),
        ("remote: API rate limit exceeded\nThe requested URL returned error: 403", OutageError),
        ("CONNECT tunnel failed, response 502", OutageError),
        ("Authentication failed for 'https://x/'", TargetError),
        ("repository 'https://x/' not found", TargetError),
        ("git@x: Permission denied (publickey).", TargetError),
        ("RPC failed; HTTP 413 curl 22\nthe remote end hung up unexpectedly", TargetError),
        ("write error: No space left on device\nunexpected disconnect", TargetError),
    ],
)
def test_only_what_may_pass_is_an_outage(said, kind):
    assert type(remote.explained(GitError("fetch", said), Source("https://x/", "x"), "read")) is kind


async def test_a_low_disk_is_told_once_and_what_it_hit_goes_on(state, served, monkeypatch):
    sizes, free = count(), [1 << 40]
    monkeypatch.setattr("runner.base.disk._free", lambda _: free[0] - (next(sizes) << 20) % (1 << 29))

    async def work(_task, before, _stop):
        if not before and hit.fold().status == "running":
            free[0] = 1 << 29
            raise NoRoomError("There is no room.")
        return Outcome("done")

    hit, waiting = queued(state), queued(state)
    async with served(work, "[service]\nmax_running = 1") as loop:
        await until(lambda: waiting.fold().held and hit.fold().held and next(sizes) > 100)
        size = waiting.log.path.stat().st_size
        await asyncio.sleep(0.2)
        assert (loop.webhook.paused.call_count, waiting.log.path.stat().st_size) == (1, size)
        free[0] = 1 << 40
        await until(lambda: hit.fold().status == waiting.fold().status == "done")


NOON = datetime(2030, 1, 1, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("jump", [1800, 30 * DAY])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_jumps_ahead_and_back_does_not_silence_a_heartbeat(
    state, settings_file, monkeypatch, jump, restarts
):
    settings_file('[agents.night]\nheartbeats = [{ cron = "* * * * *", task = "Triage" }]')
    now, settings = NOON, load_settings()
    monkeypatch.setattr("runner.store.events.log.time", Mock(time=lambda: now))
    timetable = Timetable(lambda: now)
    timetable.fire(settings)
    now = NOON + jump
    timetable.fire(settings)
    now = NOON + 4

    assert (Timetable(lambda: now) if restarts else timetable).next_firing(*beats(settings)) == NOON + 60


def test_a_clock_that_is_set_back_does_not_repeat_a_firing(state, settings_file):
    settings_file('[agents.night]\nheartbeats = [{ cron = "0 12 * * *", timezone = "UTC", task = "Triage" }]')
    now, settings = NOON - 1, load_settings()
    timetable = Timetable(lambda: now)
    timetable.fire(settings)
    now = NOON + 1
    timetable.fire(settings)
    now = NOON - 600

    assert timetable.next_firing(*beats(settings)) == NOON + DAY
