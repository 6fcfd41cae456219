"""Ten times the data may cost a page three times as long.

Each sample is the first request to a new application over HTTP, so nothing is cached but the index.
"""

import asyncio
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp.test_utils import TestClient, TestServer

from runner.app import App
from runner.config.settings import Settings
from runner.service.web.site import create_site
from runner.store import jsonl
from runner.store.events.spending import SpendReserved, SpendSettled
from runner.store.events.task import RunEnded, RunStarted, TaskEnded
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.timeline.diffs import colours, looks
from runner.views.index import TaskIndex
from tests.support.changes import Worked
from tests.support.timelines import Task

TARGET = 3.0
SAMPLES = 9
SUB_RUNS = 10
CALLS_PER_TURN = 50
"""Each turn adds its spending to the event log. The largest recording has 100 turns in each sub-run."""

Fill = Callable[[TaskStore, int], tuple[str, str]]
"""Writes that much data. Returns the page's path, and a text that the page must hold."""


def tasks(store: TaskStore, count: int) -> tuple[str, str]:
    for number in range(count):
        with store.begin(TaskRequest("run", f"Work on ticket {number}.")) as record:
            record.log.append(SpendSettled(id="1", account="task", usd=0.01))
            record.log.append(TaskEnded(outcome=Outcome("done", "Done.")))
    return "/tasks", f"Work on ticket {count - 1}."


def report(store: TaskStore, count: int) -> tuple[str, str]:
    _, newest = tasks(store, count)
    return "/", newest


def recording(store: TaskStore, lines: int) -> tuple[str, str]:
    calls = lines // 2 // SUB_RUNS
    ending = {"status": "done", "result": "Fixed.", "error": None, "turns": 1, "tool_calls": calls}
    with store.begin(TaskRequest("run", "A long night.")) as record, record.recording_path.open("wb") as file:
        record.log.append(RunStarted(run="outer", kind="outer"))
        for run in (f"sub-{number}" for number in range(SUB_RUNS)):
            record.log.append(RunStarted(run=run, kind="sub", parent="outer", assignment="Fix it."))
            for call in range(calls):
                label = {"covey_sub_agent": {"dir": "/home/agent/repos/shop-main", "run": run}}
                file.writelines(jsonl.encode(line | label) for line in _call(f"{run}-{call}"))
                if call % CALLS_PER_TURN == 0:
                    record.log.append(SpendReserved(id=f"{run}-{call}", account=run, usd=0.1))
                    record.log.append(SpendSettled(id=f"{run}-{call}", account=run, usd=0.01))
            record.log.append(RunEnded(run=run, **ending))
        record.log.append(RunEnded(run="outer", **ending))
        record.log.append(TaskEnded(outcome=Outcome("done", "Done.")))
    return f"/tasks/{record.id}?tab=record", f"make test-sub-{SUB_RUNS - 1}-{calls - 1}"


def _change(store: TaskStore, files: int, lines: int) -> str:
    """A real checkout, in which a run has written that many Python files of that many lines."""
    with store.begin(TaskRequest("code", "A large change.")) as record:
        work = Worked(Task(record), record.state_dir.root.with_suffix(".remote"), {"README.md": "Shop\n"})
        line = "price_{0}_{1} = total([{1}, 2.5], code='SPRING')  # As the invoice has it.\n"
        texts = ("".join(line.format(file, at) for at in range(lines)) for file in range(files))
        work.edit({f"shop/part_{file:04}.py": text for file, text in enumerate(texts)})
        record.log.append(TaskEnded(outcome=Outcome("done", "Done.")))
    return f"/tasks/{record.id}?tab=changes"


def long_file(store: TaskStore, lines: int) -> tuple[str, str]:
    return _change(store, 1, lines), f"+{lines:,}"


def many_files(store: TaskStore, lines: int) -> tuple[str, str]:
    return _change(store, lines // 10, 10), f"+{lines:,}"


def _call(name: str) -> list[dict[str, Any]]:
    use = {"type": "tool_use", "id": name, "name": "Bash", "input": {"command": f"make test-{name}"}}
    result = {"type": "tool_result", "tool_use_id": name, "content": "a line of output\n" * 20}
    return [
        {"type": "assistant", "message": {"id": name, "content": [use]}},
        {"type": "user", "message": {"content": [result]}},
    ]


async def _first_request(settings: Settings, path: str, expected: str) -> float:
    (index := TaskIndex(settings.state, follows=True)).read_all()  # As the service does when it starts.
    looks._looks.clear()
    colours._known.clear()
    server = TestServer(create_site(lambda: App(settings), settings.service, "token", index))
    async with TestClient(server, headers={"Authorization": "Bearer token"}) as client:
        start = time.perf_counter()
        page = await (await client.get(path)).text()
        seconds = time.perf_counter() - start
    if expected not in page:
        raise RuntimeError(f"{path} does not show {expected!r}.")
    return seconds


def _compare(fill: Fill, size: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        cases = []
        for amount in (size, size // 10):
            settings = Settings(state_dir=Path(scratch) / str(amount))
            cases.append((settings, *fill(TaskStore(settings.state), amount)))
        # In turns, so that other load on the machine weighs on both alike. It can only add time.
        samples = [[asyncio.run(_first_request(*case)) for case in cases] for _ in range(SAMPLES)]
    large, small = map(min, zip(*samples, strict=True))
    return large, small


def measure() -> list[tuple[str, float, float, float]]:
    """The work, its seconds with all the data and with a tenth, and the highest ratio that passes."""
    return [
        ("list of 10,000 tasks", *_compare(tasks, 10_000), TARGET),
        ("morning report of 10,000 tasks", *_compare(report, 10_000), TARGET),
        ("first screen of a 100,000-line recording", *_compare(recording, 100_000), TARGET),
        ("first page of a 50,000-line diff in one file", *_compare(long_file, 50_000), TARGET),
        ("first page of a 50,000-line diff in 5,000 files", *_compare(many_files, 50_000), TARGET),
    ]
