"""Finds the issues and requests of one project that are worth a look. It blocks.

An item's pulse is cheap to ask and a look is not, so a poll looks only where the pulse has changed.
"""

import threading
import time
from contextlib import AbstractContextManager, suppress
from datetime import datetime

from pydantic import BaseModel

from runner.app import App
from runner.base.state import StateDir
from runner.base.stored import digest, write_whole
from runner.base.text import iso_time
from runner.forges.allowance import LOW
from runner.forges.connect import connect
from runner.forges.forge import Forge
from runner.forges.interface import ApiError, Delivery, Kind, Pulse
from runner.net.outbound import Outbound
from runner.service.triggers.look import Look
from runner.service.triggers.memory import GRACE_SECONDS, Memory
from runner.service.triggers.voice.outbox import Item
from runner.tasks.recheck import Recheck
from runner.views.index import TaskIndex

_CATCH_UP_SECONDS = 7 * 86400
_OVERLAP_SECONDS = 120
"""A forge can be slow to list a change, and GitLab marks an item as changed at most once a minute."""
_REST = 10
"""An item is asked after a tenth of the time that it has been quiet, and at least at every tenth poll."""
_FEW = 3
_WAIT_SECONDS = 900
"""A check that never ends changes no pulse, so a look that waits for one is repeated after this long."""
# The shares of a token's rate limit that are left to webhooks and writes, and to writes alone.
_POLL_RESERVE, _WEBHOOK_RESERVE = LOW, LOW / 2


class _Seen(BaseModel):
    """An item that has changed lately, or an open request of a task's."""

    kind: Kind
    number: int
    listed: str = ""
    task: str = ""
    """What the list of changes and the task's log last said of it."""
    is_owed: bool = True
    """Whether one of those two has changed since its pulse was taken."""
    pulse: Pulse | None = None
    looked: str = ""
    """All that the last look rested on."""
    waits_since: float | None = None
    """The time of the last look, if that one found the forge still at work."""
    moved: float = 0
    asked: float = 0

    def is_due(self, longest: float) -> bool:
        now = time.time()
        return not 0 <= now - self.asked < min((now - self.moved) / _REST, longest)


class _Stored(BaseModel):
    since: float
    closed: set[int] = set()
    seen: list[_Seen] = []


