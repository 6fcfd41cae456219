"""Every command and route in a seeded order, with restarts. Only the work inside a task is played."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from unittest.mock import Mock

import pytest
from aiohttp.test_utils import TestClient, TestServer

from runner import app as app_module
from runner.app import App
from runner.base.errors import CoveyError
from runner.config.load import load_settings
from runner.service import outage, probing, queue
from runner.service.loop import Loop
from runner.service.server import whole_site
from runner.shipping.whole import Shipment
from runner.store import approvals
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.store.transitions import MAX_COMEBACKS
from runner.tasks.follow_up import FollowUp
from runner.tasks.push import Push
from tests.support import stored_events
from tests.support.faults import SEED, SOAK
from tests.support.gateway import until

ENDINGS = [
    Outcome("done"),
    Outcome("failed", error="It broke."),
    Outcome("failed", error="The API is down.", cause="provider"),
    Outcome("blocked", question="Which?"),
    Outcome("blocked", correlation_key="approval"),
    Outcome("turns_exhausted"),
]


class World:
    def __init__(self, state, covey, settings_file, monkeypatch, rng):
        self.state, self.covey, self.settings_file, self.rng = state, covey, settings_file, rng
        self.store, self.monkeypatch = TaskStore(state), monkeypatch
        self.working, self.overlaps, self.terminals = {}, [], []
        self.loop = self.client = None

    async def work(self, task, before, stop):
        record, ending = task.record, asyncio.get_running_loop().create_future()
        self.overlaps += [record.id] if record.id in self.working else []
        self.working[record.id] = ending
        stopped = asyncio.ensure_future(stop.wait())
        try:
            await asyncio.wait([ending, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            self.working.pop(record.id, None)
        outcome = ending.result() if ending.done() else Outcome("stopped")
        if outcome.correlation_key:
            approvals.request(record, str(self.rng.random()), "", 3600, action="git:commit", params={})
        return outcome

    async def start_service(self):
        self.settings_file("")
        self.loop = Loop(load_settings(), Mock())
        site = whole_site(self.loop, self.loop.settings.service, "token")
        self.client = TestClient(TestServer(site), headers={"Authorization": "Bearer token"})
        await self.client.start_server()

    async def stop_service(self):
        await self.loop.queue.drain(0)
        await self.client.close()

    async def restart(self):
        await self.stop_service()
        await self.start_service()

    async def kill(self):
        """As a restart in which no ending reaches the disk."""
        with self.monkeypatch.context() as patch:
            patch.setattr(TaskRecord, "end", lambda *_: None)
            await self.stop_service()
        await self.start_service()

    async def round(self):
        await self.loop.round()
        await self.loop._outage.ask(Mock())
        await asyncio.sleep(0.01)

    async def end_one(self):
        if waiting := [ending for ending in self.working.values() if not ending.done()]:
            self.rng.choice(waiting).set_result(self.rng.choice(ENDINGS))
        await asyncio.sleep(0.01)

    async def edit_settings(self):
        self.settings_file(self.rng.choice(["broken =", "policy = 'missing.toml'", "# Sound", "# Sound too"]))

    async def route(self):
        task = self.some_task()
        path, body = self.rng.choice(
            [
                ("/api/tasks", {"json": {"task": "Work"}}),
                (f"/api/tasks/{task}/stop", {}),
                (f"/api/tasks/{task}/resume", {}),
                (f"/api/tasks/{task}/resume", {"json": {"answer": "This"}}),
                (f"/api/approvals/{task}/approve", {}),
                (f"/api/approvals/{task}/deny", {}),
                (f"/api/tasks/{task}/reply", {"json": {"text": "Also this"}}),
                (f"/tasks/{task}/reply", {"data": {"text": "And that"}}),
                ("/tasks", {"data": {"task": "Work"}}),
                (f"/tasks/{task}/stop", {}),
                (f"/tasks/{task}/resume", {}),
                (f"/tasks/{task}/answer", {"data": {"answer": "That"}}),
                (f"/approvals/{task}/approve", {}),
                (f"/approvals/{task}/deny", {}),
            ]
        )
        assert (await self.client.post(path, **body)).status < 500

    async def command(self):
        task = self.some_task()
        words = self.rng.choice(
            [("submit", "Work"), ("stop", task), ("approve", task), ("deny", task), ("ls",), ("gc", "--yes")]
        )
        assert "Unexpected" not in (await asyncio.to_thread(self.covey, *words)).err

    async def submit_code(self):
        self.store.enqueue(TaskRequest("code", "Work", repo="shop"))

    async def push(self):
        async def push():
            with suppress(CoveyError):
                await App().push(self.some_task(), Push("fix", None, False, Person("pat")))

        self.terminals.append(asyncio.create_task(push()))

    async def resume_in_a_terminal(self):
        async def resume():
            with suppress(CoveyError):
                task = self.some_task()
                await App().drive(task, FollowUp(Person("pat"), self.rng.choice([None, "More"])))

        self.terminals.append(asyncio.create_task(resume()))

    def some_task(self):
        return self.rng.choice(self.store.ids() or ["none"])

    async def come_to_rest(self, outcome):
        """With a sound install, and no person, every task that is started ends so."""
        self.settings_file("# Mended")
        async with asyncio.timeout(60):
            while any(task.ready or task.phase == "live" for task in self.store.states()):
                await self.round()
                for ending in self.working.values():
                    if not ending.done():
                        ending.set_result(outcome)
        await asyncio.gather(*self.terminals)
        await until(lambda: not self.loop.queue.running)


@pytest.fixture
def world_of(state, offline_covey, settings_file, monkeypatch):
    def make(seed):
        world = World(state, offline_covey, settings_file, monkeypatch, random.Random(f"{SEED} {seed}"))
        monkeypatch.setattr(app_module, "_work", lambda *_: world.work)
        return world

    async def answers(*_):
        return probing.Answer()

    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    monkeypatch.setattr("runner.tasks.push.checkout_of_task", Mock())
    monkeypatch.setattr("runner.tasks.push.under_todays_project", Mock())
    monkeypatch.setattr(Shipment, "ship", lambda *_: asyncio.sleep(0.1))
    monkeypatch.setattr(app_module, "backend_for", lambda *_: Mock())
    monkeypatch.setattr(probing, "_ask", answers)
    monkeypatch.setattr(outage, "FIRST_PAUSE", 0)
    monkeypatch.setattr(queue, "_RETRY_SECONDS", 0)
    return make


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40 if SOAK else 3))
async def test_no_task_is_stranded_run_twice_or_resumed_in_a_loop(world_of, seed):
    world = world_of(seed)
    await world.start_service()
    steps = {world.round: 8, world.end_one: 5, world.route: 8, world.command: 3, world.edit_settings: 1}
    steps |= {world.resume_in_a_terminal: 1, world.restart: 0.3, world.kill: 0.3}
    steps |= {world.submit_code: 1, world.push: 4}
    for step in world.rng.choices(list(steps), list(steps.values()), k=250):
        await step()
    await world.come_to_rest(ENDINGS[2])
    await world.stop_service()

    assert world.store.ids() and not world.overlaps
    for task in world.store.states():
        events = stored_events.stored(world.store.open(task.id).log)
        check_every_start_had_a_reason(events)
        check_no_reply_waits_unseen(events)
        assert task.status == "done" or task.resumable or task.pending_approvals


def check_every_start_had_a_reason(events):
    running, since = False, Counter()
    for event in events:
        if event.type == "task_started":
            reasons = {
                None: True,
                "queued": not since["task_ended"],
                "asked": since["resume_requested"] + since["reply_sent"],
                "news": since["approval_decided"] + since["question_answered"],
                "comeback": since["cause"] and since["comebacks"] < 2 * MAX_COMEBACKS,
            }
            wake = event.data.get("wake")
            assert reasons[wake] and not running and (since["reply_sent"] or not since["done"]), events
            running, since = True, Counter(comebacks=since["comebacks"] + 1 if wake == "comeback" else 0)
        elif event.type == "task_ended":
            running = False
            since.update(cause=bool(event.data["cause"]), done=event.data["status"] == "done")
        since[event.type] += 1


def check_no_reply_waits_unseen(events):
    last_end = max(at for at, event in enumerate(events) if event.type == "task_ended")
    after = [event.type for event in events[last_end:] if event.type in ("reply_sent", "stop_requested")]
    assert after[-1:] != ["reply_sent"], events


async def test_a_task_that_an_outage_keeps_ending_is_resumed_a_bounded_number_of_times(world_of):
    world = world_of(0)
    await world.start_service()
    await world.client.post("/api/tasks", json={"task": "Work"})

    await world.come_to_rest(ENDINGS[2])
    await world.stop_service()

    (task,) = world.store.states()
    assert (task.starts, task.resumable) == (1 + MAX_COMEBACKS, True)


async def test_a_clock_that_is_set_back_after_an_approval_resumes_the_task_once(world_of, monkeypatch):
    world = world_of(0)
    await world.start_service()
    task = (await (await world.client.post("/api/tasks", json={"task": "Work"})).json())["task"]
    await world.come_to_rest(ENDINGS[4])
    await world.client.post(f"/api/approvals/{task}/approve")

    monkeypatch.setattr("runner.store.events.log.time", Mock(time=lambda: time.time() - 3600))
    await world.come_to_rest(ENDINGS[3])
    await world.stop_service()

    assert world.store.open(task).state().starts == 2


async def test_the_limit_of_a_task_is_in_characters(world_of):
    world = world_of(0)
    await world.start_service()
    reply = await world.client.post("/api/tasks", json={"task": "漢" * 400_000})
    await world.stop_service()

    assert reply.status == 201 and len(next(world.store.states()).request.text) == 400_000
