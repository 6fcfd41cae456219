"""`shell`. The terminal is made inside the sandbox, so a back end only has to carry bytes."""

import asyncio
import os
import signal
import sys
import termios
import tty
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from runner.app import App, NewTask
from runner.base.errors import CoveyError, NotFoundError
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.checkout.workspace import find_checkout
from runner.cli.common import BudgetUsd, PolicyName, Ref, RepoName, commands, examples, note
from runner.cli.driving import drive
from runner.cli.pipes import sink_to, stdin_chunks
from runner.config.reserved import TERMINAL_PORT
from runner.environments.resolve import resolve_environment
from runner.runs.setup import holds_a_runs_work
from runner.runs.spec import Command
from runner.runs.terminal import FLAG, VARIABLES, own_commands
from runner.store.task_state import TaskState
from runner.tasks.lifecycle import Observer
from runner.tasks.repos import Repo, is_task_id, under_todays_project
from runner.wall.spec import Connections, Gate

app = commands()

# A run may have written to the home and to folders of PATH, so nothing is read or run from there unasked.
_OWN_FILES = (
    "PS1='\\w\\$ ' INPUTRC=/etc/inputrc HISTFILE=/dev/null TERMINFO=/lib/terminfo TERM=xterm-256color"
    f" PROMPT_COMMAND='. {VARIABLES}'"
)
# The host writes the window's size to the port whenever it changes.
_SHELL = (
    "(stty rows {0.lines} cols {0.columns}; t=$(tty); "
    f"(socat -u TCP:127.0.0.1:{TERMINAL_PORT} - | while read r c; do stty -F $t rows $r cols $c; done &) "
    f"</dev/null >/dev/null 2>&1); {_OWN_FILES} exec /bin/bash --norc --noprofile -i"
)


@app.command(epilog=examples("covey shell 4f1a2c", "covey shell ."))
def shell(
    repo: RepoName,
    ref: Ref = None,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    start_project: Annotated[
        bool,
        typer.Option(FLAG, help="Start the project's own services and setup, even where a run has worked."),
    ] = False,
) -> None:
    """Open a terminal in a sub-run's sandbox, with the project's environment and services.

    For a task, that is its checkout under its policy. The shell's exit status is passed on.
    """
    covey = App()
    new = NewTask("exec", "A shell", policy=policy, budget_usd=budget, repo=Repo(repo, ref))
    with suppress(NotFoundError):
        if is_task_id(repo, covey.settings):
            its = covey.tasks.open(repo).fold().request
            agent = its.agent if its.agent in covey.settings.agents else None
            new = replace(new, agent=agent, policy=policy or its.policy, harness=its.harness)
    agreed = start_project or (sys.stdin.isatty() and _agrees(covey, repo))

    async def begin(stop: Stop, observer: Observer) -> TaskState:
        argv = ("/usr/bin/script", "-qec", _SHELL.format(_size()), "/dev/null")
        with ExitStack() as stack:

            async def keys() -> AsyncIterator[bytes]:
                """Raw only from here on, so that Ctrl-C still stops the preparing."""
                stack.enter_context(_raw_terminal())
                async for chunk in stdin_chunks():
                    yield chunk

            gate = Gate("terminal", TERMINAL_PORT, _tell_sizes)
            out, err = sink_to(1, stop.set), sink_to(2, stop.set)
            command = Command(argv, keys(), out, err, (gate,), is_shell=True, is_wary=not agreed)
            return await covey.start(replace(new, command=command), stop, observer)

    state = drive(begin, show="steps")
    if state.outcome.error:
        note(f"covey: {state.outcome.error}")
    raise typer.Exit(125 if state.exit_code is None else state.exit_code)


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


def _size() -> os.terminal_size:
    with suppress(OSError):
        if (size := os.get_terminal_size(0)).columns:
            return size
    return os.terminal_size((80, 24))


@contextmanager
def _raw_terminal() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)


async def _tell_sizes(connections: Connections) -> None:
    """Nothing is read from the sandbox, and only its first connection is kept."""
    with await anext(connections) as first:

        def tell() -> None:
            with suppress(OSError):
                first.send(b"%d %d\n" % _size()[::-1])

        first.setblocking(False)
        asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, tell)
        tell()
        async for other in connections:
            other.close()
