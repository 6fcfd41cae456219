"""Brings stored rows up to date with what has happened outside their logs."""

import sqlite3
import time
from collections.abc import Iterable

from runner.views.heads import Heads
from runner.views.listing import TaskRow
from runner.views.outside import Sight
from runner.views.waits import Wait, current, for_a_failed_pipeline, for_a_new_request, for_review, rank_of

_LATER = "SELECT 1 FROM tags WHERE tag = {} AND task > {}"


def waiting_tasks(db: sqlite3.Connection, sight: Sight) -> dict[str, int]:
    """Each task that waits for a person, with the rank of its most urgent reason."""
    found = db.execute(
        f"""SELECT task, rank, kind, since, project, request, checkout FROM waits AS one WHERE until > ?
        AND (subject = '' OR NOT EXISTS ({_LATER.format("subject", "one.task")}))""",
        (time.time(),),
    )
    ranks: dict[str, int] = {}
    for task, logged, kind, since, project, request, checkout in found:
        rank = rank_of("failing") if kind == "review" and sight.failed_pipeline(project, request) else logged
        is_first = rank < ranks.get(task, rank + 1)
        if is_first and not sight.has_ended(task, kind, since, project, request, checkout):
            ranks[task] = rank
    return ranks


def not_ended(db: sqlite3.Connection, sight: Sight, task: str, waits: Iterable[Wait]) -> list[Wait]:
    return [
        one
        for one in current(waits)
        if not sight.has_ended(task, one.kind, one.since, one.project, one.request, one.checkout)
        and not db.execute(_LATER.format("?", "?"), (one.subject, task)).fetchone()
    ]


def at_the_heads(row: TaskRow, waits: Iterable[Wait], heads: Heads, sight: Sight) -> list[Wait]:
    """A failed check or pipeline says nothing of a commit that was pushed after it."""

    def as_now(wait: Wait) -> Wait:
        if wait.pushes_to and (seen := sight.request(*wait.pushes_to)) and seen.state == "merged":
            return for_a_new_request(wait, row.requests[wait.pushes_to])
        changes = [one for one in row.changes if one.request_url == wait.url]
        if wait.kind == "failing" and any(map(heads.has_moved, changes)):
            wait = for_review(wait)
        if wait.kind == "review" and (pipeline := sight.failed_pipeline(wait.project, wait.request)):
            tips = [heads.foreign(one) or heads.latest(one).commit for one in changes]
            if pipeline.commit in tips:
                return for_a_failed_pipeline(wait, row.id, pipeline.failing)
        return wait

    return sorted(map(as_now, waits), key=lambda wait: wait.rank)
