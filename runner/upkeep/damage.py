"""Finds the damaged files of a state directory, and says what each affects."""

import glob
import heapq
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import read_record
from runner.checkout.core.layout import RECORD, load_checkout
from runner.store import jsonl
from runner.store.ledger import Day
from runner.store.task_record import TaskRecord
from runner.store.tasks import TaskStore
from runner.views.index import TaskIndex

_NEWEST = 50
_UNREADABLE = "cannot be read"
_ONE_CHECKOUT = "Its checkout cannot be listed, applied or pushed from. The files in it are kept."
# The rest of what is stored, by where it lies.
_RECORDS = {
    "work/*/checkouts/*/manifest.json": _ONE_CHECKOUT,
    "work/*/checkouts/*/setup.json": _ONE_CHECKOUT,
    "work/*/checkouts/*/pushes.json": "Its checkout cannot push until the file is restored or removed.",
    "branches/*.json": "The runner cannot push to that branch again, since it does not know it for its own.",
    "snapshots/*/snapshot.json": "The environment is prepared anew at its next use.",
    "service/webhook.json": "The service may tell the webhook something twice, or not at all.",
    "service/users.json": "No named user can sign in. The service's own token works.",
    "receipts/key.json": "Nothing is pushed until it is restored, or `covey key --rotate` replaces it.",
}
_LOGS = {
    "tasks/*/recording.jsonl": "The task's timeline lacks some steps.",
    "receipts/[0-9]*.json": "That receipt is not valid, and `covey verify --all` fails at it.",
    "install.jsonl": "The exported events lack one that belongs to no task.",
    "service/triggers/*.jsonl": "A label or a comment that was handled may start its work again.",
    "agents/*/created.jsonl": "A key of covey:create_task may get a second task.",
    "agents/*/heartbeats/*.jsonl": "The heartbeat may fire while its last task is still at work.",
}


@dataclass(frozen=True)
class Damage:
    path: Path
    fault: str
    effect: str

    def __str__(self) -> str:
        return f"{self.path} is damaged: it {self.fault}. {self.effect}"


def of_task(record: TaskRecord, fault: str) -> Damage:
    effect = (
        f"The status and cost of task {record.id} are in doubt, so the service does not start it and "
        "`covey gc` keeps its work. Restore the file, or remove its folder to let the task go."
    )
    return Damage(record.log.path, fault, effect)


def of_checkouts(state: StateDir, owner: str = "*") -> Iterator[Damage]:
    for store in sorted(state.work.glob(f"{owner}/checkouts/*")):
        try:
            load_checkout(state, store.parents[1].name, store.name)
        except DamagedError:
            yield Damage(store / RECORD, _UNREADABLE, f"{_ONE_CHECKOUT} Restore the file.")


def of_ledgers(state: StateDir, date: str | None = None) -> Iterator[Damage]:
    """Those of one day, which is today by default."""
    date = date or time.strftime("%Y-%m-%d", time.gmtime())
    for path in sorted(state.root.glob(f"agents/*/ledger/{date}.jsonl")):
        day = Day(path.parent, path.stem)
        try:
            day.catch_up()
        except DamagedError:
            day.is_damaged = True
        if day.is_damaged or not path.stat().st_size:
            yield Damage(path, "lacks lines", "That day's spending is counted from the tasks' own logs.")


def of_newest(state: StateDir) -> list[Damage]:
    """That of today's ledgers and of the newest checkouts. It costs little however many there are."""
    names = os.listdir(state.work) if state.work.is_dir() else []
    owners = heapq.nlargest(_NEWEST, names, key=lambda name: (name[0].isdigit(), name))  # Tasks' ids first.
    return [*(one for owner in owners for one in of_checkouts(state, glob.escape(owner))), *of_ledgers(state)]


def find_damage(state: StateDir, *, thorough: bool = False) -> list[Damage]:
    """What `gc` and the service rest on. A `thorough` one reads every record and log, which takes longer."""
    found: list[Damage] = []
    if thorough:
        for _ in TaskStore(state).states(lambda record, fault: found.append(of_task(record, fault))):
            pass
    else:
        (index := TaskIndex(state)).read_all()
        found += [of_task(TaskRecord(state, task), fault) for task, fault in index.damaged()]
    found += [*of_checkouts(state), *of_ledgers(state, "*" if thorough else None)]
    return [*found, *_the_rest(state)] if thorough else found


def _the_rest(state: StateDir) -> Iterator[Damage]:
    for pattern, effect in _RECORDS.items():
        for path in sorted({*state.root.glob(pattern), *state.shared.glob(pattern)}):
            try:
                read_record(path)
            except DamagedError:
                yield Damage(path, _UNREADABLE, effect)
    for pattern, effect in _LOGS.items():
        for path in sorted(state.root.glob(pattern)):
            if any(jsonl.parse(line) is None for line, _ in jsonl.lines(path, unfinished=True)):
                yield Damage(path, "has a line that cannot be read", effect)
