"""A task's tries, in the order in which a person would consider them."""

from dataclasses import dataclass

from runner.base.verdicts import VERDICTS
from runner.store.check import Check
from runner.store.run_state import RunState
from runner.store.task_state import LIVE, Status, TaskState


@dataclass(frozen=True)
class Try:
    number: int
    checkout: str
    is_chosen: bool
    status: Status
    run: RunState | None
    """Its latest."""
    check: Check | None
    cost_usd: float

    @property
    def files(self) -> int | None:
        """How many it has changed. None until that is known."""
        lists = self.run.changes if self.run and self.status not in LIVE else None
        return len(lists.changed_files) + len(lists.deleted) if lists else None


def ranked_tries(task: TaskState) -> list[Try]:
    """The chosen one first. They keep their places while they run, so that nothing moves under a reader."""
    if task.request.tries < 2:
        return []
    tries = [_try(task, number, path) for number, path in enumerate(task.checkouts, 1)]
    return sorted(tries, key=_rank) if task.best else tries


def _try(task: TaskState, number: int, path: str) -> Try:
    runs = [run for run in task.runs.values() if (run.kind, run.checkout) == ("sub", path)]
    last, check = runs[-1] if runs else None, task.current_checks.get(path)
    status = last.status if last else task.status
    return Try(number, path, path == task.best, status, last, check, sum(run.cost_usd for run in runs))


def _rank(one: Try) -> tuple[bool, bool, int]:
    return not one.is_chosen, not one.files, one.check.rank if one.check else VERDICTS.index("not_run")
