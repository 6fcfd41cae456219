"""What the index holds of one task, and how that is read from its log."""

import json
import math
import os
import re
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from runner.base.errors import DamagedError, NotFoundError, reason
from runner.base.state import StateDir
from runner.base.stored import digest
from runner.base.text import printable
from runner.store.change import Change, Pushed
from runner.store.check import Check
from runner.store.events.event import from_data
from runner.store.events.spending import SpendSettled
from runner.store.events.task import CheckoutOpened, QuestionAnswered
from runner.store.ledger import to_nano
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import ASKING, LIVE, Approval, TaskState
from runner.views.listing import TaskRow, projects_of
from runner.views.rows import task_row
from runner.views.search import fields_of, marked
from runner.views.waits import Wait, subjects_of

T = TypeVar("T")

QUARTER = 900
"""Spending is summed by the quarter of an hour, since a day begins with one in every time zone."""
_MOST_NANO = 10**15
_AGAIN_SECONDS = 5

SCHEMA = (
    # `stamp` is that of the log as it was read. `until` is when it ended, or infinity if it has not.
    """CREATE TABLE tasks (id TEXT PRIMARY KEY, stamp TEXT, tick INTEGER, fault TEXT, agent TEXT,
        status TEXT, usd REAL, ended REAL, until REAL, has_model INTEGER, concluded REAL) WITHOUT ROWID""",
    "CREATE INDEX tasks_by_tick ON tasks (tick)",
    "CREATE INDEX tasks_by_until ON tasks (until)",
    "CREATE INDEX damaged_tasks ON tasks (id, fault) WHERE fault IS NOT NULL",
    # `result` is the task as `--json` gives it, where only a new line can change that.
    "CREATE TABLE rows (task TEXT PRIMARY KEY, packed BLOB, result BLOB)",
    # All that a task can be found by. A tag that rests on an approval lapses with that.
    "CREATE TABLE tags (tag TEXT, task TEXT, until REAL, PRIMARY KEY (tag, task)) WITHOUT ROWID",
    "CREATE INDEX tags_by_task ON tags (task)",
    # `marked` is what a search goes through, and `said` the same by field, to show why it matched.
    "CREATE TABLE words (task TEXT PRIMARY KEY, marked BLOB)",
    "CREATE TABLE said (task TEXT PRIMARY KEY, fields BLOB)",
    # Enough of each `Wait` to tell whether it still stands, without unpacking a row.
    """CREATE TABLE waits (task TEXT, rank INTEGER, kind TEXT, since REAL, until REAL, project TEXT,
        request INTEGER, checkout BLOB, subject TEXT)""",
    "CREATE INDEX waits_by_task ON waits (task)",
    # `label` has the agent, the project and the model. `parts` has the time and amount of each request.
    "CREATE TABLE spending (task TEXT, quarter INTEGER, label TEXT, nano INTEGER, parts TEXT)",
    "CREATE INDEX spending_by_task ON spending (task)",
    "CREATE INDEX spending_by_quarter ON spending (quarter)",
    """CREATE TABLE sums (quarter INTEGER, label TEXT, nano INTEGER, PRIMARY KEY (quarter, label))
        WITHOUT ROWID""",
    """CREATE TRIGGER spent AFTER INSERT ON spending BEGIN
        INSERT INTO sums VALUES (new.quarter, new.label, new.nano)
            ON CONFLICT (quarter, label) DO UPDATE SET nano = nano + new.nano;
    END""",
    """CREATE TRIGGER forgotten AFTER DELETE ON spending BEGIN
        UPDATE sums SET nano = nano - old.nano WHERE quarter = old.quarter AND label = old.label;
        DELETE FROM sums WHERE quarter = old.quarter AND label = old.label AND nano = 0;
    END""",
)


@cache
def version_for(state: StateDir) -> str:
    """Rows hold host paths, and are what this very code makes of a log."""
    package = Path(__file__).parents[2]
    sources = sorted(path for part in ("store", "views") for path in (package / part).rglob("*.py"))
    return digest(str(state.work), *(str(zlib.crc32(path.read_bytes())) for path in sources))


