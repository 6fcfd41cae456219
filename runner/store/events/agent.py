"""The events that outlive tasks: of heartbeats, of tasks that runs created, and of triggers."""

from runner.store.conversation import Conversation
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


@event("files_vouched")
class FilesVouched(Event):
    """The strangers' files that an issue or request had when it was first read after a writer's word."""

    key: str
    urls: tuple[str, ...]


@event("text_seen")
class TextSeen(Event):
    """The title and description of an issue or a request, on a forge that may not tell of edits."""

    kind: str
    number: int
    digest: str
    since: str
    """When the forge had last updated the item."""


@event("cues_handled")
class CuesHandled(Event):
    keys: tuple[str, ...]
    task: str | None
    """None where they started nothing."""


@event("cues_taken")
class CuesTaken(Event):
    """Written before a task is queued or sent a reply. After a crash, `mark` shows whether that was done."""

    keys: tuple[str, ...]
    mark: str
    """The key of the task, or the id of the reply."""
    on_request: int | None
    """Where the cues stand, unless that is the conversation's own issue or request."""
    person: str
    wants_answer: bool
    is_internal: bool
    conversation: Conversation
    """As it will be. A task that is yet to be queued has no id."""


@event("conversation_changed")
class ConversationChanged(Event):
    conversation: Conversation
