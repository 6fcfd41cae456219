"""`serve`, `submit` and `heartbeat run`."""

import asyncio
import sys
import time
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import RefusedError, UsageError
from runner.base.logs import enable_logging
from runner.base.processes import allow_many_files
from runner.cli.arguments import read_files, read_task
from runner.cli.common import (
    DASHES_ARE_TEXT,
    AgentName,
    Attach,
    BudgetUsd,
    Json,
    MaxTurns,
    ModelName,
    PolicyName,
    Ref,
    Task,
    Tries,
    commands,
    examples,
    note,
    print_json,
    say,
)
from runner.cli.driving import drive
from runner.cli.summary import finish
from runner.providers.choice import provider_of
from runner.service import server
from runner.service.heartbeats import Skipped, find_beat
from runner.service.own_secrets import token_path
from runner.service.web.access import LINK_SECONDS, sign_in_links
from runner.store.task_state import LIVE
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from runner.views.rows import task_row

app = commands()
heartbeat_app = commands("Try an agent's heartbeats.")
app.add_typer(heartbeat_app, name="heartbeat")


@app.command(epilog=examples("covey serve", "COVEY_DAEMON_TOKEN=... covey serve --port 9000"))
def serve(
    context: typer.Context,
    host: Annotated[str | None, typer.Option(help="The address to listen on; loopback by default.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="8642 by default; 0 takes a free one.")
    ] = None,
) -> None:
    """Run labelled issues, queued tasks and heartbeats, and serve the pages and the API.

    It logs to stderr, and at a terminal prints a link that signs you in. After a restart it goes on with
    the tasks that it was running.
    """

    covey = App()
    settings = covey.settings

    def announce(url: str) -> None:
        note(f"Listening on {url}")
        if sys.stderr.isatty():
            note(f"Sign in, once, with {url}/?token={sign_in_links(covey.state).issue(LINK_SECONDS)}")
        if not settings.daemon_token:
            note(f"The token is in {token_path(covey.state)}")

    enable_logging("DEBUG" if context.obj["verbose"] else "INFO")
    allow_many_files()
    address = host or settings.service.host, settings.service.port if port is None else port
    asyncio.run(server.serve(covey, *address, announce))


@app.command(
    context_settings=DASHES_ARE_TEXT,
    epilog=examples(
        'covey submit "Update the dependencies" --agent night',
        'covey submit "Fix the rounding" --project shop --tries 3',
    ),
)
def submit(
    task: Task,
    project: Annotated[
        str | None, typer.Option(help="Queue a `code` task in this project, with no outer run.")
    ] = None,
    ref: Ref = None,
    tries: Tries = 1,
    attach: Attach = None,
    agent: AgentName = None,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    model: ModelName = None,
    max_turns: MaxTurns = None,
    team: Annotated[bool, typer.Option("--team", help="Give it to an executive, which can hire.")] = False,
    as_json: Json = False,
) -> None:
    """Queue a task for `covey serve`, and print its id. It is an outer run, unless a project is named."""
    if project is None and (ref or tries != 1):
        raise UsageError("--ref and --tries are for a task in one project. Add --project.")
    if project is not None and team:
        raise UsageError("A team works in all of its agent's projects. Give --team or --project, not both.")
    new = NewTask("team" if team else "run", read_task(task), agent, policy, budget, model, max_turns)
    if project is not None:
        new = replace(new, kind="code", repo=Repo(project, ref), tries=tries)
    state = (covey := App()).submit(replace(new, files=read_files(attach)))
    if not covey.state.is_served:
        note("covey: No service runs, so the task waits until you start `covey serve`.")
    if as_json:
        print_json(task_row(state))
    else:
        say(state.id)


@heartbeat_app.command("run", epilog=examples("covey heartbeat run", "covey heartbeat run night/1"))
def heartbeat_run(
    name: Annotated[str | None, typer.Argument(help="AGENT or AGENT/NAME, where there are several.")] = None,
    agent: AgentName = None,
    as_json: Json = False,
) -> None:
    """Fire a heartbeat now, and run its task here."""

    covey = App()
    beat = find_beat(covey.settings, "/".join(filter(None, (agent, name))) or None)
    provider_of(covey.settings)
    record = beat.fire(by_hand=True)
    if isinstance(record, Skipped):
        raise RefusedError(f"Heartbeat {beat.name} does not fire: {record.reason}. Wait for it, or stop it.")
    try:
        state = drive(partial(covey.drive, record.id, None))
    except RefusedError:
        if record.state().ready:
            raise
        note(f"`covey serve` has taken task {record.id}. Waiting for it.")
        while (state := record.state()).status in LIVE:
            time.sleep(0.5)
    finish(state, as_json)
