"""`demo`."""

from typing import Annotated

import typer

from runner.base.errors import UsageError
from runner.cli.common import Json, commands, examples
from runner.cli.demo_stage import play_job, play_team

app = commands()


@app.command(epilog=examples("covey demo", "covey demo --team"))
def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Use the real model API and your key: haiku, for at most $0.25.")
    ] = False,
    team: Annotated[bool, typer.Option("--team", help="Show a team at work on the sample.")] = False,
    as_json: Json = False,
) -> None:
    """Run the main job on a sample project, with no key and no network."""

    if team and live:
        raise UsageError("The team demo is always scripted. For a real team, use `covey team start`.")
    if team:
        play_team(as_json)
    play_job(live=live, as_json=as_json)