def tag(*parts: object) -> str:
    """As JSON, which keeps any text whole and apart from the next."""
    return json.dumps(parts)


@dataclass
class Entry:
    id: str
    stamp: str
    fault: str | None = None
    row: TaskRow | None = None
    tags: dict[str, float] = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)
    spending: dict[tuple[int, str], list[tuple[float, int]]] = field(default_factory=dict)
    result: bytes | None = None

    def insert(self, db: sqlite3.Connection, tick: int) -> None:
        figures: tuple[object, ...] = (None,) * 7
        if row := self.row:
            until = row.ended if row.ended and not row.ready else math.inf
            agent, status = json.dumps(row.request.agent), json.dumps(row.status)
            figures = (agent, status, row.cost_usd, row.ended, until, row.request.has_model, row.concluded)
            db.execute("INSERT INTO rows VALUES (?, ?, ?)", (self.id, _packed(row), self.result))
            waits = ((self.id, *_columns(wait)) for wait in row.waits)
            db.executemany("INSERT INTO waits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", waits)
        db.execute(
            "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self.id, self.stamp, tick, self.fault, *figures),
        )
        tags = ((name, self.id, until) for name, until in self.tags.items())
        db.executemany("INSERT INTO tags VALUES (?, ?, ?)", tags)
        if self.words:
            db.execute("INSERT INTO words VALUES (?, ?)", (self.id, marked("\n".join(self.words.values()))))
            db.execute("INSERT INTO said VALUES (?, ?)", (self.id, _compressed(self.words)))
        spending = (
            (self.id, *key, sum(nano for _, nano in parts), json.dumps(parts))
            for key, parts in self.spending.items()
        )
        db.executemany("INSERT INTO spending VALUES (?, ?, ?, ?, ?)", spending)


def _columns(wait: Wait) -> tuple[object, ...]:
    ends = (wait.since, wait.until, printable(wait.project), wait.request, os.fsencode(wait.checkout))
    return (wait.rank, wait.kind, *ends, wait.subject)


def delete(db: sqlite3.Connection, task: str) -> None:
    if db.execute("DELETE FROM tasks WHERE id = ?", (task,)).rowcount:
        for table in ("rows", "tags", "words", "said", "waits", "spending"):
            db.execute(f"DELETE FROM {table} WHERE task = ?", (task,))


def read_entry(record: TaskRecord, stamp: str, log_size: int) -> Entry | None:
    """None while the task is being created or removed."""
    try:
        try:
            task = record.state()
        except (DamagedError, NotFoundError):
            return Entry(record.id, stamp, fault) if (fault := record.damage()) else None
        row = TaskRow.of(task, log_size)
        tags = dict.fromkeys(_tags(task), math.inf) | _asks(row)
        if task.ready and task.lapses and task.lapses > time.time():
            tags[tag("due")] = task.lapses
        if _is_unsettled(record.fold(), task):
            tags |= _to_be_read_again()
        result = None if task.pending_approvals or tag("active") in tags else _compressed(task_row(task))
        return Entry(
            record.id, stamp, task.damage, row, tags, _words(record, task), _spending(record, task), result
        )
    except OSError as error:
        fault = f"cannot be read ({reason(error).partition(' (')[0].rstrip('.')})"
        return Entry(record.id, stamp, fault, tags=_to_be_read_again())
    except (TypeError, ValueError, AttributeError, OverflowError):
        return Entry(record.id, stamp, "has a value of the wrong kind")


def _to_be_read_again() -> dict[str, float]:
    """By the next command, and by the service when that is `due`."""
    return {tag("unsettled"): math.inf, tag("due"): time.time() + _AGAIN_SECONDS}


def _is_unsettled(logged: TaskState, task: TaskState) -> bool:
    """Whether another look may have something to add to its log: an ending, or a receipt."""
    has_open_runs = any(run.ended is None for run in logged.runs.values()) or logged.is_pushing
    return task.status not in LIVE and (logged.status in LIVE or has_open_runs or not logged.is_sealed)


