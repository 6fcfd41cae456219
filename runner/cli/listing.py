"""`ls`."""

import time
from collections import Counter
from itertools import islice
from typing import Annotated

import typer

from runner.base.errors import CoveyError
from runner.base.state import StateDir
from runner.base.text import duration, one_line
from runner.cli.common import Json, commands, examples, note, print_json, table
from runner.config.locate import find_state
from runner.store.tasks import TaskStore
from runner.upkeep.damage import of_checkouts, of_ledgers, of_task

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
    for damage in (*of_checkouts(state), *of_ledgers(state)):
        note(f"covey: {damage}")
    tasks = TaskStore(state).states(lambda record, fault: note(f"covey: {of_task(record, fault)}"))
    if as_json:
        from runner.views.rows import task_row

        print_json([task_row(task) for task in tasks])
        return
    shown = list(islice(tasks, None if show_all else _TABLE_ROWS))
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
    if next(tasks, None):
        note("There are older tasks: `covey ls --all`.")


def _clear_orphans(state: StateDir) -> None:
    """What a killed runner left goes with the next command. Listing works without an engine too."""
    if not any(state.sandboxes.glob("*")):
        return
    from runner.app import App

    try:
        App().backend.reap_orphans()
    except CoveyError as error:
        note(f"covey: Containers of a dead runner may be left. {error}")
