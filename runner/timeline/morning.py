"""The morning report: what waits for a person, what was worked on, and what it cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from typing import Any

from runner.base.text import iso_time, one_line
from runner.store.task_request import TaskKind
from runner.store.task_state import Status
from runner.timeline.words import headline, without_retry
from runner.views.faults import Faults
from runner.views.index import Some, Spend, TaskIndex
from runner.views.listing import TaskRow
from runner.views.results import CheckResult, check_result
from runner.views.waits import WaitKind

DEFAULT_SINCE = "24h"


@dataclass
class Waiting:
    """One thing that a task waits for from a person, with the next step as a command or a link."""

    kind: WaitKind
    reason: str
    command: str | None
    url: str | None


@dataclass
class Entry:
    """A task in the report."""

    task: str
    status: Status
    agent: str
    kind: TaskKind
    text: str
    cost_usd: float
    check: CheckResult | None
    requests: list[str]
    approvals: list[str]
    question: str | None
    error: str | None
    waits_for: str | None
    title: str
    waits: list[Waiting]
    cost_since_usd: float


@dataclass
class Report:
    """What waits, what was worked on since a time, and the dollars spent since then.

    `holds` says why the service cannot start tasks, and `troubles` by project why its forge is not heard.
    """

    since: str
    waiting: list[Entry]
    tasks: list[Entry]
    cost_usd: float
    by_day: dict[str, float]
    by_agent: dict[str, float]
    by_project: dict[str, float]
    by_model: dict[str, float]
    by_status: dict[str, int]
    holds: list[str]
    troubles: dict[str, str]


@dataclass(frozen=True)
class Morning:
    since: float
    waiting: Some
    """Of any age, the most urgent first."""
    tasks: Some
    commands: Some
    """Shells, commands and checks, which are no agent's work."""
    statuses: dict[str, int]
    spent: dict[str, float]
    """By task, the part of its cost that falls into the report's time."""
    spending: list[Spend]
    unreadable: list[str]
    unread: int
    """How many older tasks it lacks, while the index is being made."""
    faults: Faults

    @property
    def is_clear(self) -> bool:
        return not (self.waiting.total or self.faults.holds or self.faults.troubles)

    @property
    def cost_usd(self) -> float:
        return round(sum(spend.usd for spend in self.spending), 9)

    @property
    def holds(self) -> dict[str, list[TaskRow]]:
        """By reason, the tasks that the service holds back. A cause may hold many, or none yet."""
        held = defaultdict[str, list[TaskRow]](
            list, {without_retry(one_line(why, 600)): [] for why in self.faults.holds}
        )
        for row in self.waiting.rows:
            for wait in row.waits:
                if wait.kind == "held":
                    held[without_retry(wait.reason)].append(row)
        return dict(held)

    @property
    def asking(self) -> list[TaskRow]:
        """Those that wait for more than the end of a hold."""
        return [row for row in self.waiting.rows if row.waits[0].kind != "held"]

    def by(self, what: str) -> dict[str, float]:
        """Dollars by agent, project or model, the largest first."""
        sums = _summed((getattr(spend, what), spend.usd) for spend in self.spending)
        return dict(sorted(sums.items(), key=lambda item: -item[1]))

    @property
    def by_day(self) -> dict[str, float]:
        """In the host's time zone, with the days in between on which nothing was spent."""
        sums = _summed((str(date.fromtimestamp(spend.at)), spend.usd) for spend in self.spending)
        if not sums:
            return {}
        first, last = date.fromisoformat(min(sums)), date.fromisoformat(max(sums))
        days = (str(first + timedelta(number)) for number in range((last - first).days + 1))
        return {day: sums.get(day, 0.0) for day in days}

    def as_json(self) -> dict[str, Any]:
        def entries(rows: Iterable[TaskRow]) -> list[Entry]:
            return [_entry(row, self.spent[row.id]) for row in rows]

        report = Report(
            iso_time(self.since),
            entries(self.waiting.rows),
            entries(sorted((*self.tasks.rows, *self.commands.rows), key=lambda row: row.id, reverse=True)),
            self.cost_usd,
            self.by_day,
            self.by("agent"),
            self.by("project"),
            self.by("model"),
            self.statuses,
            list(self.holds),
            dict(self.faults.troubles),
        )
        return asdict(report)


def morning_of(
    index: TaskIndex, since: float, most: int | None = None, faults: Faults | None = None
) -> Morning:
    """With `most`, it has so many tasks of each kind, and does not wait for logs that are still unread."""
    if most is None:
        index.read_all()
    else:
        index.refresh()
    unread = index.unread
    found = (index.waiting(most), index.worked_on(since, most), index.worked_on(since, most, has_model=False))
    spent = {row.id: index.spent_since(row, since) for some in found for row in some.rows}
    return Morning(
        since,
        *found,
        index.statuses(since),
        spent,
        index.spending(since),
        index.unreadable(),
        unread,
        faults or Faults(),
    )


def _summed(amounts: Iterable[tuple[str, float]]) -> dict[str, float]:
    sums: defaultdict[str, float] = defaultdict(float)
    for name, usd in amounts:
        sums[name] += usd
    return {name: round(usd, 9) for name, usd in sums.items()}


def _entry(row: TaskRow, spent: float) -> Entry:
    return Entry(
        task=row.id,
        status=row.status,
        agent=row.request.agent,
        kind=row.request.kind,
        text=row.request.text,
        cost_usd=row.cost_usd,
        check=check_result(row.id, row.check) if row.check else None,
        requests=list(row.requests.values()),
        approvals=[approval.id for approval in row.pending],
        question=row.question,
        error=row.error,
        waits_for=row.waits_for,
        title=headline(row.request.heading),
        waits=[Waiting(one.kind, one.reason, one.command or None, one.url or None) for one in row.waits],
        cost_since_usd=spent,
    )
