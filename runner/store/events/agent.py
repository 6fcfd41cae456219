"""The events in an agent's own logs, which outlive its tasks: heartbeats, and tasks that runs created."""

from runner.store.events.event import Event, event


@event("due")
class HeartbeatDue(Event):
    """Its time came, whether or not it then started a task."""


@event("backed_off")
class HeartbeatBackedOff(Event):
    """It was skipped, because its last tasks failed."""


@event("started")
class HeartbeatStarted(Event):
    task: str


@event("task_creating")
class ChildCreating(Event):
    parent: str
    key: str | None


@event("task_created")
class ChildCreated(Event):
    parent: str
    key: str | None
    task: str
