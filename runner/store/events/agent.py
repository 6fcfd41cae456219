"""The events that outlive tasks: of heartbeats, of tasks that runs created, and of triggers."""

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


@event("watch_began")
class WatchBegan(Event):
    """The service has seen a project's triggers for the first time."""


@event("text_vouched")
class TextVouched(Event):
    """A writer has asked for work on a stranger's issue or request, as it then stood."""

    kind: str
    number: int
    digest: str


@event("cues_handled")
class CuesHandled(Event):
    keys: tuple[str, ...]
    task: str | None
    """None where they started nothing."""
    follow_up: bool = False
