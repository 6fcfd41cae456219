"""One task's files, and who is driving it."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from runner.base.credentials import scrubbed
from runner.base.errors import NO_ROOM, DamagedError, NotFoundError, RefusedError, UsageError, reason
from runner.base.locks import flocked, is_locked
from runner.base.state import StateDir
from runner.base.stored import write_whole
from runner.base.text import iso_time, printable
from runner.store import jsonl
from runner.store.budget import Budget, DailyLimit
from runner.store.events.log import EventLog
from runner.store.events.scope import KinSpent
from runner.store.events.task import (
    Notice,
    PushEnded,
    RunEnded,
    StopRequested,
    TaskEnded,
    TaskHeld,
    TaskStarted,
)
from runner.store.family import Family
from runner.store.fold import TaskFold
from runner.store.ledger import to_usd
from runner.store.people import Person
from runner.store.receipts import Occasion
from runner.store.task_state import ASKING, LIVE, Outcome, TaskState

if TYPE_CHECKING:
    from runner.store.receipts.signed_lines import LineSigner

_LOST = Outcome(
    "lost",
    error="The runner died, or could not write to its disk, while this task ran. Its checkouts are kept.",
)
_BEGIN_SECONDS = 10
_RESERVE_BYTES = 256 << 10
_MAX_TRACEBACK_BYTES = 1 << 20


class RunningError(RefusedError):
    """Another driver has the task."""


class TaskRecord:
    """One task's files. Its driver holds `owner.lock`, which the kernel frees at its death."""

    def __init__(self, state: StateDir, task: str) -> None:
        self.id = task
        self.dir = state.tasks / task
        self.log = EventLog(self.dir / "events.jsonl", state.relocated, self._append)
        self.recording_path = self.dir / "recording.jsonl"
        self.traceback_path = self.dir / "traceback.txt"
        self.owner_lock = self.dir / "owner.lock"
        self.push_lock = self.dir / "push.lock"
        """Held by `covey push`. A driver waits for it."""
        self._reserve = self.dir / "reserve"
        self.state_dir = state
        self._fold = TaskFold(task, self.log)
        self._folding = threading.Lock()

    def _append(self, path: Path, line: bytes) -> None:
        self._signer.append(path, line)
        with suppress(OSError):  # The folder is the service's, whose sweep finds a change that has no mark.
            os.close(os.open(self.state_dir.changed / self.id, os.O_WRONLY | os.O_CREAT, 0o600))

    @cached_property
    def _signer(self) -> "LineSigner":
        from runner.store.receipts.signed_lines import LineSigner

        return LineSigner(self.state_dir, self.id)

    def diff_path(self, name: str) -> Path:
        """Where the diff of a sub-run or an approval is kept, by its id."""
        return self.dir / "diffs" / f"{name}.diff"

    def save_diff(self, name: str, diff: str) -> None:
        write_whole(self.diff_path(name), diff.encode(errors="backslashreplace"))

    def diff(self, name: str) -> str:
        try:
            return self.diff_path(name).read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def save_traceback(self, error: BaseException, secrets: Sequence[str]) -> None:
        """Keep the traceback of a failure in the runner itself, unless the disk refuses it."""
        text = scrubbed("".join(traceback.format_exception(error)), secrets)
        with suppress(OSError), self.traceback_path.open("a", errors="backslashreplace") as file:
            if file.tell() < _MAX_TRACEBACK_BYTES:
                file.write(f"{iso_time(time.time())}\n{printable(text)}\n")

    def fold(self) -> TaskState:
        """The state as logged. Later calls update the same object."""
        with self._folding:
            task = self._fold.state()
        if task is None and self.dir.is_dir():
            raise DamagedError(
                self.log.path, "is damaged: it does not say what the task is. Restore the file."
            )
        if task is None:
            raise NotFoundError(f"There is no task {self.id}. `covey ls` lists the tasks.")
        return task

    def exists(self) -> bool:
        """False until its first event is written."""
        with self._folding:
            return self._fold.state() is not None

    def state(self) -> TaskState:
        """The true state: a task whose runner died is recorded as lost first."""
        try:
            self._end_if_lost()
            self._end_what_was_left()
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            # `covey gc` has to work on a full disk. A later command records it.
            is_live = self.fold().status in LIVE
            return replace(self.fold(), outcome=_LOST, ended=time.time()) if is_live else self.fold()
        task = self.fold()
        if task.status == "queued" and self.recording_path.exists() and not self.fold().starts:
            return replace(task, damage="is cut short: it lacks the runs that the recording has")
        return task

    def damage(self) -> str | None:
        """What is wrong with its event log, if anything. One that is only being begun is not damaged."""
        try:
            if self.exists():
                return self.state().damage
            is_new = not self.log.path.exists() and time.time() - self.dir.stat().st_mtime < _BEGIN_SECONDS
        except DamagedError as error:
            return error.fault.partition(". ")[0]
        except FileNotFoundError:
            return None
        return None if is_new or self.exists() else "does not say what the task is"

    def _end_if_lost(self) -> None:
        """Half a line that a power cut left was never reported, and goes. Any other stands for damage."""
        if self.fold().damage:
            jsonl.drop_torn_tail(self.log.path)
        if self.fold().status in LIVE:
            with suppress(BlockingIOError), self.owned(wait=False):
                if self.fold().status in LIVE:
                    # Only a driver that never got to its ending leaves the reserve, so nothing is hidden.
                    for path in (self.log.path, self.recording_path) if self._reserve.exists() else ():
                        jsonl.drop_torn_tail(path, of_any_shape=True)
                    self.end(_LOST)

    def _end_what_was_left(self) -> None:
        """After a kill or a full disk: the runs of a `covey push`, and an ending without its receipt."""
        task = self.fold()
        if task.status in LIVE or task.damage:
            return
        if any(run.ended is None for run in task.runs.values()) or task.is_pushing:
            with suppress(BlockingIOError), flocked(self.push_lock, wait=False), self.log.claim():
                for run in self.fold().runs.values():
                    if run.for_push and run.ended is None:
                        ended = RunEnded(
                            run=run.id, status="lost", result="", error=None, turns=0, tool_calls=0
                        )
                        self.log.append(ended)
                if self.fold().is_pushing:
                    self.log.append(PushEnded(error="The runner died during the push.", is_cut_off=True))
        if not self.fold().is_sealed:
            self.seal_if_unsealed("ending")

    def keep_reserve(self) -> None:
        """Set disk space aside, so that the task's ending can be recorded once the disk is full."""
        with suppress(OSError), self._reserve.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)

    def give_up_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def write_ending(self, write: Callable[[], object]) -> None:
        """Call `write`, and on a full disk once more, with the reserve given up."""
        try:
            write()
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            self.give_up_reserve()
            write()

    def budget(self) -> Budget:
        """The task's budget, under the daily limit that held when it was last started."""
        task = self.fold()
        usd, agent = task.daily_usd, task.request.agent
        daily = None if usd is None else DailyLimit.of(self.state_dir, agent, usd)
        return Budget(self.log, self.id, daily, self.family())

    def family(self) -> Family:
        root, tasks = self.fold().request.root, self.state_dir.tasks
        return Family(tasks, root if root and (tasks / root).is_dir() else self.id, self.id)

    def note_kin(self) -> bool:
        """Record what the other tasks under its budget have spent. True if that is news."""
        usd = to_usd(sum(kin.top.spent for kin in self.family().others()))
        if is_news := usd != self.fold().kin_usd:
            self.log.append(KinSpent(usd=usd))
        return is_news

    def _tell_root(self) -> None:
        """The task that a person started shows the whole cost, also in a new receipt if it has ended."""
        if (name := self.family().root) != self.id:
            with suppress(OSError, DamagedError), (root := TaskRecord(self.state_dir, name)).log.claim():
                if root.note_kin() and root.fold().ended:
                    root._seal("ending")

    @contextmanager
    def started(
        self, accept: Callable[[TaskState], None], *, served: bool = False, attached_by: str = ""
    ) -> Iterator[None]:
        """Become the task's only driver. `accept` sees its state first, and raises to decline."""
        self._end_if_lost()
        with ExitStack() as stack:
            with self.log.claim():
                if self.fold().status in LIVE:
                    raise RunningError(
                        f"Task {self.id} is running. Follow it with `covey logs -f {self.id}`."
                    )
                accept(self.fold())
                stack.enter_context(self.owned())
                wake = self.fold().wake if served else None
                self.log.append(TaskStarted(wake=wake, comes_back=served, attached_by=attached_by))
            yield

    def end(self, outcome: Outcome, seen: Collection[str] | None = None) -> bool:
        """Record the ending, as the holder of `owner.lock`. Open reservations count as spent.

        With `seen`, a reply that is not among them keeps it from ending, and the result is False.
        """
        self.give_up_reserve()
        self.budget().book_open_reservations()
        with self.log.claim():
            if seen is not None and self.fold().replies.keys() - seen:
                return False
            # A stop that came too late for its runs still holds: nothing wakes the task afterwards.
            if self.fold().stop_requested and (outcome.cause or outcome.status in ASKING):
                outcome = replace(outcome, status="stopped", cause=None)
            outcome = self.fold().as_recorded(outcome)
            self.note_kin()
            self.log.append(TaskEnded(outcome=outcome, after_attach=bool(self.fold().earlier_ending)))
            self._seal("ending")
        self._tell_root()
        return True

    def seal(self, occasion: Occasion) -> None:
        with self.log.claim():
            self._seal(occasion)

    def seal_if_unsealed(self, occasion: Occasion) -> None:
        with self.log.claim():
            if not self.fold().is_sealed:
                self._seal(occasion)

    def _seal(self, occasion: Occasion) -> None:
        """A receipt that cannot be made must not cost the task its status. It then shows as unsealed."""
        from runner.store.receipts.sealing import seal

        try:
            seal(self.state_dir, self.log, self.recording_path, occasion)
        except (OSError, UsageError) as error:
            if (text := f"No receipt could be made: {reason(error)}") not in self.fold().notices:
                with suppress(OSError):
                    self.log.append(Notice(text=text))

    def hold(self, reason: str | None) -> None:
        """Record why the service does not start it, or that nothing stands in the way any more."""
        with self.log.claim():
            if self.fold().ready and self.fold().held != reason:
                self.log.append(TaskHeld(reason=reason))

    def request_stop(self, who: Person, *, withdraws: bool = True) -> None:
        """Ask its driver or its push to stop. A task that is queued or waits for a person ends at once.

        Where it `withdraws` the unread replies, a task that was only about to go on keeps its ending.
        """
        self._end_if_lost()
        with self.log.claim():
            task = self.fold()
            status, is_pushed = task.status, task.status not in LIVE and self.is_being_pushed()
            was_to_go_on = task.allows("stop")
            if not (is_pushed or (task.has_what_to_stop if withdraws else was_to_go_on)):
                raise RefusedError(
                    f"Task {self.id} has already ended ({status}), so there is nothing to stop."
                )
            self.log.append(StopRequested(who=who, withdraws=tuple(task.replies) if withdraws else ()))
            must_end = self.fold().allows("stop") if withdraws else was_to_go_on
            if must_end and status not in LIVE and not is_pushed:
                self.log.append(TaskEnded(outcome=Outcome("stopped", error=f"Stopped by {who}.")))
                self._seal("ending")

    def is_being_pushed(self) -> bool:
        return is_locked(self.push_lock)

    @contextmanager
    def owned(self, *, wait: bool = True) -> Iterator[None]:
        """Hold `owner.lock`. Only a running task holds it for long."""
        with flocked(self.owner_lock, wait=wait):
            yield
