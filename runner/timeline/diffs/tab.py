"""The tab Changes: a task's whole change, for each of its checkouts or for one try."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.base.errors import CoveyError, reason
from runner.checkout.publish.standing import Standing
from runner.checkout.workspace import find_checkout
from runner.store.task_state import TaskState
from runner.store.tasks import TaskRecord
from runner.teams.chart import chart
from runner.timeline.diffs.looks import look_at
from runner.timeline.diffs.paging import Page, all_of, page_of, whole_number
from runner.timeline.diffs.parse import parse_diff


@dataclass(frozen=True)
class ShownChange:
    position: int
    """Of its checkout among the task's, from 1."""
    page: Page
    tree: str
    standing: Standing | None = None
    """None where the diff is the one that its latest run stored."""
    as_of: float | None = None
    """When it was read, if a run still works there."""
    error: str = ""
    """Why a checkout that is there cannot be read."""
    saved: Path | None = None
    """Where `gc` has saved its work."""


@dataclass(frozen=True)
class ChangesTab:
    names: list[str]
    """Of all the task's checkouts."""
    shown: list[ShownChange]
    has_tries: bool
    takes_comments: bool
    """Whether a reply would reach the checkout that is shown."""


def changes_tab(record: TaskRecord, query: Mapping[str, str] | None = None) -> ChangesTab:
    """One page of one checkout. Without a query, all of each one, but of tries only the picked."""
    task = record.fold()
    paths, has_tries = _checkouts(task), task.request.tries > 1
    names = [f"Try {at + 1}" for at in range(len(paths))] if has_tries else _names(record, paths)
    if query is None:
        chosen = [task.best] if task.best else paths
    elif 1 <= (position := whole_number(query.get("checkout", ""))) <= len(paths):
        chosen = [paths[position - 1]]
    else:
        changed = (run.checkout for run in task.runs.values() if run.changes and _has_changed(task, run.id))
        chosen = [task.best or next(filter(None, changed), paths[0])] if paths else []
    shown = [_change(record, path, paths.index(path) + 1, query) for path in chosen]
    is_reached = all(one.standing for one in shown) and (not has_tries or chosen == [task.best])
    return ChangesTab(names, shown, has_tries, is_reached)


def _checkouts(task: TaskState) -> list[str]:
    worked_in = (run.checkout for run in task.runs.values() if run.checkout and run.changes)
    return list(dict.fromkeys([*task.checkouts, *worked_in]))


def _names(record: TaskRecord, paths: list[str]) -> list[str]:
    """The members of a team each have a checkout of the same name."""
    workers = {run.checkout: run.member for run in record.fold().runs.values() if run.member}
    members = {member.id: member.name for member in chart(record).members} if workers else {}
    owners = (members.get(workers.get(path, "")) for path in paths)
    return [Path(path).name + f" of {owner}" * bool(owner) for path, owner in zip(paths, owners, strict=True)]


def _has_changed(task: TaskState, run: str) -> bool:
    lists = task.runs[run].changes
    return bool(lists and (lists.changed_files or lists.deleted))


def _change(record: TaskRecord, path: str, position: int, query: Mapping[str, str] | None) -> ShownChange:
    task, kept = record.fold(), {"tab": "changes", "checkout": str(position)}
    runs = [run for run in task.runs.values() if run.checkout == path and run.kind != "check"]
    heads = (change for change in task.changes.values() if change.head and change.checkout == path)
    try:
        checkout = find_checkout(record.state_dir, path)
        look = look_at(checkout, max(heads, key=lambda one: one.head_at, default=None)) if checkout else None
        error = look.error if look else ""
    except CoveyError as failure:
        look, error = None, reason(failure)
    if look and look.standing:
        page = all_of(look.diff) if query is None else page_of(look.diff, query, **kept)
        as_of = look.at if any(run.ended is None for run in runs) else None
        return ShownChange(position, page, look.standing.tree, look.standing, as_of)
    last = next(
        (run for run in reversed(runs) if run.changes and (run.tree or _has_changed(task, run.id))), None
    )
    diff = parse_diff(record.diff(last.id) if last else "")
    page = all_of(diff) if query is None else page_of(diff, query, **kept)
    saved = record.state_dir.saved_from(path)
    return ShownChange(
        position, page, last.tree if last else "", error=error, saved=saved if saved.exists() else None
    )
