"""Takes a task off the list of what waits for a person. Nothing of it is removed, and it can still go on."""

from runner.base.errors import RefusedError
from runner.store.events.task import TaskDismissed
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.views.waits import waits_of


def dismiss(record: TaskRecord, who: Person) -> None:
    record.state()  # So that a task whose runner has died is seen as lost.
    with record.log.claim():
        waits = waits_of(task := record.fold())
        if any(wait.can_be_dismissed for wait in waits):
            record.log.append(TaskDismissed(who=who))
        elif waits and waits[0].kind == "approval":
            raise RefusedError(f"Task {task.id} waits for an approval. Approve or deny that.")
        elif waits:
            raise RefusedError(f"Task {task.id} is still to be started. Stop it, if nobody needs it.")
        elif not task.dismissed:
            raise RefusedError(f"Task {task.id} waits for nobody, so there is nothing to dismiss.")
