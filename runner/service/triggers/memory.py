"""Which cues of a project were handled, so that neither a repeat nor a restart handles one again."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from runner.base.state import StateDir
from runner.forges.cues import Cue
from runner.store.events.agent import CuesHandled, WatchBegan
from runner.store.events.log import EventCursor, EventLog

GRACE_SECONDS = 3600
"""A cue from this long before the first look still counts. Older ones were not meant for this service."""


@dataclass
class Memory:
    """What was handled, as a fold of the project's log."""

    log: EventLog
    began: float
    is_new: bool
    keys: set[str] = field(default_factory=set)
    follow_ups: list[str] = field(default_factory=list)
    """A task's id for each that it was sent."""
    last: float = 0.0

    @classmethod
    def of(cls, state: StateDir, project: str) -> "Memory":
        (folder := state.service / "triggers").mkdir(parents=True, exist_ok=True)
        log = EventLog(folder / f"{project}.jsonl")
        if is_new := not log.read(WatchBegan):
            log.append(WatchBegan())
        memory = cls(log, log.read(WatchBegan)[0].at - GRACE_SECONDS, is_new)
        for handled in EventCursor(log, CuesHandled).new():
            memory._learn(handled)
        return memory

    def keep(self, cues: Sequence[Cue], task: str | None = None, *, follow_up: bool = False) -> None:
        handled = CuesHandled(keys=tuple(cue.key for cue in cues), task=task, follow_up=follow_up)
        self.log.append(handled)
        self._learn(handled)

    def _learn(self, handled: CuesHandled) -> None:
        self.keys.update(handled.keys)
        self.follow_ups += [handled.task] if handled.task and handled.follow_up else []
        self.last = max(self.last, handled.at)
