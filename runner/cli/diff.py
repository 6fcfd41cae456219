"""`diff`."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from runner.base.errors import UsageError
from runner.checkout.publish.standing import standing_patch
from runner.checkout.workspace import find_checkout
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import LastTaskId, commands, examples, note, say
from runner.store.checkout_work import last_pushed_from
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.timeline.diffs.by_hand import note_edit_by_hand
from runner.upkeep.last_change import last_change_path, read_last_change

app = commands()

_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@dataclass(frozen=True)
class _Patch:
    path: str
    text: bytes
    branch: tuple[str, str | None] | None = None
    """With its remote's URL."""
    is_pushed: bool = False

    def is_part_of(self, later: list["_Patch"]) -> bool:
        """A follow-up that has checked the pushed branch out has the earlier work in its own patch."""
        return self.is_pushed and any(one.branch == self.branch for one in later)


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
    paths = _checkouts(record.state(), attempt)
    found = [_read(record, path) for path in paths]
    shown = [one for at, one in enumerate(found) if one.text and not one.is_part_of(found[at + 1 :])]
    for one in shown:
        if len(paths) > 1:
            note(f"In {one.path}:")
        _print(one.text)
    if not shown:
        note(f"Task {record.id} has changed nothing.")


def _checkouts(task: TaskState, attempt: int | None) -> list[str]:
    if attempt is None:
        return [task.best] if task.best else task.checkouts
    tries = task.checkouts if task.request.tries > 1 else []
    if not 1 <= attempt <= len(tries):
        advice = f"Name one from 1 to {len(tries)}." if tries else "Leave out --try."
        raise UsageError(f"Task {task.id} has no try {attempt}. {advice}")
    return [tries[attempt - 1]]


def _read(record: TaskRecord, path: str) -> _Patch:
    if not (checkout := find_checkout(record.state_dir, Path(path))):
        return _Patch(path, _recorded(record, path))
    since = time.time()
    standing, text = standing_patch(checkout, last_pushed_from(record.fold(), path))
    note_edit_by_hand(record, path, standing, since)
    return _Patch(path, text, (checkout.url, standing.branch), is_pushed=bool(standing.commit))


def _recorded(record: TaskRecord, path: str) -> bytes:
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
