"""A person's choice among a task's tries, in place of the host's."""

from runner.base.errors import RefusedError, UsageError
from runner.store.events.task import TryPicked
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.tasks.refusals import why_not_pick
from runner.tasks.repos import checkout_of_task


def pick(record: TaskRecord, number: int, who: Person) -> None:
    """`number` counts from 1. It blocks."""
    record.state()
    with record.log.claim():
        task = record.fold()
        if why := why_not_pick(task):
            raise RefusedError(why)
        if not 1 <= number <= len(task.checkouts):
            raise UsageError(f"Task {task.id} has no try {number}. Give 1 to {len(task.checkouts)}.")
        if (path := task.checkouts[number - 1]) == task.best:
            return
        checkout_of_task(record.state_dir, task.id, path)  # It raises for one that was removed.
        record.log.append(TryPicked(best=path, who=who))
    record.seal_if_unsealed("ending")