class ProjectWatch:
    """One thread may poll while another looks."""

    def __init__(self, state: StateDir, name: str, index: TaskIndex) -> None:
        self.memory = memory = Memory.of(state, name)
        self._name, self._index = name, index
        self._path = memory.log.path.with_suffix(".watch.json")
        stored = _Stored(since=max(memory.began, memory.last - GRACE_SECONDS))
        with suppress(FileNotFoundError, ValueError):  # The forge can tell all of it again.
            stored = _Stored.model_validate_json(self._path.read_bytes())
        self._since = max(stored.since, time.time() - _CATCH_UP_SECONDS)
        self._closed = stored.closed
        self._seen: dict[Item, _Seen] = {(one.kind, one.number): one for one in stored.seen}
        self._lock = threading.Lock()
        self.rechecks: dict[Item, Recheck] = {}
        """What looks have left to be done. A later look finds again what a restart has lost."""

    def poll(self, app: App, every: float) -> tuple[list[Item], list[Item]]:
        """The items that have changed, with the latest issues first, and those whose turn it is."""
        with self._connect(app, _POLL_RESERVE) as forge:
            began, since = time.time(), min(self._since, time.time() - _OVERLAP_SECONDS)
            found = {(kind, topic.number): topic for kind, topic in forge.changed_since(iso_time(since))}
            settled = began - max(0, time.time() - forge.clock()) - _OVERLAP_SECONDS
            with self._lock:
                for item, topic in found.items():
                    if item[0] == "request" and topic.state == "open" and item[1] in self._closed:
                        self._closed.remove(item[1])
                        # The list may be older than the look that found it closed.
                        self._of(item).looked = ""
            own = self._own_open(forge)
        times = {item: datetime.fromisoformat(topic.updated_at).timestamp() for item, topic in found.items()}
        with self._lock:
            for item, topic in found.items():
                if topic.state == "open" or item in own or self.memory.conversation_on(item):
                    seen, listed = self._of(item), digest(topic.model_dump_json())
                    seen.listed, seen.is_owed = listed, seen.is_owed or listed != seen.listed
            self._seen = {
                item: seen
                for item, seen in self._seen.items()
                if item in found or item in own or (seen.is_owed and began - seen.moved < _CATCH_UP_SECONDS)
            }
            # The cursor moves only to shorten the list, since an address that stays the same is free.
            self._since = settled if any(at < settled for at in times.values()) else min(since, settled)
            self._save()
            news = [item for item, seen in self._seen.items() if seen.is_owed]
            due = [item for item, seen in self._seen.items() if seen.is_due(_REST * every)]
        news.sort(key=lambda item: (item[0] != "issue", -times.get(item, 0), -item[1]))
        return news, [item for item in due if item not in news]

    def affected(self, app: App, delivery: Delivery) -> list[Item]:
        """The requests on which a push or a finished check may have a bearing."""

        def is_affected(seen: _Seen) -> bool:
            if seen.is_owed or not seen.pulse:
                return True
            if delivery.branch:
                return delivery.branch in seen.pulse.branches
            # The webhook that told of a new commit may have been lost, so others get their turn too.
            return delivery.commit in ("", seen.pulse.commit) or seen.is_due(_CATCH_UP_SECONDS)

        with self._connect(app, _WEBHOOK_RESERVE) as forge:
            own = self._own_open(forge)
        with self._lock:
            return [item for item in own if is_affected(self._of(item))]

    def look(self, app: App, item: Item, sender: str) -> bool:
        """Whether it needs another look soon. `sender` is whom a webhook names."""
        with self._connect(app, _WEBHOOK_RESERVE) as forge:
            again = self._look(app, forge, item, sender)
        with self._lock:
            if sender and (seen := self._seen.get(item)):
                seen.pulse, seen.moved = None, time.time()
            self._save()
        return again

    def look_if_changed(self, app: App, item: Item) -> bool | None:
        """As `look`, or None where nothing has changed."""
        with self._lock:
            seen = self._of(item)
            seen.asked, before = time.time(), (seen.listed, seen.task)
        with self._connect(app, _POLL_RESERVE) as forge:
            try:
                pulse = forge.pulse(*item)
            except ApiError as error:
                if error.is_rate_limit:
                    raise
                pulse = None  # The look knows what to do about an item that is gone, or closed to it.
            rests_on = digest(
                pulse.digest if pulse else "", seen.task, repr(app.settings.project(self._name).triggers)
            )
            has_waited = seen.waits_since and time.time() - seen.waits_since > _WAIT_SECONDS
            is_same = pulse and rests_on == seen.looked and not has_waited
            again = None if is_same else self._look(app, forge, item, "")
        with self._lock:
            # GitHub looks for a conflict only once it is asked, so the next poll asks again.
            has_begun = bool(pulse and pulse.is_unsure and not (seen.pulse and seen.pulse.is_unsure))
            seen.pulse, seen.is_owed = pulse, has_begun or before != (seen.listed, seen.task)
            if rests_on != seen.looked:
                seen.looked, seen.moved = rests_on, time.time()
                self._save()
                return again
        return None if again is None else False  # Only a change is worth a row of quick looks.

    def _look(self, app: App, forge: Forge, item: Item, sender: str) -> bool:
        project = app.settings.project(self._name)
        assert project.triggers
        look = Look(app, project, project.triggers, forge, self.memory, item)
        is_open = look.run(sender, self._index)
        if look.recheck:
            self.rechecks[item] = look.recheck
        with self._lock:
            if seen := self._seen.get(item):
                seen.waits_since = time.time() if look.again else None
            if item[0] == "request" and is_open is not None:
                (self._closed.discard if is_open else self._closed.add)(item[1])
        return look.again

    def _own_open(self, forge: Forge) -> list[Item]:
        """The requests of tasks, without those that are known to be closed."""
        tasks: dict[Item, str] = {}
        for number, row in self._index.requests_in(self._name, but=self._closed).items():
            tasks["request", number] = f"{row.id} {row.status} {row.ended}"
        unknown = [item for item in tasks if item not in self._seen and not self.memory.conversation_on(item)]
        numbers = {number for _, number in unknown}
        closed = numbers.difference(forge.open_requests()) if len(unknown) > _FEW else set()
        with self._lock:
            self._closed |= closed
            own = [item for item in tasks if item[1] not in self._closed]
            for item in own:
                seen = self._of(item)
                seen.task, seen.is_owed = tasks[item], seen.is_owed or tasks[item] != seen.task
        return own

    def _of(self, item: Item) -> _Seen:
        if item not in self._seen:
            self._seen[item] = _Seen(kind=item[0], number=item[1], moved=time.time())
        return self._seen[item]

    def _connect(self, app: App, reserve: float) -> AbstractContextManager[Forge]:
        return connect(Outbound.of(app.settings), app.settings.project(self._name), reserve=reserve)

    def _save(self) -> None:
        stored = _Stored(since=self._since, closed=self._closed, seen=list(self._seen.values()))
        write_whole(self._path, stored.model_dump_json().encode())
