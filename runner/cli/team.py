"""`team start` and `team status`."""

from functools import partial

from runner.app import App
from runner.base.errors import UsageError
from runner.cli.arguments import open_task, read_task, task_or_last
from runner.cli.chart import print_status
from runner.cli.common import (
    DASHES_ARE_TEXT,
    AgentName,
    BudgetUsd,
    Json,
    LastTaskId,
    ModelName,
    PolicyName,
    Task,
    commands,
    examples,
)
from runner.cli.driving import drive
from runner.cli.summary import finish
from runner.tasks.new import NewTask

app = commands()
team_app = commands("Teams of runs under an executive.")
app.add_typer(team_app, name="team")


@team_app.command(
    context_settings=DASHES_ARE_TEXT,
    epilog=examples('covey team start "Move shop and billing to the new tax API" --budget 8'),
)
def start(
    objective: Task,
    agent: AgentName = None,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    model: ModelName = None,
    as_json: Json = False,
) -> None:
    """Start an executive, which hires as it needs, and wait for its report."""

    new = NewTask("team", read_task(objective), agent, policy, budget, model)
    finish(drive(partial(App().start, new)), as_json)


@team_app.command(
    epilog=examples("covey team status 4f1a2c", "covey team status 4f1a2c --json | jq .members")
)
def status(task_id: LastTaskId = None, as_json: Json = False) -> None:
    """Draw a team's chart, with each member's health and spend."""

    state = open_task(task_or_last(task_id)).state()
    if state.request.kind != "team":
        raise UsageError(f"Task {state.id} is no team. See it with `covey show {state.id}`.")
    print_status(state, as_json)
