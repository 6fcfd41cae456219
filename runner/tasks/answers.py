"""A person's answer to a task that asked."""

from runner.errors import RefusedError, UsageError
from runner.record.store import TaskRecord


def answer(record: TaskRecord, text: str, by: str) -> None:
    """The task is given the answer when it is next resumed."""
    if not text.strip():
        raise UsageError("The answer is empty. Say what the task should do.")
    record.state()
    with record.log.claim():
        state = record.fold()
        if not state.resumable:
            raise RefusedError(f"Task {record.id} is {state.status} and waits for no answer.")
        record.log.append("question_answered", answer=text, by=by)
