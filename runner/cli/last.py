"""The task that a command takes where none is named."""

import sys
import time
from collections.abc import Iterator

import typer

from runner.base.errors import UsageError
from runner.base.text import duration, one_line
from runner.cli.common import note
from runner.config.locate import find_state
from runner.store.people import at_the_terminal
from runner.views.index import TaskIndex
from runner.views.listing import Filter, TaskRow

_MOST_PAGES = 20


def last_task(*, act: str | None = None) -> str:
    """The newest task with a model that this user has started at a terminal.

    A command that only reads takes anyone's where there is none. One that will `act` takes nobody else's,
    and asks first, so that a script whose id came out empty does nothing.
    """
    user, newest = at_the_terminal().user, None
    for row in _with_a_model():
        asked = row.request
        if asked.user == user and not (asked.parent or asked.heartbeat or asked.topic):
            return _taken(row, "Your last task", act)
        newest = newest or row
    if newest is None or act:
        raise UsageError("You have started no task here lately. Name one by its id; `covey ls` lists them.")
    return _taken(newest, "The last task", None)


def _with_a_model() -> Iterator[TaskRow]:
    index, before = TaskIndex(find_state()), ""
    for _ in range(_MOST_PAGES):
        page = index.page(Filter(), before)
        yield from (row for row in page.rows if row.request.has_model)
        if not (before := page.older or ""):
            return


def _taken(row: TaskRow, whose: str, act: str | None) -> str:
    title, age = one_line(row.request.heading[:400], 60), duration(time.time() - row.created)
    said = f"{whose} is {row.id} ({row.status}, from {age} ago): {title}"
    if act and not sys.stdin.isatty():
        raise UsageError(f"Name the task, since there is no terminal to ask on. {said}")
    note(said)
    if act:
        typer.confirm(f"{act}?", default=True, abort=True, err=True)
    return row.id
