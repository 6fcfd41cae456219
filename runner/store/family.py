"""The tasks that share one budget: the one that was started, and all that it has queued.

Their own logs stay the only record of what they spend. The first task's folder lists them.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from runner.store.accounts import ROOT, Account, Accounts
from runner.store.events.agent import ChildCreated
from runner.store.events.log import EventCursor, EventLog
from runner.store.events.scope import BudgetNamed
from runner.store.ledger import is_held


class Kin:
    """The accounts of another task of the family."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._cursor = EventCursor(log, *Accounts.EVENTS)
        self.accounts = Accounts()

    @property
    def top(self) -> Account:
        return self.accounts.by_name[ROOT]

    def catch_up(self) -> None:
        for event in self._cursor.new():
            self.accounts.apply(event)

    def has_live_requests(self) -> bool:
        return any(is_held(self._log, id) for id in self.accounts.open)


class Family:
    """As one of its tasks sees it. An instance is for one thread at a time."""

    def __init__(self, tasks: Path, root: str, own: str) -> None:
        self.root = root
        self._tasks, self._own = tasks, own
        self._log = EventLog(tasks / root / "queued.jsonl")
        self._cursor = EventCursor(self._log, ChildCreated)
        self._parents: dict[str, str | None] = {root: None}
        self._kin: dict[str, Kin] = {}

    def claim(self) -> AbstractContextManager[None]:
        """While it is held, no other task of the family reserves money or joins."""
        return self._log.claim()

    def parents(self) -> dict[str, str | None]:
        """By task, the one that queued it."""
        self._parents |= {event.task: event.parent for event in self._cursor.new()}
        return self._parents

    def add(self, task: str, parent: str) -> None:
        if task not in self.parents():
            self._log.append(ChildCreated(parent=parent, key=None, task=task))

    def others(self) -> Iterator[Kin]:
        """Each is up to date."""
        for task in self.parents().keys() - {self._own}:
            if task not in self._kin:
                self._kin[task] = Kin(self._log_of(task))
            self._kin[task].catch_up()
            yield self._kin[task]

    def named(self) -> BudgetNamed | None:
        """The total that a person has last named since the first task was started."""
        figures = (event for task in self.parents() for event in self._log_of(task).read(BudgetNamed))
        return max(reversed(list(figures)), key=lambda event: event.at, default=None)

    def _log_of(self, task: str) -> EventLog:
        return EventLog(self._tasks / task / "events.jsonl")
