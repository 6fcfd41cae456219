"""A person's replies on their way into one run's conversation."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runner.base.threads import in_thread
from runner.claude.home import remembered, sync_conversations
from runner.store.events.task import RepliesRead
from runner.store.task_record import TaskRecord

_LOOK_SECONDS = 0.5
_LOOKS_A_TURN = 3
"""Claude Code writes its conversation down a moment after it has printed a turn."""
_QUEUED = b'{"type":"queue-operation"'


class Inbox:
    """A reply stays pending until it has arrived, so a run that dies loses none."""

    def __init__(self, record: TaskRecord) -> None:
        self._record = record
        self._handed: set[str] = set()
        self.opening = self.news()
        """Those that wait already, for the run's prompt."""
        self._in_prompt = set(self._handed)

    @property
    def has_interrupted(self) -> bool:
        return self._handed != self._in_prompt

    def news(self) -> str:
        new = {id: text for id, text in self._record.fold().replies.items() if id not in self._handed}
        self._handed |= new.keys()
        return "\n\n".join(f"A follow-up to your task ({id}):\n{text}" for id, text in new.items())

    def settle(self, home: Path, session: str, turns: int) -> None:
        """After the run. It blocks."""
        unread = self._unread()
        found = _arrived(home, session, unread) if self.has_interrupted else set()
        _note_read(self._record, unread & (found | self._in_prompt) if turns else set())

    async def follow(self, home: Path, session: str, turns: Callable[[], int]) -> None:
        """Note each reply as read once it is in the conversation, until this is cancelled."""
        seen, looks = 0, 0
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if turns() != seen:
                seen, looks = turns(), _LOOKS_A_TURN
            if looks and (unread := self._unread()):
                with suppress(OSError):  # The run's end looks again.
                    await in_thread(_note_arrived, self._record, home, session, unread)
            looks = max(0, looks - 1)

    def _unread(self) -> set[str]:
        task = self._record.fold()
        return self._handed & {*task.replies, *task.withdrawn}


def catch_up(record: TaskRecord, home: Path, checkout: str | None) -> None:
    """Where the runner died, a reply may be in the conversation and not yet noted as read. It blocks."""
    task = record.fold()
    own = (run for run in reversed(task.runs.values()) if run.session and run.checkout == checkout)
    if task.replies and (last := next(own, None)) and last.session and last.status == "lost":
        _note_arrived(record, home, last.session, set(task.replies))


def _note_arrived(record: TaskRecord, home: Path, session: str, ids: set[str]) -> None:
    if found := _arrived(home, session, ids):
        sync_conversations(home)  # Or a power cut could take a reply that counts as read.
        _note_read(record, found)


def _arrived(home: Path, session: str, ids: set[str]) -> set[str]:
    """Claude Code also writes down a message that it has only queued, and does not resume with that."""
    lines = [line for line in remembered(home, session).splitlines() if not line.startswith(_QUEUED)]
    return {id for id in ids if any(id.encode() in line for line in lines)}


def _note_read(record: TaskRecord, ids: set[str]) -> None:
    if ids:
        record.log.append(RepliesRead(ids=tuple(sorted(ids))))
