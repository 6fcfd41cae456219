"""What in the state directory is old enough to go."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from runner.base.errors import DamagedError, NotFoundError, RefusedError
from runner.base.locks import flocked
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.syncing import sync
from runner.checkout.core.lock import Reap
from runner.checkout.workspace import Workspace, remove_mirror, unused_mirrors
from runner.config.settings import Retention
from runner.environments.layers import below_checkouts
from runner.environments.snapshots import all_snapshots
from runner.store.events.install import WorkRemoved, install_log
from runner.store.events.task import Notice
from runner.store.receipts.sealing import mark_removal
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE, TaskState
from runner.store.tasks import TaskStore
from runner.upkeep.damage import of_checkouts
from runner.upkeep.saved import explaining_a_full_disk, save_scratch, save_workspace
from runner.wall.spec import sandbox_user

_COMMAND_SECONDS = 3600
"""No `doctor` or `prove` takes longer."""
_GOING = ".removed-"


@dataclass(frozen=True)
class Garbage:
    kind: Literal["checkouts", "record", "cache", "snapshot", "mirror", "demo", "leftover"]
    path: Path
    remove: Callable[[], object]
    """Gives the folder, where it has saved work."""


@dataclass(frozen=True)
class Collector:
    state: StateDir
    retention: Retention
    reap: Reap
    abandon: bool = False
    """Whether a task that could be resumed, or waits for someone, ages like any other."""
    all_caches: bool = False
    """Whether each snapshot goes that no task holds, even one that a checkout will need again."""
    may_be_open: Callable[[str, int], bool] = lambda *_: True
    """Of a pull request, by its project and number."""
    now: float = field(default_factory=time.time)

    def find(self) -> list[Garbage]:
        """All of it, from every log."""
        tasks = list(TaskStore(self.state).states())
        guests: dict[str, set[str]] = {}
        for task in tasks:
            for owner in _owners_for(task):
                guests.setdefault(owner, set()).add(task.id)
        roots = sorted(self.state.work.glob("*"))
        found = [one for root in roots for one in self.workspace(root, guests.get(task_of(root), ()))]
        found += self._leftovers(tasks, {garbage.path for garbage in found})
        going = {garbage.path for garbage in found}
        with_work = {task_of(root) for root in roots if root not in going}
        old = (task.id for task in tasks if self._is_old(task.ended or 0, self.retention.records))
        found += {one.path: one for task in old for one in self.records(task, with_work)}.values()
        return [*found, *self.shared(going, is_idle=not any(task.status in LIVE for task in tasks))]

    def workspace(self, root: Path, guests: Iterable[str]) -> Iterator[Garbage]:
        """It is used by its owner, and by each task that went on in one of its checkouts."""
        marked = (mark.name.removeprefix("used-by-") for mark in root.glob("used-by-*"))
        users = self._records({task_of(root), *marked, *guests})
        is_old = users or self._has_aged(root)
        if (
            is_old
            and self._can_go(users, self.retention.checkouts)
            and not any(of_checkouts(self.state, root.name))
        ):
            yield Garbage("checkouts", root, partial(self._remove_workspace, root, users))

    def records(self, task: str, with_work: Collection[str]) -> Iterator[Garbage]:
        """Those of tasks that share a budget go together, since they say what is left of it."""
        with suppress(DamagedError, NotFoundError):
            kin = self._records({task, *TaskRecord(self.state, task).family().parents()})
            if all(one.id not in with_work for one in kin) and self._can_go(kin, self.retention.records):
                yield from (Garbage("record", one.dir, partial(self._remove_record, one, kin)) for one in kin)

    def shared(self, going: Collection[Path], *, is_idle: bool) -> Iterator[Garbage]:
        """What belongs to no task. `going` has the workspaces that are about to be removed."""
        yield from self._snapshots(set(going))
        # Nothing says which run has a demo open, so these wait until none runs.
        for path in filter(self._has_aged, sorted(self.state.demos.glob("*")) if is_idle else ()):
            yield Garbage("demo", path, partial(self._remove_demo, path))
        # Runs of earlier releases shared these, and none reads them any more.
        for path in sorted(self.state.shared.glob("agents/*/caches")):
            yield Garbage("cache", path, partial(remove_tree, path))
        for path in filter(self._has_aged, unused_mirrors(self.state)):
            yield Garbage("mirror", path, partial(remove_mirror, self.state, path))
        left = {*self.state.shared.glob("doctor-*"), *self.state.shared.glob("prove-*")}
        for path in sorted({*left, *self.state.root.glob("prove-*"), *self.state.tasks.glob(f"{_GOING}*")}):
            if self._is_old(path.stat().st_mtime, _COMMAND_SECONDS):
                yield Garbage("leftover", path, partial(remove_tree, path))

    def keeps(self, task: TaskState) -> bool:
        waits = task.resumable or task.has_open_steps or bool(task.awaited_approvals or task.replies)
        return (
            task.phase == "live"
            or task.ready
            or task.is_push_due
            or bool(task.damage)
            or (waits and not self.abandon)
        )

    def _records(self, tasks: Iterable[str]) -> list[TaskRecord]:
        """In the order in which they are locked."""
        return [record for task in sorted(tasks) if (record := TaskRecord(self.state, task)).dir.is_dir()]

    def _can_go(self, records: list[TaskRecord], seconds: float) -> bool:
        try:
            tasks = [record.state() for record in records]
        except (DamagedError, NotFoundError):
            return False
        if not all(self._is_over(task, seconds) for task in tasks):
            return False
        return self.abandon or not any(self.may_be_open(*key) for task in tasks for key in task.requests)

    def _is_over(self, task: TaskState, seconds: float) -> bool:
        return not self.keeps(task) and self._is_old(task.ended or 0, seconds)

    @contextmanager
    def _held_still(self, records: list[TaskRecord], seconds: float) -> Iterator[None]:
        """Look again, and keep replies, resumes and pushes out meanwhile."""
        with ExitStack() as stack:
            for record in filter(lambda record: record.dir.is_dir(), records):
                stack.enter_context(record.log.claim())
                if record.is_being_pushed() or not self._is_over(record.fold(), seconds):
                    raise RefusedError(f"Task {record.id} is in use again.")
            yield

    def _remove_workspace(self, root: Path, users: list[TaskRecord]) -> Path | None:
        folder = self.state.saved(task_of(root))
        with self._held_still(users, self.retention.checkouts):
            workspace = Workspace(self.state, root.name, sandbox_user())
            with explaining_a_full_disk():
                saved = workspace.remove(self.reap, partial(save_workspace, workspace, users, folder))
            install_log(self.state).append(
                WorkRemoved(removed=root.name, saved=str(folder) if saved else None)
            )
            for record in users if saved else ():
                record.log.append(Notice(text=f"Its checkouts were removed, and their work is in {folder}."))
        return folder if saved else None

    def _remove_record(self, record: TaskRecord, kin: list[TaskRecord]) -> Path | None:
        folder, going = self.state.saved(record.id), record.dir.with_name(f"{_GOING}{record.id}")
        with self._held_still(kin, self.retention.records):
            if not record.dir.is_dir():
                return None
            if any(self.state.work.glob(f"{record.id}*")):
                raise RefusedError("Its checkouts are still there.")
            for patch in (patches := list(record.dir.glob("patches/*"))):
                folder.mkdir(parents=True, exist_ok=True)
                # Under another name, since the checkout's last work may have been saved under this one.
                patch.rename(folder / f"{patch.stem}.earlier.patch")
                sync(folder, folder.parent, self.state.root)
            mark_removal(self.state, record.id, record.log)
            record.dir.rename(going)  # In one step, so that no half of a record is left.
        remove_tree(going)
        return folder if patches else None

    def _leftovers(self, tasks: list[TaskState], going: set[Path]) -> Iterator[Garbage]:
        """What a killed runner had made for one operation, and an ended task's scratch directories."""
        busy = {owner for task in tasks if task.phase == "live" for owner in _owners_for(task)}
        over = {task.id for task in tasks if not self.keeps(task)}
        for root in sorted(self.state.work.glob("*")):
            if root in going or task_of(root) in busy:
                continue
            paths = (
                [root]
                if ".copy-" in root.name
                else [*root.glob("draft"), *root.glob("checkouts/*/scratch-*")]
            )
            if task_of(root) in over and os.path.lexists(scratch := root / "home" / "scratch"):
                paths.append(scratch)
            yield from (
                Garbage("leftover", path, partial(self._remove_leftover, root, path)) for path in paths
            )

    def _remove_leftover(self, root: Path, path: Path) -> Path | None:
        folder, saved = self.state.saved(task_of(root)), False
        with ExitStack() as stack:
            owner = self.state.work / root.name.partition(".copy-")[0]
            try:
                for lock in (*owner.glob("lock"), *owner.glob("locks/*")):
                    stack.enter_context(flocked(lock, wait=False))
            except BlockingIOError:
                raise RefusedError("Its checkout is in use again.") from None
            if path.name == "scratch":
                if self.keeps((record := TaskRecord(self.state, task_of(root))).state()):
                    raise RefusedError(f"Task {record.id} is in use again.")
                if saved := save_scratch(root, record, folder):
                    record.log.append(
                        Notice(text=f"Its scratch folder was removed. Its files are in {folder}.")
                    )
            remove_tree(path)
        return folder if saved else None

    def _snapshots(self, going: set[Path]) -> Iterator[Garbage]:
        layers = {} if self.all_caches else below_checkouts(self.state)
        for snapshot in all_snapshots(self.state):
            is_unused = going >= layers.get(snapshot, set())
            has_aged = is_unused and self._is_old(snapshot.last_used, self.retention.checkouts)
            if (has_aged or self.all_caches) and not snapshot.is_busy():
                yield Garbage("snapshot", snapshot.path, snapshot.remove)

    def _remove_demo(self, path: Path) -> None:
        if any(self.state.sandboxes.glob("*")):
            raise RefusedError("A run has started, and may be using it.")
        remove_tree(path)

    def _has_aged(self, path: Path) -> bool:
        return self._is_old(path.stat().st_mtime, self.retention.checkouts)

    def _is_old(self, timestamp: float, seconds: float) -> bool:
        return self.now - timestamp >= seconds


def task_of(workspace: Path) -> str:
    return workspace.name.partition(".")[0]


def _owners_for(task: TaskState) -> set[str]:
    """The tasks in whose workspaces it has worked."""
    return {task.id, *(task_of(Path(path).parent.parent) for path in task.checkouts)}
