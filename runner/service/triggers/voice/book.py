"""What the host owes one project's forge and has said there, as a fold of its log."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import cast

from runner.service.triggers.voice.outbox import Item
from runner.store.events import voice as events
from runner.store.events.event import Event, declared_in
from runner.store.events.log import EventCursor, EventLog

Owed = events.ReactionOwed | events.RemarkOwed


def item_of(event: Owed | events.DemandPassed | events.StatusShown) -> Item:
    return cast(Item, (event.kind, event.number))


def item_named(topic: str) -> Item | None:
    found = re.search(r"([#!])(\d+)$", topic)
    return ("issue" if found[1] == "#" else "request", int(found[2])) if found else None


def key_of(item: Item, name: str) -> str:
    return f"{item[0]} {item[1]} {name}"


class Book:
    def __init__(self, log: EventLog) -> None:
        self._cursor = EventCursor(log, *declared_in(events))
        self.keys: set[str] = set()
        """Of all that was ever owed."""
        self.owed: dict[str, Owed] = {}
        """What has not been delivered, oldest first."""
        self.tasks: defaultdict[Item, list[str]] = defaultdict(list)
        """By item, the tasks whose status comment is there. The last is the present one."""
        self.demands: dict[str, list[events.DemandPassed]] = {}
        self.stops: dict[str, events.StopExplained] = {}
        self.requests: dict[int, events.RequestSeen] = {}
        self.shown: dict[Item, events.StatusShown] = {}
        self.touched: set[str] = set()
        """The tasks that events have spoken of, until a reader clears this."""
        self.touched_requests: set[int] = set()

    def home_of(self, task: str) -> Item:
        first = self.demands[task][0]
        return item_named(first.topic) or item_of(first)

    def catch_up(self) -> None:
        for event in self._cursor.new():
            self._apply(event)
            if isinstance(event, events.RequestSeen):
                self.touched_requests.add(event.number)
            elif task := getattr(event, "task", None):
                self.touched.add(task)

    def _apply(self, event: Event) -> None:
        match event:
            case events.ReactionOwed():
                self._owe(f"reaction {event.comment} {event.on_diff}", event)
            case events.RemarkOwed():
                self._owe(event.key, event)
                # Whoever asks for the status may be missing its comment, so that is written again.
                if event.task in self.demands and (shown := self.shown.get(self.home_of(event.task))):
                    self.shown[item_of(shown)] = replace(shown, digest="", stamp="")
            case events.Delivered():
                self.owed.pop(event.key, None)
            case events.DemandPassed():
                self.demands.setdefault(event.task, []).append(event)
                tasks = self.tasks[self.home_of(event.task)]
                tasks[:] = [*(task for task in tasks if task != event.task), event.task]
            case events.StopExplained():
                self.stops[event.task] = event
            case events.RequestSeen():
                self.requests[event.number] = event
            case events.StatusShown():
                self.shown[item_of(event)] = event

    def _owe(self, name: str, event: Owed) -> None:
        if (key := key_of(item_of(event), name)) not in self.keys:
            self.keys.add(key)
            self.owed[key] = event
