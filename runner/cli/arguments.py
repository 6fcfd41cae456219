"""From what a person typed to the task or the text that it stands for."""

import sys

from runner.base.errors import UsageError
from runner.base.text import decode
from runner.config.locate import find_state
from runner.store.task_request import MAX_TASK_CHARACTERS
from runner.store.tasks import TaskRecord, TaskStore


def read_task(text: str) -> str:
    """The task as given, or from stdin where it is `-`."""
    if text != "-":
        return text

    data = sys.stdin.buffer.read(4 * MAX_TASK_CHARACTERS + 4)
    try:
        return decode(data).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UsageError("The task on stdin is not UTF-8 text, or is too long. Save it as UTF-8.") from None


def open_task(name: str) -> TaskRecord:
    return TaskStore(find_state()).open(name)
