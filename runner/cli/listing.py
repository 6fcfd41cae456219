"""`ls`."""

import sys
import time
from collections import Counter
from typing import Annotated

import typer

from runner.base.errors import CoveyError
from runner.base.state import StateDir
from runner.base.text import duration, one_line
from runner.cli.common import Json, commands, examples, note, print_json, table
from runner.config.locate import find_state
from runner.store.tasks import TaskRecord
from runner.upkeep.damage import of_newest, of_task
from runner.views.index import TaskIndex
from runner.views.listing import Filter

app = commands()


_TABLE_ROWS = 30


@app.command(epilog=examples("covey ls", "covey ls --all --json"))
def ls(
    show_all: Annotated[
        bool, typer.Option("--all", "-a", help=f"Not only the newest {_TABLE_ROWS}.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List tasks, newest first. JSON has them all."""

    state = find_state()
    _clear_orphans(state)
    for damage in of_newest(state):
        note(f"covey: {damage}")
    index = TaskIndex(state)
    if as_json:
        print_json(index.results())
        _name_damage(state, index)
        return
    listing = index.page(Filter(), size=sys.maxsize - 1 if show_all else _TABLE_ROWS)
    _name_damage(state, index)
    shown = listing.rows
    rows = [
        (
            task.id,
            task.status,
            task.request.kind,
            task.request.agent,
            duration(time.time() - task.created),
            f"${task.cost_usd:.2f}",
            one_line(task.request.text[:200], 50),
        )
        for task in shown
    ]
    if rows:
        table(("TASK", "STATUS", "KIND", "AGENT", "AGE", "COST", "TEXT"), rows)
    else:
        note("No tasks yet. Try `covey demo`.")
    for reason, count in Counter(task.waits_for for task in shown if task.waits_for).items():
        note(f"{count} {'waits' if count == 1 else 'wait'}: {one_line(reason, 600)}")
    if listing.older:
        note("There are older tasks: `covey ls --all`.")


def _name_damage(state: StateDir, index: TaskIndex) -> None:
    for task, fault in index.damaged():
        note(f"covey: {of_task(TaskRecord(state, task), fault)}")


def _clear_orphans(state: StateDir) -> None:
    """What a killed runner left goes with the next command. Listing works without an engine too."""
    if not any(state.sandboxes.glob("*")):
        return
    from runner.app import App

    try:
        App().backend.reap_orphans()
    except CoveyError as error:
        note(f"covey: Containers of a dead runner may be left. {error}")
