"""`prepare`."""

from functools import partial
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import CoveyError, UsageError
from runner.cli.common import Json, PolicyName, Ref, commands, examples, note, print_json, say
from runner.cli.driving import drive
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo

app = commands()


@app.command(epilog=examples("covey prepare", "covey prepare shop --ref release"))
def prepare(
    project: Annotated[
        str | None,
        typer.Argument(metavar="[PROJECT]", help="A project or a repository; by default every project."),
    ] = None,
    ref: Ref = None,
    policy: PolicyName = None,
    as_json: Json = False,
) -> None:
    """Install a project's tools and run its setup now, so that its next task starts at once."""

    covey, rows = App(), list[dict[str, str | None]]()
    if not (project or covey.settings.projects):
        raise UsageError("The settings have no project. Name a repository, as in `covey prepare .`.")
    for name in [project] if project else covey.settings.projects:
        row: dict[str, str | None] = {"project": name, "task": None, "status": "failed", "result": ""}
        try:
            state = drive(partial(covey.start, NewTask("prepare", policy=policy, repo=Repo(name, ref))))
            assert state.outcome
            row |= {"task": state.id, "status": state.status, "result": state.outcome.result}
            row["error"] = state.outcome.error
        except CoveyError as error:
            if project:
                raise
            row["error"] = str(error)  # One project that cannot be reached keeps no other from its turn.
        rows.append(row)
        if row["status"] != "done":
            note(f"covey: {name} was not prepared. {row['error']}")
        elif not as_json:
            say(row["result"] or "")
        if row["status"] == "stopped":
            break
    if as_json:
        print_json(rows)
    raise typer.Exit(0 if all(row["status"] == "done" for row in rows) else 1)
