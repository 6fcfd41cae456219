"""`run`, `code`, `exec` and `resume`."""

from typing import Annotated, Literal

import typer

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
    examples,
    note,
    open_task,
    read_task,
    who,
)

app = typer.Typer()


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
    from runner.cli.driving import drive
    from runner.cli.summary import finish
    from runner.record.model import TaskRequest
    from runner.settings import load_settings
    from runner.tasks.outer import work_alone

    settings = load_settings()
    request = TaskRequest(
        "run", read_task(task), settings.agent(agent).name, policy, budget, model, max_turns
    )
    finish(drive(settings, lambda driver: driver.start(request, work_alone)), as_json)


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
            "--check/--no-check", help="Run the check afterwards. By default, where one is declared."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Start one sub-run in a checkout, and list what it changed."""
    from runner.cli.driving import drive
    from runner.cli.summary import finish
    from runner.record.model import TaskRequest
    from runner.settings import load_settings
    from runner.tasks.code import Code
    from runner.tasks.repos import Repo, find_repo

    text, settings = read_task(task), load_settings()
    wanted = find_repo(settings, Repo(repo, ref, include_uncommitted))
    request = TaskRequest(
        "code", text, "default", policy, budget, model, max_turns, harness, check=check, folder=wanted.folder
    )
    finish(drive(settings, lambda driver: driver.start(request, Code(wanted))), as_json)


@app.command(
    "exec",
    context_settings={"allow_interspersed_args": False},
    epilog=examples("covey exec -- env", "covey exec --repo . -- make test"),
)
def exec_(
    command: Annotated[
        list[str], typer.Argument(metavar="CMD", help="The command and its arguments, after `--`.")
    ],
    repo: Annotated[str | None, typer.Option(help="Start in a checkout of this repository.")] = None,
    ref: Ref = None,
    include_uncommitted: Uncommitted = False,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
) -> None:
    """Run any command in a sub-run's sandbox.

    Its streams and exit status are passed on. 125 means that the runner refused or failed.
    """
    import errno
    import shlex

    from runner.cli.driving import drive
    from runner.cli.pipes import sink_to, stdin_chunks
    from runner.errors import UsageError
    from runner.record.model import TaskRequest, TaskState
    from runner.results import exit_code
    from runner.runs.spec import Command
    from runner.settings import load_settings
    from runner.tasks.command import Exec
    from runner.tasks.lifecycle import Driver
    from runner.tasks.repos import Repo, find_repo

    if repo is None and (ref or include_uncommitted):
        raise UsageError("--ref and --include-uncommitted need a repository. Add --repo.")

    settings = load_settings()
    wanted = None if repo is None else find_repo(settings, Repo(repo, ref, include_uncommitted))
    reader_left = False

    async def begin(driver: Driver) -> TaskState:
        def on_closed() -> None:
            nonlocal reader_left
            reader_left = True
            driver.stop.set()

        program = Command(tuple(command), stdin_chunks(), sink_to(1, on_closed), sink_to(2, on_closed))
        work = Exec(program, wanted)
        return await driver.start(TaskRequest("exec", shlex.join(command), "default", policy, budget), work)

    state = drive(settings, begin, show="steps" if wanted else "nothing")
    if reader_left:
        raise BrokenPipeError(errno.EPIPE, "The reader has left")
    if state.outcome.error:
        note(f"covey: {state.outcome.error}")
    if refused := state.refused_hosts:
        hosts = ", ".join(host for host, _ in refused.most_common(5))
        note(f"covey: Refused {hosts}. `covey policy learn {state.id}` prints the lines to add.")
    status = exit_code(state)
    raise typer.Exit(125 if status is None else status)


@app.command(
    epilog=examples("covey resume 20261225-020000-4f1a2c", 'covey resume 4f1a2c --answer "Use the v2 API"')
)
def resume(
    task_id: TaskId,
    answer: Annotated[str | None, typer.Option(help="Your answer to the task's question.")] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="USD", help="A new total for the task, within the policy's budget."),
    ] = None,
    max_turns: MaxTurns = None,
    as_json: Json = False,
) -> None:
    """Go on with a task's conversation, under the policy as it now stands."""
    from runner.cli.driving import drive
    from runner.cli.summary import finish
    from runner.record.request import change_limits
    from runner.settings import load_settings
    from runner.wiring import work_for

    record = open_task(task_id)
    work = work_for(record.fold().request)
    if budget is not None or max_turns is not None:
        change_limits(record, who(), budget, max_turns)
    reply = None if answer is None else (read_task(answer), who())
    finish(drive(load_settings(), lambda driver: driver.resume(record, work, reply)), as_json)
