"""`gc`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import CoveyError, UsageError
from runner.base.units import parse_duration
from runner.cli.common import Json, commands, examples, note, print_json, say, table
from runner.upkeep.damage import find_damage
from runner.upkeep.garbage import Collector
from runner.upkeep.open_requests import OpenRequests
from runner.views.index import TaskIndex

app = commands()


@app.command(epilog=examples("covey gc", "covey gc --older-than 1d --yes"))
def gc(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="For checkouts, such as 12h or 0s; else retention.checkouts."),
    ] = None,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Let tasks go that could still be resumed.")
    ] = False,
    caches: Annotated[
        bool, typer.Option("--caches", help="Only the package caches and snapshots, whatever their age.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove without asking.")] = False,
    as_json: Json = False,
) -> None:
    """List old checkouts, caches, snapshots and records, and remove them once you agree."""

    covey = App()
    retention = covey.settings.retention
    if older_than is not None:
        try:
            seconds = parse_duration(older_than)
        except ValueError as error:
            raise UsageError(f"--older-than: {error}") from None
        retention = retention.model_copy(update={"checkouts": seconds})
    covey.backend.reap_orphans()
    for damage in find_damage(covey.state):
        note(f"covey: {damage}")
    requests = OpenRequests(covey.settings)
    found = Collector(
        covey.state, retention, covey.backend.reap, abandon, caches, requests.may_be_open
    ).find()
    found = [garbage for garbage in found if garbage.kind in ("cache", "snapshot") or not caches]
    if not as_json:
        if not found:
            say(
                "There is no cache or snapshot, other than those that running tasks hold."
                if caches
                else "Nothing is old enough to go. "
                "A task that can be resumed or has an open pull request keeps its checkouts (see --abandon)."
            )
            return
        table(("WHAT", "WHERE"), [(garbage.kind, str(garbage.path)) for garbage in found])
        yes = yes or (sys.stdin.isatty() and typer.confirm("Remove these?", err=True))
    errors, saved = {}, {}
    for garbage in found if yes else ():
        try:
            if isinstance(folder := garbage.remove(), Path):
                saved[garbage.path] = str(folder)
                note(f"covey: Saved the work of {garbage.path} in {folder}.")
        except (CoveyError, OSError) as error:
            errors[garbage.path] = str(error)
            note(f"covey: Kept {garbage.path}: {error}")
    if yes and any(garbage.kind == "record" for garbage in found):
        with suppress(CoveyError, OSError):  # Otherwise its next reader drops their rows.
            TaskIndex(covey.state).refresh()
    if as_json:
        print_json(
            [
                {"kind": item.kind, "path": str(item.path), "removed": yes and item.path not in errors}
                | {"saved": saved.get(item.path)}
                for item in found
            ]
        )
    else:
        say(
            f"Removed {len(found) - len(errors)}."
            if yes
            else "Nothing was removed. `covey gc --yes` removes these."
        )
    raise typer.Exit(1 if errors else 0)