def _tags(task: TaskState) -> Iterator[str]:
    asked = task.request
    yield from (tag("task"), tag("status", task.status), tag("agent", asked.agent), tag("kind", asked.kind))
    yield tag("group", "work" if asked.has_model else "commands")
    if task.status in {*LIVE, "queued"} or task.ready or task.is_push_due or task.is_pushing:
        yield tag("group", "active")
    elif task.status not in {*ASKING, "done"}:
        yield tag("group", "failed")
    if task.status in LIVE:
        yield tag("live")
    if task.status in LIVE or task.ready or task.has_open_steps or task.is_push_due:
        yield tag("active")
    named = {"key": asked.key, "topic": asked.topic, "parent": asked.parent}
    yield from (tag(name, value) for name, value in named.items() if value)
    yield from (tag("request", *request) for request in task.requests)
    yield from (tag("branch", *branch) for branch in task.changes)
    yield from subjects_of(task)
    yield from (tag("checkout", path) for path in task.checkouts)
    yield from (tag("project", name) for name in projects_of(task))


def _asks(row: TaskRow) -> dict[str, float]:
    return {tag("approvals"): max(float(one.expires) for one in row.undecided)} if row.undecided else {}


def _words(record: TaskRecord, task: TaskState) -> dict[str, str]:
    answers = record.log.read(QuestionAnswered) if task.starts > 1 or task.answer else []
    return fields_of(task, (one.answer for one in answers))


def _spending(record: TaskRecord, task: TaskState) -> dict[tuple[int, str], list[tuple[float, int]]]:
    events = record.log.read(CheckoutOpened, SpendSettled) if task.cost_usd else []
    opened = {one.path: one.project or "(none)" for one in events if isinstance(one, CheckoutOpened)}
    # An outer run has no checkout, so it counts for the task's project where there is just one.
    whole, *others = set(opened.values()) or [re.split("[#!]", task.request.topic)[0] or "(none)"]
    projects = {run.id: opened[run.checkout] for run in task.runs.values() if run.checkout in opened}
    found: defaultdict[tuple[int, str, str], list[tuple[float, int]]] = defaultdict(list)
    for one in events:
        if isinstance(one, SpendSettled) and isinstance(one.usd, int | float) and one.usd:
            project = projects.get(one.account, "(several)" if others else whole)
            parts = found[int(one.at // QUARTER), project, one.model or "unknown"]
            parts.append((one.at, max(-_MOST_NANO, min(to_nano(one.usd), _MOST_NANO))))
    return {(quarter, tag(task.request.agent, *rest)): parts for (quarter, *rest), parts in found.items()}


def _packed(row: TaskRow) -> bytes:
    return _compressed(vars(row) | {"requests": [[*key, url] for key, url in row.requests.items()]})


def _compressed(fields: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(fields, default=vars).encode(), 1)


def unpacked(packed: bytes) -> TaskRow:
    fields = json.loads(zlib.decompress(packed))
    for change in fields["changes"]:
        for name, kind in (("head", Pushed), ("begun", Pushed), ("check", Check)):
            change[name] = change[name] and _as(kind, change[name])
    for wait in fields["waits"]:
        wait["pushes_to"] = wait["pushes_to"] and tuple(wait["pushes_to"])
    fields |= {
        "request": _as(TaskRequest, fields["request"]),
        "undecided": tuple(_as(Approval, one) for one in fields["undecided"]),
        "requests": {(project, number): url for project, number, url in fields["requests"]},
        "check": fields["check"] and _as(Check, fields["check"]),
        "changes": tuple(_as(Change, one) for one in fields["changes"]),
        "projects": tuple(fields["projects"]),
        "matches": (),
        "waits": tuple(Wait(**one) for one in fields["waits"]),
    }
    return TaskRow(**fields)


def _as(kind: type[T], fields: dict[str, Any]) -> T:
    return from_data(kind, fields, str)
