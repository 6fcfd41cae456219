"""From what a person typed to the task or the text that it stands for."""

import sys
from collections.abc import Sequence
from pathlib import Path

from runner.base.errors import UsageError
from runner.base.text import decode
from runner.config.locate import find_state
from runner.store.attachments import MAX_FILE, File, from_a_person, require_room
from runner.store.task_record import TaskRecord
from runner.store.task_request import MAX_TASK_CHARACTERS
from runner.store.tasks import TaskStore


def read_task(text: str) -> str:
    """The task as given, or from stdin where it is `-`."""
    if text != "-":
        return text

    data = sys.stdin.buffer.read(4 * MAX_TASK_CHARACTERS + 4)
    try:
        return decode(data).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UsageError("The task on stdin is not UTF-8 text, or is too long. Save it as UTF-8.") from None


def read_files(paths: Sequence[Path] | None) -> tuple[File, ...]:
    """Of one that is too large, only enough is read for it to be refused."""
    files = []
    for path in paths or ():
        try:
            with path.open("rb") as file:
                files.append(from_a_person(path.name, file.read(MAX_FILE + 1)))
        except OSError as error:
            raise UsageError(f"Cannot attach {path}: {error.strerror}. Name a file.") from None
    require_room(files)
    return tuple(files)


def task_or_last(name: str | None, *, act: str | None = None) -> str:
    """A command that changes something asks before it takes the last task. `act` is its question."""
    if name is not None:
        return name
    from runner.cli.last import last_task

    return last_task(act=act)


def open_task(name: str) -> TaskRecord:
    return TaskStore(find_state()).open(name)
