"""What the triggers cost on GitHub, and how soon they act, with a long history of pull requests."""

import asyncio
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import requests

from bench.startup import COVEY, scratch_state
from runner.app import App
from runner.base.background import alongside
from runner.base.state import StateDir
from runner.base.threads import in_thread
from runner.config.load import load_settings
from runner.demo.script import say
from runner.demo.scripted_api import ScriptedModel
from runner.service.triggers import schedule
from runner.store.events.task import RequestOpened
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.views.index import TaskIndex
from tests.support.forge_github import GitHubServer
from tests.support.forge_server import ACCOUNT, TOKEN, Note
from tests.support.git import make_repo

OPEN, CLOSED = 50, 1000
MAX_CALLS, MAX_SECONDS = 500, 3.0
CALL_SECONDS = 0.1
RESTARTS = 3
SECRET = "a made-up secret"
_STEP_SECONDS = 10


def measure() -> Iterator[tuple[str, float, float | None, float]]:
    for way, has_webhook in (("polling", False), ("a webhook", True)):
        with _history(has_webhook) as (state, forge):
            asyncio.run(_idle_hour())
            yield f"counted calls in the first idle hour, with {way}", _counted(forge), MAX_CALLS, 1
            yield "the same with each 304", len(forge.calls), None, 0
        with _history(has_webhook) as (state, forge):
            forge.delay = CALL_SECONDS
            first, *later = (_label_to_task(state, forge, has_webhook) for _ in range(1 + RESTARTS))
            yield f"from a label to its task at the first start, with {way}", first, None, 0
            yield "the same after a restart", statistics.median(later), MAX_SECONDS, 1


def _counted(forge: GitHubServer) -> int:
    if len({call.path for call in forge.calls if call.path.endswith("/reviews")}) != OPEN:
        raise RuntimeError("Not every open request was watched.")
    return sum(call.is_counted for call in forge.calls)


@contextmanager
def _history(has_webhook: bool) -> Iterator[tuple[StateDir, GitHubServer]]:
    """Each request has a task of its own, and each open one a comment and a check."""
    with (
        scratch_state() as state,
        GitHubServer().serving() as forge,
        ScriptedModel() as model,
        mock.patch.dict(os.environ, SHOP_TOKEN=TOKEN, HOOK_SECRET=SECRET),
        mock.patch.dict(os.environ, ANTHROPIC_API_KEY="made-up", ANTHROPIC_BASE_URL=model.url),
    ):
        model.on("Wrong total", say("Done."))
        forge.repo = make_repo(state.root.with_name("shop.git"), {"a": "a"}, bare=True)
        for number in range(CLOSED + OPEN):
            request = forge.add("Fix", source=f"fix-{number}", author=ACCOUNT, jobs={"test": "success"})
            request.notes.append(Note("reader", "Nice."))
            request.state, request.commit = "merged" if number < CLOSED else "open", "a"
            request.updated = "2020-01-01T00:00:00Z"
            with TaskStore(state).begin(TaskRequest("run", f"Work on ticket {number}.")) as record:
                record.log.append(RequestOpened(project="shop", number=request.number, url=forge.origin))
                record.end(Outcome("done", "Done."))
        webhook = ', secret_env = "HOOK_SECRET"' if has_webhook else ""
        Path(os.environ["COVEY_CONFIG"]).write_text(
            f'[projects.shop]\nurl = "{forge.clone_url}"\nforge = "github"\ntoken_env = "SHOP_TOKEN"\n'
            f'triggers = {{ label = "agent", mention = "@covey"{webhook} }}'
        )
        yield state, forge


async def _idle_hour() -> None:
    """The service's schedule, under a clock that is put forward whenever it has nothing to do."""
    app, skipped, busy = App(load_settings()), 0.0, 0
    wall, steady = time.time, time.monotonic

    async def counting(*work: Any) -> Any:
        nonlocal busy
        busy += 1
        try:
            return await in_thread(*work)
        finally:
            busy -= 1

    with (
        mock.patch.object(schedule, "in_thread", counting),
        mock.patch.multiple(time, time=lambda: wall() + skipped, monotonic=lambda: steady() + skipped),
    ):
        async with alongside(schedule.Schedule(lambda: app, TaskIndex(app.state), lambda: None).run()):
            end = time.monotonic() + 3600
            while time.monotonic() < end:
                await asyncio.sleep(0.01)
                skipped += 0 if busy else _STEP_SECONDS


def _label_to_task(state: StateDir, forge: GitHubServer, has_webhook: bool) -> float:
    """From the moment that the service listens. A label for a poll to find is put on before that."""
    tasks = TaskStore(state)
    known = set(tasks.ids())
    if not has_webhook:
        forge.add("Wrong total").label("agent", "maintainer")
    with subprocess.Popen([COVEY, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as service:
        try:
            url = service.stderr.readline().split()[-1]
            began = time.perf_counter()
            if has_webhook:
                (issue := forge.add("Wrong total")).label("agent", "maintainer")
                headers, body = forge.webhook(SECRET, "maintainer", issue)
                requests.post(f"{url}/hooks/shop", body, headers=headers, timeout=10).raise_for_status()
            while not set(tasks.ids()) - known:
                if time.perf_counter() - began > 60:
                    raise RuntimeError("The label started nothing.")
                time.sleep(0.05)
            return time.perf_counter() - began
        finally:
            service.terminate()
