"""A project's conversations and handled cues, so that neither a repeat nor a restart handles one again."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.base.state import StateDir
from runner.base.stored import digest
from runner.forges.interface import Kind, Topic
from runner.store.conversation import Conversation
from runner.store.events.agent import ConversationChanged, CuesHandled, CuesTaken, TextSeen, WatchBegan
from runner.store.events.event import Event
from runner.store.events.log import EventLog

GRACE_SECONDS = 3600
"""A cue from this long before the first look still counts. Older ones were not meant for this service."""


@dataclass
class Memory:
    """A fold of the project's log."""

    log: EventLog
    began: float
    is_new: bool
    keys: set[str] = field(default_factory=set)
    last: float = 0.0
    conversations: dict[tuple[str, int], Conversation] = field(default_factory=dict)
    """By their keys. It is replaced, never changed, so any thread may read it."""
    in_doubt: CuesTaken | None = None
    """What may or may not have reached its task."""
    texts: dict[tuple[str, int], TextSeen] = field(default_factory=dict)

    @classmethod
    def of(cls, state: StateDir, project: str) -> "Memory":
        (folder := state.service / "triggers").mkdir(parents=True, exist_ok=True)
        log = EventLog(folder / f"{project}.jsonl")
        if is_new := not log.read(WatchBegan):
            log.append(WatchBegan())
        memory = cls(log, log.read(WatchBegan)[0].at - GRACE_SECONDS, is_new)
        for event in log.read(CuesTaken, CuesHandled, ConversationChanged, TextSeen):
            memory._learn(event)
        return memory

    def conversation_on(self, item: tuple[Kind, int]) -> Conversation | None:
        return self.work_on(item) or self.review_of(item)

    def review_of(self, item: tuple[Kind, int]) -> Conversation | None:
        return self.conversations.get(("review", item[1])) if item[0] == "request" else None

    def work_on(self, item: tuple[Kind, int]) -> Conversation | None:
        """The one that began there, or whose request it is or was."""
        if item in self.conversations or item[0] == "issue":
            return self.conversations.get(item)
        known = (one for one in self.conversations.values() if not one.is_review)
        return next((one for one in known if item[1] in (one.request, *one.former_requests)), None)

    def note(self, conversation: Conversation) -> None:
        if self.conversations.get(conversation.key) != conversation:
            self._add(ConversationChanged(conversation=conversation))

    def sight(self, item: tuple[Kind, int], topic: Topic) -> str:
        """The forge's time from which every look has found this very text."""
        text = digest(topic.title, topic.description)
        if item not in self.texts or self.texts[item].digest != text:
            self._add(TextSeen(kind=item[0], number=item[1], digest=text, since=topic.updated_at))
        return self.texts[item].since

    def take(self, taken: CuesTaken) -> None:
        self._add(taken)

    def keep(self, keys: Iterable[str], task: str | None = None) -> None:
        self._add(CuesHandled(keys=tuple(keys), task=task))

    def _add(self, event: Event) -> None:
        self.log.append(event)
        self._learn(event)

    def _learn(self, event: Event) -> None:
        match event:
            case CuesTaken():
                self.in_doubt = event
            case CuesHandled():
                self.keys.update(event.keys)
                self.last, self.in_doubt = max(self.last, event.at), None
            case TextSeen():
                self.texts[event.kind, event.number] = event
            case ConversationChanged():
                self.conversations = {**self.conversations, event.conversation.key: event.conversation}
