"""`show` and `timeline`."""

from pathlib import Path
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import UsageError
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import Json, LastTaskId, commands, examples, print_json, say
from runner.cli.timeline_text import print_timeline
from runner.timeline.build import build_timeline
from runner.timeline.diffs.by_hand import look_for_edits
from runner.timeline.excerpt import DOCUMENT
from runner.timeline.export import write_timeline
from runner.timeline.lead import lead_of
from runner.timeline.summary import summary
from runner.views.index import TaskIndex

app = commands()


@app.command(epilog=examples("covey show 3f9a1c", "covey show 3f9a1c --unfold", "covey show 3f9a1c --json"))
def show(
    task_id: LastTaskId = None,
    unfold: Annotated[
        bool, typer.Option("--unfold", help="Also show the steps of sub-runs, tool results and diffs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show how a task stands, its conversation, its runs, and every decision of its policy."""

    record = open_task(task_or_last(task_id))
    look_for_edits(record)
    App().finish(record)
    if as_json:
        print_json(summary(build_timeline(record, None)))
    else:
        lead = lead_of(record, TaskIndex(record.state_dir), {})
        print_timeline(build_timeline(record, DOCUMENT), lead, unfold=unfold)


@app.command(epilog=examples("covey timeline 3f9a1c --html night.html"))
def timeline(
    html: Annotated[Path, typer.Option("--html", metavar="FILE", help="The file to write.")],
    task_id: LastTaskId = None,
    as_json: Json = False,
) -> None:
    """Write a task's timeline as one self-contained HTML file."""

    if str(html) == "-":
        raise UsageError("The timeline is written to a file. Give its name, such as night.html.")
    record = open_task(task_or_last(task_id))
    look_for_edits(record)
    write_timeline(record, html)
    if as_json:
        print_json({"task": record.id, "html": html.absolute()})
    else:
        say(str(html.absolute()))
