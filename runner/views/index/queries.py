"""What the index can be asked. Every method blocks."""

import json
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from runner.base.state import StateDir
from runner.store.change import Change
from runner.store.events.voice import RequestSeen
from runner.store.ledger import to_usd
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.views.heads import Heads
from runner.views.index.entries import QUARTER, tag, unpacked
from runner.views.index.file import ReplacedError
from runner.views.index.filters import selection
from runner.views.index.keeper import Keeper
from runner.views.index.standing import at_the_heads, not_ended, waiting_tasks
from runner.views.listing import PAGE_SIZE, Filter, Listing, TaskRow
from runner.views.outside import Outside
from runner.views.rows import Json, task_row
from runner.views.search import matches, words_in
from runner.views.waits import Wait

T = TypeVar("T")
Db = sqlite3.Connection

_TITLE_WIDTH = 50
"""So much of a title is in every list."""
_TAGGED = "SELECT task FROM tags WHERE tag = ? AND until > ? ORDER BY task"


class Spend(NamedTuple):
    at: float
    usd: float
    agent: str
    project: str
    model: str


class Some(NamedTuple):
    rows: list[TaskRow]
    total: int


class TaskIndex:
    """A query first takes in what has changed, and waits for unread logs, unless it says otherwise."""

    def __init__(self, state: StateDir, *, follows: bool = False) -> None:
        """The service's index `follows`: after its first look, none costs more for more tasks."""
        self._state = state
        self._keeper = Keeper(state, follows=follows)
        self._active: dict[tuple[str, int], TaskRow] = {}
        self.outside = Outside(state)

    @property
    def unread(self) -> int:
        """How many logs are still to be read, as of the last look."""
        return len(self._keeper.unread)

    def refresh(self, unless_within: float = 0) -> int:
        """Take in what has changed, with no wait for older logs. Returns a figure that rises with changes."""
        self._retried(lambda _: None, looks=time.monotonic() - self._keeper.looked_at >= unless_within)
        return self._keeper.file.tick

    def read_all(self) -> None:
        self._ask(lambda _: None)

    def read_voices(self) -> None:
        """What the service has seen of each project's requests, so that no page has to wait for that."""
        self.outside.now()

    def find(self, *parts: object, looks: bool = True) -> list[TaskRow]:
        """The tasks with this tag, newest first."""
        return self._ask(lambda db: _rows(db, _ids(db, f"{_TAGGED} DESC", tag(*parts), time.time())), looks)

    def get(self, task: str, *, looks: bool = True) -> TaskRow | None:
        return next(iter(self._ask(lambda db: _rows(db, [task]), looks)), None)

    def ended_before(self, moment: float) -> list[str]:
        """The longest ago first, without those that are ready to go on."""
        return self._ask(lambda db: _ids(db, "SELECT id FROM tasks WHERE until < ? ORDER BY until", moment))

    def requests_in(self, project: str, but: Collection[int]) -> dict[int, TaskRow]:
        """By number, the newest task that has opened each request or taken it over."""
        return self._ask(lambda db: _requests_in(db, project, but))

    def results(self, among: Sequence[TaskRow] | None = None) -> list[Json]:
        """Every task, or those of a page, as `--json` gives it, newest first."""
        some = "" if among is None else "WHERE task IN (SELECT value FROM json_each(:ids))"
        query, ids = (
            f"SELECT task, result FROM rows {some} ORDER BY task DESC",
            [row.id for row in among or ()],
        )
        return [
            json.loads(zlib.decompress(result)) if result else task_row(TaskRecord(self._state, task).state())
            for task, result in self._ask(lambda db: db.execute(query, {"ids": json.dumps(ids)}).fetchall())
        ]

    def totals(self) -> list[tuple[str, str, int, float]]:
        """The number and the cost of the tasks that have been read, by agent and status."""
        query = "SELECT agent, status, count(*), total(usd) FROM tasks WHERE agent NOT NULL GROUP BY 1, 2"
        return [(json.loads(agent), json.loads(status), *rest) for agent, status, *rest in self._known(query)]

    def page(self, wanted: Filter, before: str = "", size: int = PAGE_SIZE) -> Listing:
        """Paged by id, so that new tasks do not shift the older pages. It reads only the logs it needs."""
        last = before.encode(errors="replace").decode() or "~"
        if wanted.only_waiting or wanted.status == "attention":
            self.read_all()
            chosen, values = selection(wanted, self._waiting())
        else:
            chosen, values = selection(wanted, None)

        def newest(generation: int) -> tuple[list[TaskRow], int]:
            while True:
                unread = max((task for task in self._keeper.unread if task < last), default="")
                with self._keeper.file.transaction(generation) as db:
                    query = f"SELECT task FROM {chosen} AND task < ? ORDER BY task DESC LIMIT ?"
                    ids = _ids(db, query, *values, last, size + 1)
                    if not unread or (len(ids) > size and ids[-1] > unread):
                        is_whole = len(ids) <= size and not before
                        count = len(ids) if is_whole else _count(db, chosen, *values)
                        return _explained(db, _rows(db, ids), wanted.words), count
                self._keeper.read_more(generation)

        rows, matching = self._retried(newest, looks=True)
        older = rows[size - 1].id if len(rows) > size else None
        total = len(self._keeper.ids)
        return Listing(self._standing(rows[:size]), older, total, self.unreadable(), matching, self.unread)

    # What follows is as of the last look, and only of the logs that have been read.

    def active(self) -> list[TaskRow]:
        """The tasks that are live, ready or have open steps, newest first."""

        def query(db: Db) -> list[TaskRow]:
            found = "SELECT id, tick FROM tags JOIN tasks ON id = task WHERE tag = ? ORDER BY task DESC"
            keys = db.execute(found, (tag("active"),)).fetchall()
            self._active = {key: self._active.get(key) or _rows(db, key[:1])[0] for key in keys}
            return list(self._active.values())

        return self._ask(query, looks=False, waits=False)

    def known(self, tasks: Sequence[str]) -> list[TaskRow]:
        return self._ask(lambda db: _rows(db, tasks), looks=False, waits=False)

    def changed(self, tick: int) -> list[str]:
        """The tasks that have changed since `refresh` gave that figure."""
        return [task for (task,) in self._known("SELECT id FROM tasks WHERE tick > ?", tick)]

    def endings(self, tick: int, after: float) -> list[tuple[float, str]]:
        """When and which of the changed tasks with a model have ended, after that time."""
        return self._known(
            "SELECT concluded, id FROM tasks WHERE tick > ? AND ended AND concluded > ? AND has_model",
            tick,
            after,
        )

    def damaged(self) -> list[tuple[str, str]]:
        """Each task with a damaged log, and what is wrong with that."""
        return self._known("SELECT id, fault FROM tasks WHERE fault IS NOT NULL ORDER BY id DESC")

    def unreadable(self) -> list[str]:
        tasks = self._state.tasks
        return [f"{tasks}/{task}/events.jsonl is damaged: it {fault}." for task, fault in self.damaged()]

    def waiting(self, most: int | None) -> Some:
        """Those that wait for a person: the most urgent kind first, and within it the oldest."""
        ranks = self._waiting()
        tasks = sorted(ranks, key=lambda task: (ranks[task], task))[:most]
        return Some([row for row in self._standing(self.known(tasks)) if row.waits], len(ranks))

    def waits(self, task: TaskState) -> list[Wait]:
        """What it waits for from a person, without what has ended outside its log."""
        return list(self._standing([TaskRow.of(task, 0)])[0].waits)

    def open_requests_in(self, project: str) -> dict[int, TaskRow]:
        """As `requests_in`, without those that the service has seen merged or closed."""
        seen = self.outside.seen(project).requests.copy()
        ended = {number for number, one in seen.items() if one.state != "open"}
        found = self._ask(lambda db: _requests_in(db, project, ended), looks=False, waits=False)
        return dict(zip(found, self._standing(list(found.values())), strict=True))

    def worked_on(self, since: float, most: int | None, *, has_model: bool = True) -> Some:
        """Those that have ended since then or are still to end, newest first."""
        chosen = "tasks WHERE until >= ? AND has_model = ?"

        def ask(db: Db) -> Some:
            ids = _ids(db, f"SELECT id FROM {chosen} ORDER BY +id DESC LIMIT ?", since, has_model, most or -1)
            return Some(_rows(db, ids), _count(db, chosen, since, has_model))

        rows, total = self._ask(ask, looks=False, waits=False)
        return Some(self._standing(rows), total)

    def statuses(self, since: float) -> dict[str, int]:
        """How many of those with a model have each `shown_status`, the most first."""
        query = """SELECT CASE WHEN until > ended THEN '"queued"' ELSE status END, count(*) FROM tasks
            WHERE until >= ? AND has_model GROUP BY 1 ORDER BY 2 DESC, 1"""
        return {json.loads(status): count for status, count in self._known(query, since)}

    def spent_since(self, row: TaskRow, since: float) -> float:
        if row.created >= since:
            return row.cost_usd
        found = self._known("SELECT parts FROM spending WHERE task = ?", row.id)
        return to_usd(sum(nano for (parts,) in found for at, nano in json.loads(parts) if at >= since))

    def spending(self, since: float) -> list[Spend]:
        """Summed by the quarter of an hour."""
        first, sums = int(since // QUARTER), defaultdict[tuple[int, str], int](int)
        for label, parts in self._known("SELECT label, parts FROM spending WHERE quarter = ?", first):
            sums[first, label] += sum(nano for at, nano in json.loads(parts) if at >= since)
        for quarter, label, nano in self._known("SELECT * FROM sums WHERE quarter > ?", first):
            sums[quarter, label] = nano
        return [
            Spend(quarter * QUARTER, to_usd(nano), *json.loads(label))
            for (quarter, label), nano in sums.items()
            if nano
        ]

    def heads(self, seen: Callable[[str, int], RequestSeen | None]) -> Heads:
        def pushed(*branch: str) -> list[Change]:
            changes = (one for row in self.find("branch", *branch, looks=False) for one in row.changes)
            return [one for one in changes if (one.url, one.branch) == branch]

        return Heads(pushed, seen)

    def _waiting(self) -> dict[str, int]:
        sight = self.outside.now()
        return self._ask(lambda db: waiting_tasks(db, sight), looks=False, waits=False)

    def _standing(self, rows: list[TaskRow]) -> list[TaskRow]:
        """With the waits that still stand, and without the verdict on a branch that has moved since."""
        sight = self.outside.now()
        heads = self.heads(sight.request)

        def as_now(row: TaskRow, waits: list[Wait]) -> TaskRow:
            has_moved = row.check and row.changes and (self.unread or any(map(heads.has_moved, row.changes)))
            left = tuple(at_the_heads(row, waits, heads, sight))
            return replace(row, check=None if has_moved else row.check, waits=left)

        def ask(db: Db) -> list[list[Wait]]:
            return [not_ended(db, sight, row.id, row.waits) for row in rows]

        return list(map(as_now, rows, self._ask(ask, looks=False, waits=False)))

    def _known(self, query: str, *values: object) -> list[Any]:
        return self._ask(lambda db: db.execute(query, values).fetchall(), looks=False, waits=False)

    def _ask(self, query: Callable[[Db], T], looks: bool = True, *, waits: bool = True) -> T:
        def work(generation: int) -> T:
            while waits and self._keeper.unread:
                self._keeper.read_more(generation)
            with self._keeper.file.transaction(generation) as db:
                return query(db)

        return self._retried(work, looks=looks)

    def _retried(self, work: Callable[[int], T], *, looks: bool) -> T:
        keeper = self._keeper
        while True:  # It ends, since a file that keeps failing is given up for the copy in memory.
            with suppress(ReplacedError):
                is_current = not looks and keeper.generation == keeper.file.generation
                return work(keeper.generation if is_current else keeper.look())


def _ids(db: Db, query: str, *values: object) -> list[str]:
    return [task for (task,) in db.execute(query, values)]


def _requests_in(db: Db, project: str, but: Collection[int]) -> dict[int, TaskRow]:
    start = tag("request", project, 0).removesuffix("0]")
    found = db.execute(
        "SELECT substr(tag, ?2), max(task) FROM tags WHERE tag > ?1 AND tag < ?1 || ':' GROUP BY tag",
        (start, len(start) + 1),
    ).fetchall()
    numbers = ((int(rest[:-1]), task) for rest, task in found if rest[:-1].isdecimal())
    return {number: _rows(db, [task])[0] for number, task in numbers if number not in but}


def _count(db: Db, chosen: str, *values: object) -> int:
    return int(db.execute(f"SELECT count(*) FROM {chosen}", values).fetchone()[0])


def _explained(db: Db, rows: list[TaskRow], query: str) -> list[TaskRow]:
    def explained(row: TaskRow) -> TaskRow:
        (said,) = db.execute("SELECT fields FROM said WHERE task = ?", (row.id,)).fetchone()
        title = row.request.heading.strip().partition("\n")[0][:_TITLE_WIDTH]
        return replace(row, matches=matches(json.loads(zlib.decompress(said)), words, title))

    return list(map(explained, rows)) if (words := words_in(query)) else rows


def _rows(db: Db, tasks: Sequence[str]) -> list[TaskRow]:
    found = (db.execute("SELECT packed FROM rows WHERE task = ?", (task,)).fetchone() for task in tasks)
    return [unpacked(packed) for (packed,) in filter(None, found)]
