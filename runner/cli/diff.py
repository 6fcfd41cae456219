"""`diff`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from runner.base.errors import UsageError
from runner.checkout.changes.lists import compute_changes, make_patch
from runner.checkout.workspace import find_checkout
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import LastTaskId, commands, examples, note, say
from runner.store.task_state import TaskState
from runner.store.tasks import TaskRecord

app = commands()

_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@app.command(epilog=examples("covey diff", "covey diff 4f1a2c --try 2", "covey diff 4f1a2c | git apply"))
def diff(
    task_id: LastTaskId = None,
    attempt: Annotated[
        int | None, typer.Option("--try", metavar="N", help="Of this try; the chosen one by default.")
    ] = None,
) -> None:
    """Print what a task has changed, as a patch. `covey changes` lists only the files.

    Of several checkouts, each has its patch in turn. Of one that was removed, the recorded diff is printed.
    """
    record = open_task(task_or_last(task_id))
    paths, is_empty = _checkouts(record.state(), attempt), True
    for path in paths:
        if patch := _patch(record, path):
            if len(paths) > 1:
                note(f"In {path}:")
            _print(patch)
            is_empty = False
    if is_empty:
        note(f"Task {record.id} has changed nothing.")


def _checkouts(task: TaskState, attempt: int | None) -> list[str]:
    if attempt is None:
        return [task.best] if task.best else task.checkouts
    tries = task.checkouts if task.request.tries > 1 else []
    if not 1 <= attempt <= len(tries):
        advice = f"Name one from 1 to {len(tries)}." if tries else "Leave out --try."
        raise UsageError(f"Task {task.id} has no try {attempt}. {advice}")
    return [tries[attempt - 1]]


def _patch(record: TaskRecord, path: str) -> bytes:
    if checkout := find_checkout(record.state_dir, Path(path)):
        return make_patch(checkout, compute_changes(checkout))
    runs = [run for run in record.fold().runs.values() if run.checkout == path and run.changes]
    if runs:
        note(f"covey: {path} was removed. Its recorded diff may be cut short, and lacks binary files.")
    return record.diff(runs[-1].id).encode() if runs else b""


def _print(patch: bytes) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()
        return
    for line in patch.decode(errors="surrogateescape").removesuffix("\n").split("\n"):
        say(line, color=_COLORS.get(line[:1]), bold=line.startswith("diff --git "))
