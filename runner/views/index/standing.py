"""Brings stored rows up to date with what has happened outside their logs."""

import sqlite3
import time
from collections.abc import Iterable, Sequence

from runner.store.change import Change
from runner.views.heads import Heads
from runner.views.outside import Sight
from runner.views.waits import Wait, current, for_review

_LATER = "SELECT 1 FROM tags WHERE tag = {} AND task > {}"


def waiting_tasks(db: sqlite3.Connection, sight: Sight) -> dict[str, int]:
    """Each task that waits for a person, with the rank of its most urgent reason."""
    found = db.execute(
        f"""SELECT task, rank, kind, since, project, request, checkout FROM waits AS one WHERE until > ?
        AND (subject = '' OR NOT EXISTS ({_LATER.format("subject", "one.task")}))""",
        (time.time(),),
    )
    ranks: dict[str, int] = {}
    for task, rank, *facts in found:
        if rank < ranks.get(task, rank + 1) and not sight.has_ended(task, *facts):
            ranks[task] = rank
    return ranks


def not_ended(db: sqlite3.Connection, sight: Sight, task: str, waits: Iterable[Wait]) -> list[Wait]:
    return [
        one
        for one in current(waits)
        if not sight.has_ended(task, one.kind, one.since, one.project, one.request, one.checkout)
        and not db.execute(_LATER.format("?", "?"), (one.subject, task)).fetchone()
    ]


def at_the_heads(waits: Iterable[Wait], changes: Sequence[Change], heads: Heads) -> list[Wait]:
    """A failed check says nothing of a commit that was pushed after it."""

    def has_moved(wait: Wait) -> bool:
        return any(heads.has_moved(one) for one in changes if one.request_url == wait.url)

    return [for_review(one) if one.kind == "failing" and has_moved(one) else one for one in waits]
