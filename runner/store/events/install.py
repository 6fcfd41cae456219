"""The events of the install itself, which belong to no task."""

from runner.base.state import StateDir
from runner.store.events.event import Event, event
from runner.store.events.log import EventLog
from runner.store.people import Person


def install_log(state: StateDir) -> EventLog:
    return EventLog(state.root / "install.jsonl")


@event("user_added")
class UserAdded(Event):
    name: str
    roles: tuple[str, ...]
    who: Person


@event("user_removed")
class UserRemoved(Event):
    name: str
    who: Person


@event("record_removed")
class RecordRemoved(Event):
    removed: str
    """The task's id."""
    digest: str
    """Of the signed mark that stands for it."""


@event("work_removed")
class WorkRemoved(Event):
    removed: str
    """The id of the task, and after a dot the name of a member."""
    saved: str | None
    """The folder, where there was work that is nowhere else."""


@event("key_rotated")
class KeyRotated(Event):
    digest: str
    """Of the mark in the chain."""
    who: Person
