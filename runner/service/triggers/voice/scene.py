"""One project's conversations at one moment, and the facts about each. It blocks."""

import math
from collections.abc import Callable, Iterable
from functools import cache, partial

from runner.base.stored import digest
from runner.config.settings import Project, Settings
from runner.service.triggers.voice.book import Book
from runner.service.triggers.voice.facts import Facts
from runner.service.triggers.voice.outbox import Item
from runner.service.triggers.voice.quoting import judge_of, publishable
from runner.store.task_state import TaskState
from runner.views.index import TaskIndex
from runner.views.listing import TaskRow

Quotations = dict[tuple[object, ...], str | None]


class Scene:
    def __init__(self, settings: Settings, project: Project, book: Book, index: TaskIndex) -> None:
        self.settings, self.project, self._book = settings, project, book
        self.row = cache(partial(index.get, looks=False))
        self.find = cache(partial(index.find, looks=False))
        self._heads = index.heads(
            lambda name, number: book.requests.get(number) if name == project.name else None
        )

    def family(self, task: str) -> list[TaskRow]:
        """The task first, and then all below it. Empty where it is not on record."""
        if not (row := self.row(task)):
            return []
        return [row, *(one for child in reversed(self.find("parent", task)) for one in self.family(child.id))]

    def items_on(self, tasks: Iterable[str]) -> set[Item]:
        """Those whose status may speak of these tasks, or of their branches."""
        rows = list(filter(None, map(self.row, tasks)))
        rows += [
            mate for row in rows for one in row.changes for mate in self.find("branch", one.url, one.branch)
        ]
        found: set[str] = set()
        while rows:
            if (row := rows.pop()).id not in found:
                found.add(row.id)
                rows += filter(None, [self.row(row.request.parent or "")])
        return {self._book.home_of(task) for task in found if task in self._book.demands}

    def next_expiry(self, item: Item) -> float:
        """When its status changes with no new line in any log."""
        rows = (row for task in self._book.tasks[item] for row in self.family(task))
        return min((approval.expires for row in rows for approval in row.pending), default=math.inf)

    def stamp(self, item: Item) -> str:
        """It changes whenever the status of the item may have."""
        book, tasks = self._book, [task for task in self._book.tasks[item] if self.row(task)]
        parts: list[object] = [
            (len(book.demands[task]), (stop := book.stops.get(task)) and stop.at) for task in tasks
        ]
        for row in (row for task in tasks for row in self.family(task)):
            latest = list(map(self._heads.latest, row.changes))
            numbers = [*(number for _, number in row.requests), *(one.request or 0 for one in latest)]
            parts += [
                row.id,
                row.log_size,
                len(row.pending),
                [(one.commit, one.check and one.check.counts) for one in latest],
            ]
            parts += [book.requests[number].at for number in numbers if number in book.requests]
        return digest(repr(parts))

    def facts(self, task: TaskState, account: Callable[[], str | None], known: Quotations) -> Facts:
        """`known` keeps what the guards have decided, since that can take calls to a forge."""
        book, project, judge = self._book, self.project, judge_of(self.settings, task)
        root = task.request.root if self.row(task.request.root) else task.id
        home, demands = book.home_of(task.id), book.demands[task.id]

        def quotation(item: Item, text: str) -> str | None:
            if judge is None or any(demand.is_internal for demand in demands):
                return None
            if (key := (task.id, task.ended, item, text)) not in known:
                known[key] = publishable(judge, project, item, text)
            return known[key]

        return Facts(
            settings=self.settings,
            project=project,
            task=task,
            home=home,
            demands=demands,
            queued=self.family(task.id)[1:],
            cost=task.cost_usd + sum(row.cost_usd for row in self.family(root) if row.id != task.id),
            earlier=[row for one in book.tasks[home] if one != task.id and (row := self.row(one))],
            heads=self._heads,
            requests=book.requests,
            stop=book.stops.get(task.id),
            budget=judge.policy.budget if judge else None,
            mention=(project.triggers and project.triggers.mention) or f"@{account()}",
            publishable=quotation,
        )
