"""`shell`. The terminal is made inside the sandbox, so a back end only has to carry bytes."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import CoveyError, NotFoundError
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.checkout.workspace import find_checkout
from runner.cli.arguments import task_or_last
from runner.cli.common import BudgetUsd, PolicyName, Ref, commands, examples, note
from runner.cli.driving import drive
from runner.cli.pipes import sink_to
from runner.cli.terminal import OwnTerminal
from runner.environments.resolve import resolve_environment
from runner.runs.setup import holds_a_runs_work
from runner.runs.spec import Command
from runner.runs.terminal import FLAG, SHELL, own_commands
from runner.store.task_state import TaskState
from runner.tasks.lifecycle import Observer
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo, is_task_id, under_todays_project

app = commands()


@app.command(epilog=examples("covey shell 4f1a2c", "covey shell ."))
def shell(
    repo: Annotated[
        str | None,
        typer.Argument(metavar="ID|REPO", help="A task's id, or a repository. Your last task is offered."),
    ] = None,
    ref: Ref = None,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    start_project: Annotated[
        bool,
        typer.Option(FLAG, help="Start the project's own services and setup, even where a run has worked."),
    ] = False,
) -> None:
    """Open a terminal in a sub-run's sandbox, with the project's environment and services.

    For a task, that is its checkout under its policy. `claude` starts there, and is metered.
    The shell's exit status is passed on.
    """
    covey, repo = App(), task_or_last(repo, act="Open a shell in it")
    new = NewTask("exec", "A shell", policy=policy, budget_usd=budget, repo=Repo(repo, ref))
    new = under_its_task(covey, new, named_task(covey, repo))
    agreed = start_project or (sys.stdin.isatty() and _agrees(covey, repo))

    async def begin(stop: Stop, observer: Observer) -> TaskState:
        terminal = OwnTerminal(stop, has_a_shell=True)
        streams = (terminal.keys(), terminal.show, sink_to(2, stop.set))
        command = Command(SHELL, *streams, terminal, is_wary=not agreed)
        return await covey.start(replace(new, command=command), stop, observer)

    state = drive(begin, show="steps")
    if state.outcome.error:
        note(f"covey: {state.outcome.error}")
    raise typer.Exit(125 if state.exit_code is None else state.exit_code)


def named_task(covey: App, name: str) -> TaskState | None:
    """None where the name is a repository's."""
    with suppress(NotFoundError):
        if is_task_id(name, covey.settings):
            return covey.tasks.open(name).fold()
    return None


def under_its_task(covey: App, new: NewTask, task: TaskState | None) -> NewTask:
    """Work in a task's checkout has that task's agent, policy and harness mode."""
    if task is None:
        return new
    its = task.request
    agent = new.agent or (its.agent if its.agent in covey.settings.agents else None)
    return replace(new, agent=agent, policy=new.policy or its.policy, harness=new.harness or its.harness)


def _agrees(covey: App, repo: str) -> bool:
    """Asked only where the answer matters. The task reports what is wrong with the repository."""
    with suppress(CoveyError):
        name = covey.repos.find(Repo(repo)).name
        if (known := find_checkout(covey.state, Path(name))) and holds_a_runs_work(known):
            environment = resolve_environment(covey.settings, under_todays_project(covey.settings, known))
            if listed := one_line(", ".join(own_commands(environment))):
                return typer.confirm(
                    f"A run has worked here, and {listed} may run its files. Start?", err=True
                )
    return False
