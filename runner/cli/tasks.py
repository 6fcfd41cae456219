"""`ls`, `logs` and `stop`."""

import json
import time
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from runner.cli.common import Json, TaskId, examples, note, open_task, print_json, say, table, who
from runner.text import duration, one_line

if TYPE_CHECKING:
    from runner.record.recording import Line
    from runner.record.store import TaskRecord
    from runner.state import StateDir

app = typer.Typer()

_TABLE_ROWS = 30
_POLL_SECONDS = 0.2
_STOP_WAIT_SECONDS = 30


@app.command(epilog=examples("covey ls", "covey ls --all --json"))
def ls(
    show_all: Annotated[
        bool, typer.Option("--all", "-a", help=f"Not only the newest {_TABLE_ROWS}.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List tasks, newest first. JSON has them all."""
    from runner.locate import find_state
    from runner.record.store import TaskStore
    from runner.results import task_row

    state = find_state()
    _clear_orphans(state)
    tasks = TaskStore(state).states()
    if as_json:
        print_json([task_row(task) for task in tasks])
        return
    rows = [
        (
            task.id,
            task.status,
            task.request.kind,
            task.request.agent,
            duration(time.time() - task.created),
            f"${task.cost_usd:.2f}",
            one_line(task.request.text[:200], 50),
        )
        for task in islice(tasks, None if show_all else _TABLE_ROWS)
    ]
    if rows:
        table(("TASK", "STATUS", "KIND", "AGENT", "AGE", "COST", "TEXT"), rows)
    else:
        note("No tasks yet. Try `covey demo`.")
    if next(tasks, None):
        note("There are older tasks: `covey ls --all`.")


def _clear_orphans(state: "StateDir") -> None:
    """What a killed runner left goes with the next command. Listing works without an engine too."""
    if not any(state.sandboxes.glob("*")):
        return
    from runner.errors import CoveyError
    from runner.sandbox.docker_engine import DockerEngine

    try:
        DockerEngine(state).reap_orphans()
    except CoveyError as error:
        note(f"covey: Containers of a dead runner may be left. {error}")


@app.command(epilog=examples("covey logs -f 4f1a2c", "covey logs 4f1a2c --json | jq .type"))
def logs(
    task_id: TaskId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the task ends.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the recording as JSON Lines.")] = False,
) -> None:
    """Print a task's recording."""
    from runner.record.model import LIVE
    from runner.record.recording import RecordingCursor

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


def _print_line(line: "Line") -> None:
    from runner.claude.transcript import ToolCall, ToolResult, steps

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


@app.command(
    epilog=examples("covey stop 4f1a2c", "covey stop 4f1a2c --member tester", "covey stop m-3e8f0a61c2")
)
def stop(
    id: Annotated[str, typer.Argument(help="A task's id, enough of its beginning or end, or a member's id.")],
    member: Annotated[
        str | None, typer.Option(help="End only this member of the team, with all below it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stop a task with all its runs, or a branch of a team, and wait for its status. Checkouts are kept."""
    if member is None and not id.startswith("m-"):
        _stop_task(open_task(id), as_json)
        return
    from runner.cli.chart import print_status
    from runner.locate import find_state
    from runner.record.store import TaskStore
    from runner.team.stopping import find_member, stop_branch, task_of

    record = task_of(TaskStore(find_state()), id) if id.startswith("m-") else open_task(id)
    target = find_member(record, id if member is None else member)
    if target.supervisor is None:
        _stop_task(record, as_json)
    else:
        stop_branch(record, target.id, who(), _STOP_WAIT_SECONDS)
        print_status(record.state(), as_json)


def _stop_task(record: "TaskRecord", as_json: bool) -> None:
    from runner.errors import RefusedError
    from runner.record.model import LIVE
    from runner.results import task_row

    record.request_stop(who())
    deadline = time.monotonic() + _STOP_WAIT_SECONDS
    while record.state().status in LIVE:
        if time.monotonic() > deadline:
            raise RefusedError(
                f"Task {record.id} was told to stop and is still ending. Watch it with `covey ls`."
            )
        time.sleep(_POLL_SECONDS / 2)
    if as_json:
        print_json(task_row(record.state()))
    else:
        say(f"{record.id} {record.state().status}")
