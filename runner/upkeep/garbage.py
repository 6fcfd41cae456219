"""What in the state directory is old enough to go."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from runner.base.errors import RefusedError
from runner.base.locks import flocked
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.checkout.core.lock import Reap
from runner.checkout.workspace import Workspace, remove_mirror, unused_mirrors
from runner.config.settings import Retention
from runner.environments.layers import below_checkouts
from runner.environments.snapshots import all_snapshots
from runner.store.receipts.sealing import mark_removal
from runner.store.task_state import LIVE, TaskState
from runner.store.tasks import TaskRecord, TaskStore
from runner.upkeep.damage import of_checkouts
from runner.wall.spec import sandbox_user

_COMMAND_SECONDS = 3600
"""No `doctor` or `prove` takes longer."""


@dataclass(frozen=True)
class Garbage:
    kind: Literal["checkouts", "record", "cache", "snapshot", "mirror", "demo", "leftover"]
    path: Path
    remove: Callable[[], object]


@dataclass(frozen=True)
class Collector:
    state: StateDir
    retention: Retention
    reap: Reap
    abandon: bool = False
    """Whether a task that could be resumed ages like any other."""
    all_caches: bool = False
    """Whether each snapshot goes that no task holds, even one that a checkout will need again."""

    def find(self) -> list[Garbage]:
        in_doubt: set[str] = set()
        tasks = list(TaskStore(self.state).states(lambda record, _: in_doubt.add(record.id)))
        found = [*self._workspaces(tasks, in_doubt)]
        found += self._leftovers(tasks, {garbage.path for garbage in found})
        going = {garbage.path for garbage in found}
        with_work = {_task_of(root) for root in self.state.work.glob("*") if root not in going}
        # The records of tasks that share a budget go together, since they say what is left of it.
        families_in_use = {
            task.request.root or task.id
            for task in tasks
            if self.keeps(task)
            or task.id in with_work
            or not _is_old(task.ended or 0, self.retention.records)
        }
        for task in tasks:
            if (task.request.root or task.id) not in families_in_use:
                record = TaskRecord(self.state, task.id)
                found.append(Garbage("record", record.dir, partial(self._remove_record, record)))
        found += self._snapshots(going)
        # Nothing says which run has a demo open, so these wait until none runs.
        if not any(task.status in LIVE for task in tasks):
            demos = filter(self._has_aged, sorted(self.state.demos.glob("*")))
            found += [Garbage("demo", path, partial(self._remove_demo, path)) for path in demos]
        # Runs of earlier releases shared these, and none reads them any more.
        caches = sorted(self.state.shared.glob("agents/*/caches"))
        found += [Garbage("cache", path, partial(remove_tree, path)) for path in caches]
        mirrors = [path for path in unused_mirrors(self.state) if self._has_aged(path)]
        return found + [Garbage("mirror", path, partial(remove_mirror, self.state, path)) for path in mirrors]

    def keeps(self, task: TaskState) -> bool:
        return task.phase in {"live", "queued"} or bool(task.damage) or (task.resumable and not self.abandon)

    def _workspaces(self, tasks: list[TaskState], in_doubt: set[str]) -> Iterator[Garbage]:
        """A workspace is used by its owner, and by each task that went on in one of its checkouts."""
        users: dict[str, list[TaskState]] = {}
        for task in tasks:
            for owner in {task.id, *(_task_of(Path(path).parent.parent) for path in task.checkouts)}:
                users.setdefault(owner, []).append(task)
        for root in sorted(self.state.work.glob("*")):
            its = users.get(_task_of(root), [])
            guests = (mark.name.removeprefix("used-by-") for mark in root.glob("used-by-*"))
            if in_doubt & {_task_of(root), *guests} or any(of_checkouts(self.state, root.name)):
                continue
            last_used = max((task.ended or 0 for task in its), default=root.stat().st_mtime)
            if not any(map(self.keeps, its)) and _is_old(last_used, self.retention.checkouts):
                yield Garbage("checkouts", root, partial(self._remove_workspace, root.name, its))

    def _leftovers(self, tasks: list[TaskState], going: set[Path]) -> Iterator[Garbage]:
        """What a killed runner had made for one operation, and an ended task's scratch directories."""
        busy = {
            owner
            for task in tasks
            if task.phase == "live"
            for owner in (task.id, *(_task_of(Path(path).parent.parent) for path in task.checkouts))
        }
        over = {task.id for task in tasks if not self.keeps(task)}
        for root in sorted(self.state.work.glob("*")):
            if root in going or _task_of(root) in busy:
                continue
            paths = (
                [root]
                if ".copy-" in root.name
                else [*root.glob("draft"), *root.glob("checkouts/*/scratch-*")]
            )
            if _task_of(root) in over and os.path.lexists(scratch := root / "home" / "scratch"):
                paths.append(scratch)
            yield from (
                Garbage("leftover", path, partial(self._remove_leftover, root, path)) for path in paths
            )
        for path in sorted(
            {
                *self.state.shared.glob("doctor-*"),
                *self.state.shared.glob("prove-*"),
                *self.state.root.glob("prove-*"),
            }
        ):
            if _is_old(path.stat().st_mtime, _COMMAND_SECONDS):
                yield Garbage("leftover", path, partial(remove_tree, path))

    def _remove_leftover(self, root: Path, path: Path) -> None:
        with ExitStack() as stack:
            owner = self.state.work / root.name.partition(".copy-")[0]
            try:
                for lock in (*owner.glob("lock"), *owner.glob("locks/*")):
                    stack.enter_context(flocked(lock, wait=False))
            except BlockingIOError:
                raise RefusedError("Its checkout is in use again.") from None
            if path.name == "scratch":
                self._check_unchanged(TaskRecord(self.state, _task_of(root)))
            remove_tree(path)

    def _remove_workspace(self, owner: str, users: list[TaskState]) -> None:
        for task in users:
            self._check_unchanged(TaskRecord(self.state, task.id))
        Workspace(self.state, owner, sandbox_user()).remove(self.reap)

    def _remove_record(self, record: TaskRecord) -> None:
        self._check_unchanged(record)
        mark_removal(self.state, record.id, record.log)
        remove_tree(record.dir)

    def _check_unchanged(self, record: TaskRecord) -> None:
        """Check again: the task may have resumed during the prompt."""
        if self.keeps(record.state()):
            raise RefusedError(f"Task {record.id} is in use again.")

    def _snapshots(self, going: set[Path]) -> Iterator[Garbage]:
        layers = {} if self.all_caches else below_checkouts(self.state)
        for snapshot in all_snapshots(self.state):
            has_aged = _is_old(snapshot.last_used, self.retention.checkouts) and going >= layers.get(
                snapshot, set()
            )
            if (has_aged or self.all_caches) and not snapshot.is_busy():
                yield Garbage("snapshot", snapshot.path, snapshot.remove)

    def _remove_demo(self, path: Path) -> None:
        if any(self.state.sandboxes.glob("*")):
            raise RefusedError("A run has started, and may be using it.")
        remove_tree(path)

    def _has_aged(self, path: Path) -> bool:
        return _is_old(path.stat().st_mtime, self.retention.checkouts)


def _task_of(workspace: Path) -> str:
    return workspace.name.partition(".")[0]


def _is_old(timestamp: float, seconds: float) -> bool:
    return time.time() - timestamp >= seconds
