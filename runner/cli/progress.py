"""A task as it runs, on stderr: a line for each tool call, and on a terminal a status line under them."""

import asyncio
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from runner.base.text import duration, one_line, printable
from runner.claude.stream import Progress
from runner.claude.transcript import ToolCall, steps
from runner.cli.common import note
from runner.store.events.decisions import ModelAwaited, ModelRefused
from runner.store.events.event import Event
from runner.store.events.log import EventCursor
from runner.store.events.task import RunStarted
from runner.store.events.team import MemberHired
from runner.store.recording import Line, RecordingCursor, run_of
from runner.store.run_state import RunState
from runner.store.task_record import TaskRecord

if TYPE_CHECKING:
    from rich.status import Status

_POLL_SECONDS = 0.15
_PREPARING = ("tools", "setup")
_STEPS = (*_PREPARING, "check")


class LiveView:
    """It reads the recording, like `covey logs -f`, so the runs know nothing of terminals."""

    def __init__(self, stack: ExitStack, *, steps_only: bool = False) -> None:
        self._steps_only = steps_only
        self._unended: dict[str, str] = {}
        self._record: TaskRecord | None = None
        self._cursor: RecordingCursor | None = None
        self._runs: defaultdict[str, Progress] = defaultdict(Progress)
        self._events: EventCursor[Event] | None = None
        self._known: dict[str, RunState] = {}
        self._refusal = ""
        self._names: dict[str, str] = {}
        self._tries: dict[str, str] = {}
        self._began = time.time()
        self._status: Status | None = None
        if sys.stderr.isatty() and not steps_only:
            from rich.console import Console

            self._status = stack.enter_context(Console(stderr=True).status("Starting"))
            # A process that is killed could not bring it back.
            self._status.console.show_cursor(True)

    def attach(self, record: TaskRecord) -> None:
        path = record.recording_path
        self._record, self._cursor = (
            record,
            RecordingCursor(path, path.stat().st_size if path.exists() else 0),
        )
        self._events = EventCursor(record.log, RunStarted, MemberHired, ModelRefused, ModelAwaited)
        if not self._steps_only:
            self.write(f"Task {record.id}")

    def write(self, text: str) -> None:
        if self._status:
            self._status.console.print(
                printable(text), style="dim", markup=False, highlight=False, emoji=False
            )
        else:
            note(text)

    async def follow(self) -> None:
        # A terminal that has gone ends the display, and not the task.
        with suppress(OSError):
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                self.catch_up()

    def catch_up(self) -> None:
        if not (self._record and self._cursor):
            return
        for event in self._events.new() if self._events else ():
            match event:
                case RunStarted() if event.kind in _STEPS and event.at >= int(self._began):
                    who = f"{'  ' * bool(event.parent)}{self._try_of(self._record, event.checkout)}"
                    self.write(f"{who}{event.kind}: {one_line(event.assignment, 100)}")
                case MemberHired():
                    self._names[event.member] = event.name
                case ModelAwaited() if event.at >= self._began and not self._steps_only:
                    left = duration(max(0, event.until - event.at))
                    self.write(f"  {event.reason} Waiting {duration(event.pause)}; it gives up in {left}.")
                case ModelRefused() if event.at >= self._began and not self._steps_only:
                    if event.reason != self._refusal:
                        self._refusal = event.reason
                        self.write(f"  {self._refusal}")
        for line in self._cursor.new():
            self._show(self._record, line)
        if self._status:
            turns = sum(run.turns for run in self._runs.values())
            calls = sum(run.tool_calls for run in self._runs.values())
            elapsed = duration(time.time() - self._began)
            self._status.update(
                f"{turns} turns · {calls} tool calls · {elapsed} · ${self._record.fold().cost_usd:.2f}"
            )

    def _show(self, record: TaskRecord, line: Line) -> None:
        if run_of(line) not in self._runs:
            self._known = record.fold().runs
        run = self._known.get(run_of(line))
        who = f"[{self._names.get(run.member, run.member)}] " if run and run.member else ""
        who += self._try_of(record, run.checkout) if run else ""
        indent = "    " if run and run.parent else "  "
        if run and run.kind in _PREPARING:
            self._show_output(run.id, indent + who, str(line.get("text", "")))
        if self._steps_only or (run and run.kind in _STEPS):
            self._runs[run_of(line)].observe(line)
            return
        if "task" in (sub_agent := line.get("covey_sub_agent", {})):
            self.write(f"{indent[2:]}{who}sub-run in {sub_agent['dir']}: {one_line(sub_agent['task'], 70)}")
        if line.get("subtype") == "api_retry":
            retry = f"try {line.get('attempt')} of {line.get('max_retries')}, HTTP {line.get('error_status')}"
            self.write(f"{indent}{who}The model API failed ({one_line(retry, 60)}).")
        self._runs[run_of(line)].observe(line)
        for step in steps(line):
            if isinstance(step, ToolCall):
                self.write(f"{indent}{who}{one_line(f'{step.name} {step.summary}', 100)}")

    def _try_of(self, record: TaskRecord, checkout: str | None) -> str:
        if checkout and checkout not in self._tries:
            task = record.fold()
            is_a_try = task.request.tries > 1 and checkout in task.checkouts
            self._tries[checkout] = f"[try {task.checkouts.index(checkout) + 1}] " if is_a_try else ""
        return self._tries.get(checkout or "", "")

    def _show_output(self, run: str, indent: str, text: str) -> None:
        *lines, rest = (self._unended.get(run, "") + text).split("\n")
        self._unended[run] = rest[-1000:]
        for line in lines:
            # A progress bar draws itself anew after each carriage return.
            if shown := one_line(line.rstrip("\r").rpartition("\r")[2], 120):
                self.write(f"{indent}│ {shown}")
