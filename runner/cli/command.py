"""`exec`."""

import errno
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.cli.common import (
    BudgetUsd,
    PolicyName,
    Ref,
    Uncommitted,
    commands,
    examples,
    note,
)
from runner.cli.driving import drive
from runner.cli.pipes import sink_to, stdin_chunks
from runner.runs.spec import Command
from runner.store.task_state import TaskState
from runner.tasks.lifecycle import Observer
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo

app = commands()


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

    if repo is None and (ref or include_uncommitted):
        raise UsageError("--ref and --include-uncommitted need a repository. Add --repo.")

    wanted = None if repo is None else Repo(repo, ref, include_uncommitted)
    reader_left = False

    async def begin(stop: Stop, observer: Observer) -> TaskState:
        def on_closed() -> None:
            nonlocal reader_left
            reader_left = True
            stop.set()

        program = Command(tuple(command), stdin_chunks(), sink_to(1, on_closed), sink_to(2, on_closed))
        new = NewTask("exec", policy=policy, budget_usd=budget, repo=wanted, command=program)
        return await App().start(new, stop, observer)

    state = drive(begin, show="steps" if wanted else "nothing")
    if reader_left:
        raise BrokenPipeError(errno.EPIPE, "The reader has left")
    if state.outcome.error:
        note(f"covey: {state.outcome.error}")
    if refused := state.refused_hosts:
        hosts = ", ".join(host for host, _ in refused.most_common(5))
        note(f"covey: Refused {hosts}. `covey policy learn {state.id}` prints the lines to add.")
    status = state.exit_code
    raise typer.Exit(125 if status is None else status)
