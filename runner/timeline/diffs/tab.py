"""The tab Changes: a task's whole change, for each of its checkouts or for one try."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from runner.base.errors import CoveyError, reason
from runner.checkout.publish.standing import Standing
from runner.checkout.workspace import find_checkout
from runner.store.checkout_work import last_pushed_from
from runner.store.run_state import RunState
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.teams.chart import chart
from runner.timeline.diffs.by_hand import note_edit_by_hand
from runner.timeline.diffs.looks import look_at
from runner.timeline.diffs.paging import Page, all_of, page_of, whole_number
from runner.timeline.diffs.parse import Diff, parse_diff
from runner.upkeep.last_change import last_change_path, read_last_change


@dataclass(frozen=True)
class Source:
    """A checkout's diff, and where that comes from."""

    diff: Diff
    tree: str
    standing: Standing | None = None
    """None where the diff is the one that its latest run stored."""
    is_current: bool = False
    """Whether it was read from the checkout."""
    as_of: float | None = None
    """When that was, if a run still works there."""
    error: str = ""
    """Why a checkout that is there cannot be read."""
    saved: Path | None = None
    """Where `gc` has saved its work."""


@dataclass(frozen=True)
class ShownChange:
    position: int
    """Of its checkout among the task's, from 1."""
    source: Source
    page: Page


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
    worked_in = (run.checkout for run in task.runs.values() if run.checkout and run.changes)
    paths, has_tries = list(dict.fromkeys([*task.checkouts, *worked_in])), task.request.tries > 1
    names = [f"Try {at + 1}" for at in range(len(paths))] if has_tries else _names(record, paths)
    chosen, shown = _chosen(task, paths, query), []
    for path in chosen:
        source, position = _source(record, path), paths.index(path) + 1
        kept = {"tab": "changes", "checkout": str(position)}
        page = all_of(source.diff) if query is None else page_of(source.diff, query, **kept)
        shown.append(ShownChange(position, source, page))
    is_there = all(one.source.is_current or one.source.error for one in shown)
    return ChangesTab(names, shown, has_tries, is_there and (not has_tries or chosen == [task.best]))


def _chosen(task: TaskState, paths: list[str], query: Mapping[str, str] | None) -> list[str]:
    if query is None:
        return [task.best] if task.best else paths
    if 1 <= (position := whole_number(query.get("checkout", ""))) <= len(paths):
        return [paths[position - 1]]
    changed = (run.checkout for run in task.runs.values() if _has_changed(run))
    return [task.best or next(filter(None, changed), paths[0])] if paths else []


def _names(record: TaskRecord, paths: list[str]) -> list[str]:
    """The members of a team each have a checkout of the same name."""
    workers = {run.checkout: run.member for run in record.fold().runs.values() if run.member}
    members = {member.id: member.name for member in chart(record).members} if workers else {}
    owners = (members.get(workers.get(path, "")) for path in paths)
    return [Path(path).name + f" of {owner}" * bool(owner) for path, owner in zip(paths, owners, strict=True)]


def _has_changed(run: RunState) -> bool:
    return bool(run.changes and (run.changes.changed_files or run.changes.deleted))


def _source(record: TaskRecord, path: str) -> Source:
    task = record.fold()
    runs = [run for run in task.runs.values() if run.checkout == path and run.kind != "check"]
    try:
        checkout = find_checkout(record.state_dir, path)
        look = look_at(checkout, last_pushed_from(task, path)) if checkout else None
    except CoveyError as failure:
        return replace(_of_last_run(record, runs), error=reason(failure))
    if look and look.standing:
        if look.has_read_files:
            note_edit_by_hand(record, path, look.standing, look.at - look.seconds)
        as_of = look.at if any(run.ended is None for run in runs) else None
        return Source(look.diff, look.standing.tree, look.standing, is_current=True, as_of=as_of)
    if look:
        return replace(_of_last_run(record, runs), error=look.error)
    kept, saved = last_change_path(record, path), record.state_dir.saved_from(path)
    source = _kept_by_gc(kept) if kept.exists() else None
    return replace(source or _of_last_run(record, runs), saved=saved if saved.exists() else None)


@lru_cache(maxsize=2)
def _kept_by_gc(path: Path) -> Source | None:
    found = read_last_change(path)
    return Source(parse_diff(found[1]), found[0].tree, found[0]) if found else None


def _of_last_run(record: TaskRecord, runs: list[RunState]) -> Source:
    last = next((run for run in reversed(runs) if run.tree or _has_changed(run)), None)
    return Source(parse_diff(record.diff(last.id)), last.tree) if last else Source(Diff(), "")
