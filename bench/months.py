"""A real `covey serve` on months of tasks, beside one on a tenth of them."""

import json
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import requests

from bench.startup import COVEY, scratch_state
from runner.base.state import StateDir
from runner.demo.script import say
from runner.demo.scripted_api import ScriptedModel
from runner.store import jsonl
from runner.store.events.decisions import Egress
from runner.store.events.spending import SpendReserved, SpendSettled
from runner.store.events.task import RunEnded, RunStarted
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore

TASKS = 20_000
EVENTS = 100
DAYS = 80
"""Within the default retention, or the service would be busy removing tasks."""
ROUNDS = 5
IDLE_SECONDS = 10
TEXT = "Mend the total of the cart, which leaves out the first price."


class Figures(NamedTuple):
    first_task: float
    first_page: float
    memory: int
    idle_cpu: float
    """The seconds of processor time in each second."""


NAMES = ("to the first task's start", "the first page", "peak memory", "processor time in an idle second")
LIMITS = Figures(2.0, 0.3, 150_000_000, 0.01)


def _add_history(state: StateDir, count: int) -> None:
    """One task is written as the runner would. The others are copies, spread over the days."""
    with TaskStore(state).begin(TaskRequest("run", TEXT)) as record:
        record.log.append(RunStarted(run="outer", kind="outer"))
        for number in range((EVENTS - 4) // 3):
            record.log.append(SpendReserved(id=f"{number:x}", account="outer", usd=0.1))
            record.log.append(SpendSettled(id=f"{number:x}", account="outer", usd=0.01, model="large"))
            record.log.append(Egress(run="outer", host="packages.test", port=443, allowed=True))
        record.log.append(RunEnded(run="outer", status="done", result="", error=None, turns=9, tool_calls=9))
        record.end(Outcome("done", "Mended."))
    events = [json.loads(line) | {"at": 0} for line in record.log.path.read_bytes().splitlines()]
    log, now = b"".join(map(jsonl.encode, events)), time.time()
    for number in range(1, count):
        at = now - DAYS * 86400 * number / count
        folder = state.tasks / f"{datetime.fromtimestamp(at, UTC):%Y%m%d-%H%M%S}-{number:06x}"
        folder.mkdir()
        (folder / "events.jsonl").write_bytes(log.replace(b'"at":0', b'"at":%.3f' % at))
        os.utime(folder / "events.jsonl", (at, at))


class _Start(NamedTuple):
    pid: int
    url: str
    first_task: float
    first_page: float


@contextmanager
def _service(state: StateDir) -> Iterator[_Start]:
    """Once a task that was queued before its start has ended. The page is asked for as soon as it listens."""
    task = TaskStore(state).enqueue(TaskRequest("run", "Say that it is done."))
    env, began = os.environ | {"COVEY_STATE_DIR": str(state.root)}, time.time()
    with subprocess.Popen(
        [COVEY, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True, env=env
    ) as service:
        try:
            url = next(line for line in service.stderr if line.startswith("Listening")).split()[-1]
            threading.Thread(target=service.stderr.read, daemon=True).start()
            first_page = _page_seconds(state, url + "/")
            while not task.fold().ended:
                if time.time() > began + 180:
                    raise RuntimeError(f"The task has not ended: {task.fold().waits_for}")
                time.sleep(0.1)
            if task.fold().status != "done":
                raise RuntimeError(task.fold().outcome.error)
            yield _Start(service.pid, url, task.fold().started - began, first_page)
        finally:
            service.terminate()


def _page_seconds(state: StateDir, url: str) -> float:
    headers = {"Authorization": f"Bearer {(state.service / 'token').read_text().strip()}"}
    began = time.perf_counter()
    page = requests.get(url, headers=headers, timeout=1800).text
    seconds = time.perf_counter() - began
    if TEXT not in page:
        raise RuntimeError(f"{url} shows no task.")
    return seconds


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def _peak_memory(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def _with_no_index(state: StateDir) -> tuple[float, float, float, float]:
    began = time.perf_counter()
    with _service(state) as start:
        _page_seconds(state, start.url + "/api/report")  # It waits until every log is read.
        read = time.perf_counter() - began
        return start.first_task, start.first_page, read, _page_seconds(state, start.url + "/tasks?q=mended")


def _sample(state: StateDir) -> Figures:
    with _service(state) as start:
        time.sleep(1)
        before = _cpu_seconds(start.pid)
        time.sleep(IDLE_SECONDS)
        idle = (_cpu_seconds(start.pid) - before) / IDLE_SECONDS
        return Figures(start.first_task, start.first_page, _peak_memory(start.pid), idle)


def _medians(samples: tuple[Figures, ...]) -> Figures:
    return Figures(*map(statistics.median_low, zip(*samples, strict=True)))


def measure() -> list[tuple[str, float, float | None, float | None]]:
    with (
        scratch_state() as large,
        scratch_state() as small,
        ScriptedModel() as model,
        mock.patch.dict(os.environ, ANTHROPIC_API_KEY="made-up", ANTHROPIC_BASE_URL=model.url),
    ):
        model.on("it is done", lambda _: say("Done."))
        _add_history(large, TASKS)
        _add_history(small, TASKS // 10)
        os.sync()  # Or the service's first sync would wait for these files.
        first, _ = _with_no_index(large), _with_no_index(small)
        # In turns, so that other load weighs on both alike.
        samples = [(_sample(large), _sample(small)) for _ in range(ROUNDS)]
    ours, tenth = map(_medians, zip(*samples, strict=True))
    rows = []
    for name, figure, limit, smaller in zip(NAMES, ours, LIMITS, tenth, strict=True):
        rows += [(f"{name}, with {TASKS:,} tasks", figure, limit, 1), ("beside a tenth", figure, smaller, 2)]
    names = [f"with no index yet: {name}" for name in (*NAMES[:2], "until every log is read")]
    names.append("a search that goes through every task")
    return rows + [(name, figure, None, None) for name, figure in zip(names, first, strict=True)]
