"""Start-up times, beside `docker run --rm IMAGE true`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import runner
from runner.base.state import StateDir
from runner.install.recipe import image_tag
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore

ROUNDS = 15
TASKS_ON_RECORD = 1000
COVEY = str(Path(sys.executable).with_name("covey"))


@contextmanager
def scratch_state() -> Iterator[StateDir]:
    """A state directory and empty settings, for this process and its children."""
    with tempfile.TemporaryDirectory() as name:
        Path(name, "covey.toml").touch()
        with mock.patch.dict(os.environ, COVEY_STATE_DIR=f"{name}/state", COVEY_CONFIG=f"{name}/covey.toml"):
            yield StateDir.create(Path(name, "state"))


def add_tasks(state: StateDir, count: int) -> None:
    for number in range(count):
        with TaskStore(state).begin(TaskRequest("run", f"Work on ticket {number}.")) as record:
            record.end(Outcome("done", "Done."))


def command(*argv: str) -> Callable[[], subprocess.CompletedProcess[bytes]]:
    return lambda: subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=True)


def medians(works: list[Callable[[], object]], rounds: int) -> list[float]:
    """In turns, so that other load weighs on all alike, and after one round to warm up."""

    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    samples = [[seconds(work) for work in works] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*samples[1:], strict=True)]


def _through_the_api() -> None:
    if (result := runner.exec(["true"])).exit_code != 0:
        raise RuntimeError(result.error)


def measure() -> list[tuple[str, float, float, float]]:
    works = {
        "a sandbox with its gates running `true`, through the Python API": (_through_the_api, 0.7),
        "`covey exec -- true`": (command(COVEY, "exec", "--", "true"), 2.0),
        "`covey --help`": (command(COVEY, "--help"), 0.4),
        f"`covey ls`, with {TASKS_ON_RECORD:,} tasks": (command(COVEY, "ls"), 1.0),
    }
    with scratch_state() as state:
        add_tasks(state, TASKS_ON_RECORD)
        docker = command("docker", "run", "--rm", image_tag(), "true")
        reference, *ours = medians([docker, *(work for work, _ in works.values())], ROUNDS)
    return [(name, took, reference, works[name][1]) for name, took in zip(works, ours, strict=True)]
