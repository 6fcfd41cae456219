"""A person's replies on their way into one run's conversation."""

from pathlib import Path

from runner.claude.home import remembered
from runner.store.events.task import RepliesRead
from runner.store.tasks import TaskRecord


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
        content = remembered(home, session) if self.has_interrupted else b""
        if read := [id for id in self._handed if turns and (id in self._in_prompt or id.encode() in content)]:
            self._record.log.append(RepliesRead(ids=tuple(read)))
