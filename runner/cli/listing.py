"""`ls`."""

import sys
import time
from collections import Counter
from typing import Annotated

import typer

from runner.base.errors import CoveyError
from runner.base.state import StateDir
from runner.base.text import one_line
from runner.base.units import read_since
from runner.cli.common import Json, Since, commands, examples, note, print_json, table
from runner.config.locate import find_state
from runner.store.task_record import TaskRecord
from runner.timeline import words
from runner.upkeep.damage import of_newest, of_task
from runner.views.index import TaskIndex
from runner.views.listing import Filter, TaskRow

app = commands()


_TABLE_ROWS = 30


@app.command(
    epilog=examples(
        "covey ls",
        "covey ls --waiting",
        "covey ls cart.py --project shop --since 7d",
        "covey ls 'shop#14' --json",
    )
)
def ls(
    search: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[WORD...]",
            help="Find these in a task's text, results, replies, files, branches, pull requests or people.",
        ),
    ] = None,
    status: Annotated[
        str, typer.Option(metavar="NAME", help="A status, or active, failed (not finished) or commands.")
    ] = "",
    waiting: Annotated[bool, typer.Option("--waiting", help="Only those that wait for a person.")] = False,
    project: Annotated[str, typer.Option(metavar="NAME", help="Only those in this project.")] = "",
    agent: Annotated[str, typer.Option(metavar="NAME", help="Only those of this agent.")] = "",
    since: Since = None,
    show_all: Annotated[
        bool, typer.Option("--all", "-a", help=f"Not only the newest {_TABLE_ROWS}.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List or find tasks, newest first. JSON has all that match."""

    wanted = Filter(
        status, agent, " ".join(search or ()), project, read_since(since) if since else 0, waiting
    )
    state = find_state()
    _clear_orphans(state)
    for damage in of_newest(state):
        note(f"covey: {damage}")
    index, size = TaskIndex(state), sys.maxsize - 1 if show_all or as_json else _TABLE_ROWS
    if as_json:
        print_json(index.results(None if wanted == Filter() else index.page(wanted, size=size).rows))
        _name_damage(state, index)
        return
    listing = index.page(wanted, size=size)
    _name_damage(state, index)
    if listing.rows:
        _print_table(listing.rows)
    else:
        note("No task matches. `covey ls` lists all." if listing.total else "No tasks yet. Try `covey demo`.")
    for reason, count in Counter(task.waits_for for task in listing.rows if task.waits_for).items():
        note(f"{count} {'waits' if count == 1 else 'wait'}: {one_line(reason, 600)}")
    if listing.older:
        note("There are older tasks: add `--all`.")


def _print_table(rows: list[TaskRow]) -> None:
    """A column that would say nothing is left out."""
    has_agents = any(row.request.agent != "default" for row in rows)
    columns: dict[str, list[str]] = {
        "TASK": [row.id for row in rows],
        "STATUS": [row.shown_status for row in rows],
        "KIND": [row.request.kind for row in rows],
        "PROJECT": [",".join(row.projects) for row in rows],
        "AGENT": [row.request.agent * has_agents for row in rows],
        "AGE": [words.age(time.time() - row.created) for row in rows],
        "COST": [words.usd(row.cost_usd) for row in rows],
        "NEEDS": [row.waits[0].need if row.waits else "" for row in rows],
        "TITLE": [words.headline(row.request.heading, 50) for row in rows],
        "FOUND IN": [one_line("; ".join(map(str, row.matches)), 100) for row in rows],
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    table(list(shown), zip(*shown.values(), strict=True))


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
