"""`diff`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from runner.base.errors import UsageError
from runner.checkout.publish.standing import standing_patch
from runner.checkout.workspace import find_checkout
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import LastTaskId, commands, examples, note, say
from runner.store.task_state import TaskState
from runner.store.tasks import TaskRecord
from runner.timeline.diffs.by_hand import note_edit_by_hand
from runner.upkeep.last_change import last_change_path, read_last_change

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

    It is what a push would leave against the target branch, as on the task's page.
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
        since = time.time()
        standing, patch = standing_patch(checkout, record.fold().last_pushed_from(path))
        note_edit_by_hand(record, path, standing, since)
        return patch
    runs = [run for run in record.fold().runs.values() if run.checkout == path and run.changes]
    kept = read_last_change(file) if (file := last_change_path(record, path)).exists() else None
    if runs or kept:
        note(f"covey: {path} was removed. Its recorded diff may be cut short, and lacks binary files.")
    if kept:
        return kept[1].encode(errors="backslashreplace")
    return record.diff(runs[-1].id).encode() if runs else b""


def _print(patch: bytes) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()
        return
    for line in patch.decode(errors="surrogateescape").removesuffix("\n").split("\n"):
        say(line, color=_COLORS.get(line[:1]), bold=line.startswith("diff --git "))
