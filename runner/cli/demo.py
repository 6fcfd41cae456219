"""`demo`."""

from typing import Annotated, NoReturn

import typer

from runner.cli.common import Json, examples
from runner.errors import UsageError

app = typer.Typer()


@app.command(epilog=examples("covey demo", "covey demo --team"))
def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Use the real model API and your key: haiku, for at most $0.25.")
    ] = False,
    team: Annotated[bool, typer.Option("--team", help="Show a team at work on the sample.")] = False,
    as_json: Json = False,
) -> None:
    """Run the main job on a sample project, with no key and no network."""
    from runner.cli.demo_stage import play_job

    if team and live:
        raise UsageError("The team demo is always scripted. For a real team, use `covey team start`.")
    if team:
        _play_team(as_json)
    play_job(live=live, as_json=as_json)


def _play_team(as_json: bool) -> NoReturn:
    from runner.cli.demo_stage import AGENT, report, staged
    from runner.cli.driving import drive
    from runner.cli.team import print_chart
    from runner.demo.team import OBJECTIVE, script_team
    from runner.record.model import TaskRequest
    from runner.team.work import work_as_team

    request = TaskRequest("team", OBJECTIVE, AGENT)
    with staged(script_team) as stage:
        state = drive(stage.settings, lambda driver: driver.start(request, work_as_team))
    if not as_json:
        print_chart(state)
    report(stage, state, as_json)
