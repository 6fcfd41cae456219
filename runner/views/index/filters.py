"""A list's filter as SQL."""

import json
import time
from collections.abc import Collection

from runner.views.index.entries import tag
from runner.views.listing import Filter
from runner.views.search import id_part, needle, words_in

_GROUPS = {
    "": tag("task"),
    "attention": tag("task"),
    "active": tag("group", "active"),
    "failed": tag("group", "failed"),
    "commands": tag("group", "commands"),
}
_HAS_TAG = "EXISTS (SELECT 1 FROM tags WHERE tag = ? AND task = one.task)"


def selection(wanted: Filter, among: Collection[str] | None) -> tuple[str, list[object]]:
    """What follows FROM, with its values. The cheap conditions come first."""
    values: list[object] = [_GROUPS.get(wanted.status) or tag("status", wanted.status), time.time()]
    conditions = ["tag = ? AND until > ?"]
    if among is not None:
        conditions.append("task IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(list(among)))
    named = {"agent": wanted.agent, "project": wanted.project, "group": "work" * wanted.only_work}
    for name, value in named.items():
        if value:
            conditions.append(_HAS_TAG)
            values.append(tag(name, value))
    if wanted.since:
        conditions.append("EXISTS (SELECT 1 FROM tasks WHERE id = one.task AND tasks.until >= ?)")
        values.append(wanted.since)
    if words := words_in(wanted.words):
        conditions.append(
            f"""NOT EXISTS (SELECT 1 FROM words CROSS JOIN (VALUES {",".join(["(?, ?)"] * len(words))})
            WHERE task = one.task AND NOT instr(marked, column1) AND NOT ifnull(instr(task, column2), 0))"""
        )
        values += [value for word in words for value in (needle(word), id_part(word))]
    return f"tags AS one WHERE {' AND '.join(conditions)}", values
