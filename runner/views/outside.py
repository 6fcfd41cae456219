"""What has become of tasks' work without a line in their logs: on the forge, and by `covey gc`."""

import os
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.base.state import StateDir
from runner.store.events.agent import ConversationChanged
from runner.store.events.log import EventCursor, EventLog
from runner.store.events.voice import PipelineSeen, RequestSeen, voice_log


@dataclass
class Seen:
    """What the service has seen on one project's forge."""

    voice: EventCursor[RequestSeen | PipelineSeen]
    triggers: EventCursor[ConversationChanged]
    requests: dict[int, RequestSeen] = field(default_factory=dict)
    pipelines: dict[int, PipelineSeen] = field(default_factory=dict)
    halts: dict[str, float] = field(default_factory=dict)
    """By task, when people called its work off there, for example by closing the issue."""


class Outside:
    """For many threads. Each look reads only what is new."""

    def __init__(self, state: StateDir) -> None:
        self._state = state
        self._seen: dict[str, Seen] = {}
        self._lock = threading.Lock()
        self.shown_at: dict[str, float] = {}
        """By project, when a page last showed a pull request that is not merged, by the steady clock."""

    def note_shown(self, requests: Iterable[tuple[str, int]]) -> None:
        for project, number in requests:
            if not (seen := self.request(project, number)) or seen.state != "merged":
                self.shown_at[project] = time.monotonic()

    def seen(self, project: str) -> Seen:
        with self._lock:
            if project not in self._seen:
                triggers = EventLog(self._state.service / "triggers" / f"{project}.jsonl")
                self._seen[project] = Seen(
                    EventCursor(voice_log(self._state, project), RequestSeen, PipelineSeen),
                    EventCursor(triggers, ConversationChanged),
                )
            seen = self._seen[project]
            for one in seen.voice.new():
                if isinstance(one, RequestSeen):
                    seen.requests[one.number] = one
                else:
                    seen.pipelines[one.number] = one
            for conversation in (one.conversation for one in seen.triggers.new()):
                seen.halts[conversation.task] = conversation.halted_at if conversation.halt else 0
            return seen

    def request(self, project: str, number: int) -> RequestSeen | None:
        return self.seen(project).requests.get(number)

    def now(self) -> "Sight":
        projects = (path.stem for path in voice_log(self._state, "*").path.parent.glob("*.jsonl"))
        return Sight({project: self.seen(project) for project in projects})


@dataclass(frozen=True)
class Sight:
    projects: dict[str, Seen]

    def request(self, project: str, number: int) -> RequestSeen | None:
        return self.projects[project].requests.get(number) if project in self.projects else None

    def failed_pipeline(self, project: str, number: int) -> PipelineSeen | None:
        """That of the head which the forge last showed."""
        seen = self.request(project, number)
        pipeline = self.projects[project].pipelines.get(number) if seen else None
        return pipeline if seen and pipeline and pipeline.failing and pipeline.commit == seen.commit else None

    def has_ended(
        self, task: str, kind: str, since: float, project: str, request: int, checkout: str | bytes
    ) -> bool:
        """Of a `Wait`, whose fields these are. A task that was resumed afterwards has news of its own."""
        is_of_request = kind in ("failing", "review")
        seen = self.request(project, request)
        if seen and seen.state != "open" and (is_of_request or seen.at >= since):
            return True
        if checkout and not os.path.isdir(checkout):
            return True
        is_stuck = since and not is_of_request
        return bool(is_stuck) and any(one.halts.get(task, 0) >= since for one in self.projects.values())
