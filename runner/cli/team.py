"""`team start` and `team status`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from runner.cli.common import (
    AgentName,
    BudgetUsd,
    Json,
    ModelName,
    PolicyName,
    TaskId,
    examples,
    open_task,
    print_json,
    read_task,
    say,
)
from runner.errors import UsageError
from runner.text import one_line

if TYPE_CHECKING:
    from collections.abc import Sequence

    from runner.record.model import TaskState
    from runner.team.chart import Row

app = typer.Typer()
team_app = typer.Typer(help="Teams of runs under an executive.", no_args_is_help=True)
app.add_typer(team_app, name="team")

_COLORS = {"blocked": "yellow", "quiet": "yellow", "lost": "red", "stalled": "red"}


@team_app.command(
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
    epilog=examples('covey team start "Move shop and billing to the new tax API" --budget 8'),
)
def start(
    objective: Annotated[
        str, typer.Argument(help="What the team is to achieve, or - to read it from stdin.")
    ],
    agent: AgentName = None,
    policy: PolicyName = None,
    budget: BudgetUsd = None,
    model: ModelName = None,
    as_json: Json = False,
) -> None:
    """Start an executive, which hires as it needs, and wait for its report."""
    from runner.cli.driving import drive
    from runner.cli.summary import finish
    from runner.record.model import TaskRequest
    from runner.results import task_fields
    from runner.settings import load_settings
    from runner.team.work import work_as_team

    settings = load_settings()
    request = TaskRequest("team", read_task(objective), settings.agent(agent).name, policy, budget, model)
    state = drive(settings, lambda driver: driver.start(request, work_as_team))
    if as_json:
        print_json({**task_fields(state), **team_fields(state)})
        raise typer.Exit(0 if state.status == "done" else 1)
    print_chart(state)
    finish(state, as_json)


@team_app.command(
    epilog=examples("covey team status 4f1a2c", "covey team status 4f1a2c --json | jq .members")
)
def status(task_id: TaskId, as_json: Json = False) -> None:
    """Draw a team's chart, with each member's health and spend."""
    state = open_task(task_id).state()
    if state.request.kind != "team":
        raise UsageError(f"Task {state.id} is no team. See it with `covey show {state.id}`.")
    print_status(state, as_json)


def print_status(state: "TaskState", as_json: bool) -> None:
    from runner.results import task_fields

    if as_json:
        print_json({**task_fields(state), **team_fields(state)})
        return
    budget = "" if state.budget_usd is None else f" of ${state.budget_usd:.2f}"
    say(
        f"{state.id}  {state.status}  ${state.cost_usd:.2f}{budget}  {one_line(state.request.text[:200], 50)}"
    )
    print_chart(state)


def team_fields(state: "TaskState") -> dict[str, Any]:
    """What a team's JSON has beyond a task's."""
    return {"members": [asdict(row) for row in _rows(state)]} if state.request.kind == "team" else {}


def print_chart(state: "TaskState") -> None:
    if not (rows := _rows(state)):
        return
    lines = [("MEMBER", "ID", "ROLE", "STATUS", "HEALTH", "SPENT", "GRANT", "NOTE")]
    for row in rows:
        grant = "-" if row.budget_usd is None else f"${row.budget_usd:.2f}"
        name = _twig(rows, row) + row.name
        lines.append(
            (name, row.id, row.role, row.status, row.health, f"${row.cost_usd:.2f}", grant, _note(row))
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    header, *body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    say(f"\n{header}", bold=True)
    for row, text in zip(rows, body, strict=True):
        say(text, color=_COLORS.get(row.health))


def _rows(state: "TaskState") -> "Sequence[Row]":
    if state.request.kind != "team":
        return ()
    from runner.team.chart import chart

    return chart(open_task(state.id)).members


def _twig(rows: "Sequence[Row]", row: "Row", tips: tuple[str, str] = ("├─ ", "└─ ")) -> str:
    supervisor = next((other for other in rows if other.id == row.supervisor), None)
    if supervisor is None:
        return ""
    last = [other for other in rows if other.supervisor == row.supervisor][-1]
    return _twig(rows, supervisor, ("│  ", "   ")) + tips[row is last]


def _note(row: "Row") -> str:
    if row.looping:
        return one_line(f"possible loop: {row.looping}", 44)
    if row.report and row.health == "blocked" and row.status == row.report.status:
        return one_line(f"asks: {row.report.text[:200]}", 44)
    if row.report and row.report.final:
        return f"report by the {row.report.by}"
    return f"next: {row.next_rung}" if row.next_rung else ""
