"""What a heartbeat does when it fires. Its history is a log in its agent's directory."""

from dataclasses import dataclass
from itertools import takewhile

from runner.base.errors import UsageError
from runner.config.settings import Agent, Heartbeat, Settings
from runner.policy.resolve import chosen_policy
from runner.policy.tables import OuterPolicy
from runner.store.events.agent import HeartbeatBackedOff, HeartbeatDue, HeartbeatStarted
from runner.store.events.event import Event
from runner.store.events.log import EventLog
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import LIVE, TaskState
from runner.tasks.follow_up import FollowUp
from runner.tasks.request import queue

MAX_SKIPPED = 16
_FAILURES = frozenset({"failed", "lost", "timeout", "refused", "budget_exhausted", "turns_exhausted"})
_REMEMBERED_TASKS = 10


@dataclass(frozen=True)
class Skipped:
    reason: str


@dataclass(frozen=True)
class Beat:
    settings: Settings
    agent: Agent
    heartbeat: Heartbeat

    @property
    def name(self) -> str:
        return f"{self.agent.name}/{self.heartbeat.name}"

    @property
    def schedule(self) -> tuple[str, str | None]:
        return self.heartbeat.cron, self.heartbeat.timezone

    @property
    def _log(self) -> EventLog:
        directory = self.settings.state.agent(self.agent.name) / "heartbeats"
        directory.mkdir(parents=True, exist_ok=True)
        return EventLog(directory / f"{self.heartbeat.name}.jsonl")

    def last_scheduled(self) -> float | None:
        return next((event.at for event in reversed(self._log.read(HeartbeatDue))), None)

    def fire(self, *, by_hand: bool = False) -> TaskRecord | Skipped:
        """Queue its task, or ask for the last one to go on. A person is not held to the back-off."""
        log = self._log
        with log.claim():
            history = log.read(HeartbeatStarted, HeartbeatBackedOff)
            if not by_hand:
                log.append(HeartbeatDue())
            tasks = self._recent_tasks(history)
            if busy := next((task for task in tasks if task.status in LIVE or task.ready), None):
                return Skipped(f"its task {busy.id} has not ended")
            if tasks and self._may_continue(tasks[0]):
                record = TaskRecord(self.settings.state, tasks[0].id)
                FollowUp(Person(f"heartbeat {self.name}")).leave(record)
                return record
            failures = len(list(takewhile(lambda task: task.status in _FAILURES, tasks)))
            rested = len(
                list(takewhile(lambda event: isinstance(event, HeartbeatBackedOff), reversed(history)))
            )
            if not by_hand and rested < firings_to_skip(failures):
                log.append(HeartbeatBackedOff())
                return Skipped(f"its last {failures} tasks failed")
            record = queue(self.settings.state, self._request(tasks))
            log.append(HeartbeatStarted(task=record.id))
            return record

    def _recent_tasks(self, history: list[Event]) -> list[TaskState]:
        """Newest first, without those that `covey gc` has removed."""
        ids = [event.task for event in reversed(history) if isinstance(event, HeartbeatStarted)]
        records = (TaskRecord(self.settings.state, task) for task in ids[:_REMEMBERED_TASKS])
        return [record.state() for record in records if record.dir.exists() and not record.damage()]

    def _may_continue(self, task: TaskState) -> bool:
        if task.status != "turns_exhausted":
            return False
        try:
            outer = chosen_policy(self.settings, self.agent, None).outer
        except UsageError:
            outer = OuterPolicy()  # The firing is not lost: its task waits until the policy is mended.
        return task.starts <= outer.continuations

    def _request(self, earlier: list[TaskState]) -> TaskRequest:
        beat, text, read = self.heartbeat, self.heartbeat.task, tuple[str, ...]()
        if earlier and earlier[0].status == "turns_exhausted":
            text += (
                "\n\nThe last task of this heartbeat kept running out of turns and was given up. "
                f"Do not start the same work in the same way.\n{earlier[0].outcome.result}"
            )
            read = tuple(sorted(earlier[0].read))
        return TaskRequest(
            "run", text, self.agent.name, budget_usd=beat.budget_usd, heartbeat=beat.name, read=read
        )


def firings_to_skip(failures: int) -> int:
    """How many firings to skip: none after one failure, then 1, 2, 4 and so on."""
    return min(1 << (failures - 2), MAX_SKIPPED) if failures >= 2 else 0


def beats(settings: Settings) -> list[Beat]:
    return [Beat(settings, agent, beat) for agent in settings.agents.values() for beat in agent.heartbeats]


def find_beat(settings: Settings, name: str | None) -> Beat:
    """Find a heartbeat by `agent/heartbeat`, or by either name where that is unambiguous."""
    every = beats(settings)
    if not every:
        raise UsageError("No agent has a heartbeat. Add `heartbeats` to an agent in the settings.")
    found = [beat for beat in every if name in {None, beat.name, beat.agent.name, beat.heartbeat.name}]
    if len(found) != 1:
        raise UsageError(f"Name one of these heartbeats: {', '.join(beat.name for beat in found or every)}.")
    return found[0]
