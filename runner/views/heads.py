"""Whose commit a pushed branch has at its head now. A verdict says nothing about a later commit."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, reduce

from runner.store.change import Change
from runner.store.events.voice import RequestSeen


class Heads:
    def __init__(
        self, pushed: Callable[[str, str], Iterable[Change]], seen: Callable[[str, int], RequestSeen | None]
    ) -> None:
        """`pushed` gives all tasks' changes by URL and branch, and `seen` a request by project and number."""
        self._seen = seen
        self._in_order = cache(lambda *branch: sorted(pushed(*branch), key=lambda change: change.head_at))

    def latest(self, change: Change) -> Change:
        """The last push of any task to that branch, with the branch's request."""
        return reduce(_later, [*self._in_order(change.url, change.branch), change])

    def foreign(self, change: Change) -> str | None:
        """The commit at the head of that branch, where no task has pushed it."""
        last = self.latest(change)
        seen = self._seen(last.project, last.request) if last.project and last.request else None
        return seen.commit if seen and seen.at > last.head_at and seen.commit != last.commit else None

    def has_moved(self, change: Change) -> bool:
        return self.latest(change).commit != change.commit or bool(self.foreign(change))


def _later(known: Change, change: Change) -> Change:
    last, other = (known, change) if known.head_at > change.head_at else (change, known)
    if last.request or not other.request:
        return last
    return replace(last, request=other.request, request_url=other.request_url)
