"""`stop` and `budget`."""

import time
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import RefusedError
from runner.cli.arguments import open_task, task_or_last
from runner.cli.chart import print_status
from runner.cli.common import Json, TaskId, commands, examples, money, print_json, say
from runner.config.locate import find_state
from runner.store.ledger import dollars
from runner.store.people import at_the_terminal
from runner.store.task_state import LIVE
from runner.tasks.kin import stop_all
from runner.teams.stopping import find_member, stop_branch, task_of
from runner.views.rows import task_row

app = commands()


_STOP_WAIT_SECONDS = 30
_POLL_SECONDS = 0.1


@app.command(
    epilog=examples("covey stop 4f1a2c", "covey stop 4f1a2c --member tester", "covey stop m-3e8f0a61c2")
)
def stop(
    id: Annotated[
        str | None,
        typer.Argument(help="A task's or a member's id. At a terminal, your last task is offered."),
    ] = None,
    member: Annotated[
        str | None, typer.Option(help="End only this member of the team, with all below it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stop a task with all that it started, or a branch of a team, and wait. Checkouts are kept."""
    id = task_or_last(id, act="Stop it")
    if member is None and not id.startswith("m-"):
        _stop_task(id, as_json)
        return

    record = task_of(find_state(), id) if id.startswith("m-") else open_task(id)
    target = find_member(record, id if member is None else member)
    if target.supervisor is None:
        _stop_task(record.id, as_json)
    else:
        stop_branch(record, target.id, at_the_terminal(), _STOP_WAIT_SECONDS)
        print_status(record.state(), as_json)


def _stop_task(task: str, as_json: bool) -> None:

    stopped = stop_all(record := open_task(task), at_the_terminal())
    deadline = time.monotonic() + _STOP_WAIT_SECONDS
    while ending := next(
        (one for one in stopped if one.state().status in LIVE or one.is_being_pushed()), None
    ):
        if time.monotonic() > deadline:
            raise RefusedError(
                f"Task {ending.id} was told to stop and is still ending. Watch it with `covey ls`."
            )
        time.sleep(_POLL_SECONDS)
    if as_json:
        print_json(task_row(record.state()))
    else:
        for one in stopped:
            say(f"{one.id} {one.state().status}")


@app.command(epilog=examples("covey budget 4f1a2c 20"))
def budget(
    id: TaskId,
    usd: Annotated[
        float, typer.Argument(parser=money, help="The new total in dollars, with what was spent.")
    ],
    as_json: Json = False,
) -> None:
    """Set a new total for a task and all that share its budget, within the policy's `max_usd`.

    A running task has it at once. One that had run out goes on under `covey serve`, or with `covey resume`.
    """
    woken = App().set_budget(record := open_task(id), usd, at_the_terminal())
    if as_json:
        print_json(task_row(record.state()))
        return
    say(f"{record.id} has a budget of {dollars(usd)}.")
    for task in woken:
        say(f"{task} goes on under `covey serve`, or with `covey resume {task}`.")
