"""`run`, `code`, `resume` and `reply`."""

import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NoReturn

import typer

from runner.app import App
from runner.base.errors import UsageError
from runner.cli.arguments import read_files, read_task, task_or_last
from runner.cli.common import (
    DASHES_ARE_TEXT,
    AgentName,
    Attach,
    BudgetUsd,
    Json,
    MaxTurns,
    ModelName,
    OwnTaskId,
    PolicyName,
    Ref,
    RepoName,
    Task,
    Tries,
    Uncommitted,
    commands,
    examples,
    money,
    not_a_flag,
    print_json,
    say,
)
from runner.cli.driving import drive
from runner.store.people import at_the_terminal
from runner.store.task_state import TaskState
from runner.tasks.follow_up import FollowUp
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo

app = commands()

NewTotal = Annotated[
    float | None,
    typer.Option(
        "--budget",
        metavar="USD",
        parser=money,
        help="A new total for the task, within the policy's `max_usd`.",
    ),
]


@app.command(
    context_settings=DASHES_ARE_TEXT,
    epilog=examples(
        'covey run "Fix issue 12 of shop and open a pull request"', "covey run - --budget 2 < task.md"
    ),
)
def run(
    task: Task,
    agent: AgentName = None,
    attach: Attach = None,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    model: ModelName = None,
    max_turns: MaxTurns = None,
    as_json: Json = False,
) -> None:
    """Start an outer run, which triages, delegates the coding and commits.

    It can use the agent's projects, forges and MCP servers. Ctrl-C stops it, and `covey resume` goes on.
    The exit status is 0 if the task is done, 1 if it ended otherwise, and 2 for wrong usage.
    """
    new = NewTask("run", read_task(task), agent, policy, budget, model, max_turns, files=read_files(attach))
    _finish(drive(partial(App().start, new)), as_json)


@app.command(
    context_settings=DASHES_ARE_TEXT,
    epilog=examples(
        'covey code . "Fix the failing test in tests/test_cart.py"',
        'covey code shop "Make the cart look like this" --attach cart.png --tries 3 --agent night',
        'covey code https://git.example.com/x/y.git "Explain the build" --harness instructions',
    ),
)
def code(
    repo: RepoName,
    task: Task,
    ref: Ref = None,
    include_uncommitted: Uncommitted = False,
    agent: Annotated[
        str | None, typer.Option("--agent", help="Run under this agent's policy and daily limit.")
    ] = None,
    attach: Attach = None,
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
    tries: Tries = 1,
    repairs: Annotated[
        int | None,
        typer.Option(metavar="N", help="How often a failed check goes back to the run. 2 by default."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Have an agent change one repository in a sandbox, then check the change and list its files.

    It works in a checkout of its own, which `covey diff`, `covey apply` and `covey push` then use. Ctrl-C
    stops it. The exit status is 0 if the task is done, 1 if it ended otherwise, and 2 for wrong usage.
    """

    wanted = Repo(repo, ref, include_uncommitted)
    new = NewTask("code", read_task(task), agent, policy, budget, model, max_turns, harness, check, wanted)
    new = replace(new, tries=tries, repairs=repairs, files=read_files(attach))
    _finish(drive(partial(App().start, new)), as_json)


@app.command(
    epilog=examples("covey resume 20261225-020000-4f1a2c", 'covey resume 4f1a2c --answer "Use the v2 API"')
)
def resume(
    task_id: OwnTaskId = None,
    answer: Annotated[str | None, typer.Option(help="Your answer to the task's question.")] = None,
    budget: NewTotal = None,
    max_turns: MaxTurns = None,
    as_json: Json = False,
) -> None:
    """Go on with a task's conversation, under the policy as it now stands.

    That is for a task that was stopped or lost, asked a question, got its approval or ran out of money.
    """
    task_id = task_or_last(task_id, act="Resume it")
    more = FollowUp(at_the_terminal(), None, answer and read_task(answer), budget, max_turns)
    _finish(drive(partial(App().drive, task_id, more)), as_json)


@app.command(
    context_settings=DASHES_ARE_TEXT,
    epilog=examples(
        'covey reply 4f1a2c "Good. Now add a test for it."', 'covey reply "It looks wrong" --attach cart.png'
    ),
)
def reply(
    task_id: OwnTaskId = None,
    text: Annotated[
        str | None,
        typer.Argument(metavar="TEXT", callback=not_a_flag, help="What to say, or - to read it from stdin."),
    ] = None,
    attach: Attach = None,
    budget: NewTotal = None,
    as_json: Json = False,
) -> None:
    """Go on with a task's conversation and checkout. A running task gets the text at its next turn.

    For such a task the command returns at once. Otherwise it runs the task here, and reports as `covey run`
    does. In a team the executive gets the text.
    """
    if text is None:
        task_id, text = None, task_id
    # A lone id is no text, and nor is a mistyped flag.
    if text is None or (task_id is None and re.fullmatch(r"[0-9a-f-]{4,}|-[\w=-]+", text)):
        raise UsageError('The text is missing. Write it like this: covey reply 4f1a2c "Add a test."')
    files = read_files(attach)
    task_id = task_or_last(task_id, act="Reply to it")
    more = FollowUp(at_the_terminal(), read_task(text), budget_usd=budget, files=files)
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
