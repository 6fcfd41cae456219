"""Ten times the events or tasks, beside a tenth of them."""

from collections.abc import Callable

from bench.startup import add_tasks, medians, scratch_state
from runner.base.state import StateDir
from runner.store.events.decisions import Egress
from runner.store.events.spending import SpendSettled
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore

TARGET = 12.0


def _fold_events(state: StateDir, count: int) -> Callable[[], object]:
    store = TaskStore(state)
    with store.begin(TaskRequest("run", "A long night.")) as record:
        for number in range(count // 2):
            record.log.append(SpendSettled(id=str(number), account="task", usd=0.01))
            record.log.append(Egress(run="outer", host="x.test", port=443, allowed=False))
        record.end(Outcome("done"))
    return lambda: store.open(record.id).state()


def _fold_tasks(state: StateDir, count: int) -> Callable[[], object]:
    add_tasks(state, count)
    return lambda: sum(1 for _ in TaskStore(state).states())


def measure() -> list[tuple[str, float, float, float]]:
    rows = []
    for what, prepare, count in (("events of a task", _fold_events, 100_000), ("tasks", _fold_tasks, 10_000)):
        with scratch_state() as large, scratch_state() as small:
            ours, tenth = medians([prepare(large, count), prepare(small, count // 10)], 7)
        rows.append((f"the state of {count:,} {what}", ours, tenth, TARGET))
    return rows
