"""`run`, `code`, `resume` and `reply`."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NoReturn

import typer

from runner.app import App, NewTask
from runner.cli.arguments import read_task
from runner.cli.common import (
    DASHES_ARE_TEXT,
    AgentName,
    BudgetUsd,
    Json,
    MaxTurns,
    ModelName,
    PolicyName,
    Ref,
    RepoName,
    Task,
    TaskId,
    Uncommitted,
    commands,
    examples,
    print_json,
    say,
)
from runner.cli.driving import drive
from runner.store.people import at_the_terminal
from runner.store.task_state import TaskState
from runner.tasks.follow_up import FollowUp
from runner.tasks.repos import Repo

app = commands()

NewTotal = Annotated[
    float | None,
    typer.Option("--budget", metavar="USD", help="A new total for the task, within the policy's `max_usd`."),
]


@app.command(
    context_settings=DASHES_ARE_TEXT,
    epilog=examples(
        'covey run "Fix issue 12 of shop and open a merge request"', "covey run - --budget 2 < task.md"
    ),
)
def run(
    task: Task,
    agent: AgentName = None,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    model: ModelName = None,
    max_turns: MaxTurns = None,
    as_json: Json = False,
) -> None:
    """Start an outer run, which triages, delegates the coding and commits."""
    new = NewTask("run", read_task(task), agent, policy, budget, model, max_turns)
    _finish(drive(partial(App().start, new)), as_json)


@app.command(
    context_settings=DASHES_ARE_TEXT,
    epilog=examples(
        'covey code . "Fix the failing test in tests/test_cart.py"',
        'covey code https://git.example.com/x/y.git "Explain the build" --harness instructions',
    ),
)
def code(
    repo: RepoName,
    task: Task,
    ref: Ref = None,
    include_uncommitted: Uncommitted = False,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    model: ModelName = None,
    max_turns: MaxTurns = None,
    harness: Annotated[
        Literal["full", "instructions", "none"] | None,
        typer.Option(help="What to load from the repository. It can only tighten the policy."),
    ] = None,
    check: Annotated[
        bool | None,
        typer.Option(
            "--check/--no-check", help="Run the check afterwards. By default, where the project has one."
        ),
    ] = None,
    tries: Annotated[int, typer.Option(help="Try it this often, side by side. The check picks one.")] = 1,
    repairs: Annotated[
        int | None,
        typer.Option(metavar="N", help="How often a failed check goes back to the run. 2 by default."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Start one sub-run in a checkout, and list what it changed."""

    wanted = Repo(repo, ref, include_uncommitted)
    new = NewTask("code", read_task(task), None, policy, budget, model, max_turns, harness, check, wanted)
    _finish(drive(partial(App().start, replace(new, tries=tries, repairs=repairs))), as_json)


@app.command(
    epilog=examples("covey resume 20261225-020000-4f1a2c", 'covey resume 4f1a2c --answer "Use the v2 API"')
)
def resume(
    task_id: TaskId,
    answer: Annotated[str | None, typer.Option(help="Your answer to the task's question.")] = None,
    budget: NewTotal = None,
    max_turns: MaxTurns = None,
    as_json: Json = False,
) -> None:
    """Go on with a task's conversation, under the policy as it now stands."""
    more = FollowUp(at_the_terminal(), None, answer and read_task(answer), budget, max_turns)
    _finish(drive(partial(App().drive, task_id, more)), as_json)


@app.command(
    context_settings=DASHES_ARE_TEXT, epilog=examples('covey reply 4f1a2c "Good. Now add a test for it."')
)
def reply(task_id: TaskId, text: Task, budget: NewTotal = None, as_json: Json = False) -> None:
    """Go on with a task's conversation and checkout. A running task gets the text at its next turn."""
    more = FollowUp(at_the_terminal(), read_task(text), budget_usd=budget)
    state = drive(partial(App().drive, task_id, more))
    if state.phase not in ("queued", "live"):
        _finish(state, as_json)
    if as_json:
        from runner.views.rows import task_row

        print_json(task_row(state))
    else:
        say(f"Task {state.id} is {state.status}, and gets the text at its next turn.")


def _finish(state: TaskState, as_json: bool) -> NoReturn:
    """The code that shows a result loads only now, so that the task does not wait for it."""
    from runner.cli.summary import finish

    finish(state, as_json)
