"""`attach`."""

import os
from typing import Annotated, Literal

import typer

from runner.app import App
from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.cli.arguments import task_or_last
from runner.cli.common import (
    AgentName,
    ModelName,
    PolicyName,
    Ref,
    Uncommitted,
    commands,
    examples,
    money,
    note,
    say,
)
from runner.cli.driving import watch
from runner.cli.shell import named_task, under_its_task
from runner.cli.summary import print_changes
from runner.cli.terminal import OwnTerminal
from runner.store.people import at_the_terminal
from runner.store.task_state import Outcome, TaskState
from runner.tasks.attach import TEXT, Attach
from runner.tasks.lifecycle import Observer
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo

app = commands()


@app.command(epilog=examples("covey attach 4f1a2c", "covey attach 4f1a2c --budget 12", "covey attach ."))
def attach(
    where: Annotated[
        str | None,
        typer.Argument(metavar="[ID|REPO]", help="A task's id, or a repository. Your last task is offered."),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="USD", parser=money, help="The task's new total, with what it has spent already."
        ),
    ] = None,
    checkout: Annotated[
        str | None, typer.Option(metavar="N", help="The number or name of one of a task's several checkouts.")
    ] = None,
    model: ModelName = None,
    ref: Ref = None,
    include_uncommitted: Uncommitted = False,
    agent: AgentName = None,
    policy: PolicyName = None,
    harness: Annotated[
        Literal["full", "instructions", "none"] | None,
        typer.Option(help="What to load from the repository. It can only tighten the policy."),
    ] = None,
) -> None:
    """Open Claude Code's own terminal in a task's conversation, or in a new task on a repository.

    It is a sub-run, with the same sandbox, guards and budget, and it is recorded. /exit leaves it.
    The task can then be checked, pushed and replied to.
    """
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError(
            "`covey attach` needs a terminal. Over ssh or `kubectl exec`, ask for one with -t. "
            "In a script, use `covey reply` or `covey code`."
        )
    covey, name = App(), task_or_last(where, act="Attach to it")
    task = named_task(covey, name)
    joined = task.id if task and task.request.has_model else None
    if joined and (ref or include_uncommitted or agent or policy or harness):
        raise UsageError(
            f"Task {joined} keeps its checkout, agent, policy and harness mode. "
            "Leave those options out, or name a repository."
        )
    if checkout and not joined:
        raise UsageError("--checkout chooses among a task's checkouts. Leave it out, or name a task.")
    new = NewTask(
        "code", TEXT, agent, policy, budget, model, harness=harness, repo=Repo(name, ref, include_uncommitted)
    )

    async def begin(stop: Stop, observer: Observer) -> tuple[TaskState, Outcome]:
        visit = Attach(OwnTerminal(stop, has_a_shell=False), at_the_terminal(), model, checkout, budget)
        if joined:
            state = await covey.attach(joined, visit, stop, observer)
        else:
            state = await covey.start_attached(under_its_task(covey, new, task), visit, stop, observer)
        return state, visit.ending or state.outcome

    state, ending = watch(begin, "steps", [])
    if ending.error:
        note(f"covey: {ending.error}")
    _print_what_is_left(state, earlier_runs=len(task.runs) if task and joined else 0)
    raise typer.Exit(0 if ending.status == "done" else 1)


def _print_what_is_left(task: TaskState, earlier_runs: int) -> None:
    run = next((run for run in reversed([*task.runs.values()][earlier_runs:]) if run.attached_by), None)
    if not (run and run.changes):
        return
    say(f"\nChanges in {(run.checkout or '').rpartition('/')[2]}", bold=True)
    print_changes(run.changes)
    has_changes = bool(run.changes.changed_files or run.changes.deleted)
    is_unchecked = has_changes and run.checkout not in task.current_checks
    if is_unchecked:
        say("These changes have not been checked.")
    costs = f"${run.cost_usd:.4f} at the terminal, ${task.total_usd:.4f} in all"
    say(f"\nTask {task.id} is {task.status}: {costs}\n", bold=True)
    place = task.id if task.best or len(task.checkouts) == 1 else run.checkout
    is_one_of_several = place != task.id and run.checkout in task.checkouts
    which = f" --checkout {task.checkouts.index(place or '') + 1}" if is_one_of_several else ""
    steps = [
        ("Take up what waits:", f"covey resume {task.id}  # or `covey serve` does", bool(task.wake)),
        ("Check it:", f"covey check {place}", is_unchecked),
        ("Apply it:", f"covey apply {place}", has_changes),
        ("Push it:", f"covey push {task.id}{which}", has_changes and task.request.kind == "code"),
        ("Follow up:", f'covey reply {task.id} "..."', True),
        (
            "Come back:",
            f"covey attach {task.id}{which}{' --budget TOTAL' * (run.status == 'budget_exhausted')}",
            True,
        ),
    ]
    for label, command, applies in steps:
        if applies:
            say(f"  {label:<22}{command}")
