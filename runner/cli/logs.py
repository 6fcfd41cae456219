"""`logs`."""

import json
import time
from typing import Annotated

import typer

from runner.base.text import one_line
from runner.claude.transcript import ToolCall, ToolResult, steps
from runner.cli.arguments import open_task
from runner.cli.common import TaskId, commands, examples, say
from runner.store.recording import Line, RecordingCursor
from runner.store.task_state import LIVE

app = commands()

_POLL_SECONDS = 0.2


@app.command(epilog=examples("covey logs -f 4f1a2c", "covey logs 4f1a2c --json | jq .type"))
def logs(
    task_id: TaskId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the task ends.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the recording as JSON Lines.")] = False,
) -> None:
    """Print a task's recording."""

    record = open_task(task_id)
    cursor = RecordingCursor(record.recording_path)
    while True:
        more_to_come = follow and record.state().status in {*LIVE, "queued"}
        for line in cursor.new():
            if as_json:
                print(json.dumps(line), flush=follow)
            else:
                _print_line(line)
        if not more_to_come:
            return
        time.sleep(_POLL_SECONDS)


def _print_line(line: Line) -> None:

    sub_agent = line.get("covey_sub_agent", {})
    margin = "│ " if sub_agent else ""
    if "task" in sub_agent:
        say(f"┌ {sub_agent['run']} in {sub_agent['dir']}: {one_line(sub_agent['task'])}", bold=True)
    if line.get("type") == "covey":
        say("\n".join(margin + text for text in str(line.get("text", "")).rstrip().split("\n")))
    for step in steps(line):
        if isinstance(step, ToolCall):
            say(f"{margin}> {one_line(f'{step.name} {step.summary}')}", color="cyan")
        else:
            indent = margin + ("  " if isinstance(step, ToolResult) else "")
            say("\n".join(indent + text for text in step.text.rstrip().split("\n")))
