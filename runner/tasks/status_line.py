"""The `COVEY_STATUS` line with which an outer run, or the sub-run of a trigger, may end its last message."""

import json
import re
from typing import Any

from runner.base.text import one_line
from runner.store.task_state import Outcome

# Models wrap the line in code ticks, a fence or bold marks.
_MARK = re.compile(r"[`*_]{0,3}COVEY_STATUS[`*_]*(:?)[`*_\s]*(?:json\s+)?", re.IGNORECASE)
_MAX_MARKS = 20


def read_status(message: str) -> Outcome:
    """Without the line a clean ending is done. A line that cannot be read is never done."""
    marks = list(_MARK.finditer(message))[-_MAX_MARKS:]
    if not marks:
        return Outcome("done", message)
    for mark in marks:
        match _object_to_the_end(message[mark.end() :]) if mark[1] else None:
            case {"status": "done" | "blocked" | "escalated" | "failed" as status, **fields}:
                before = message[: mark.start()].rstrip().removesuffix("```json").rstrip()
                before = before.removesuffix("```").rstrip() if before.count("```") % 2 else before
                result = _text(fields.get("result")) or before
                error = "The run reported that it failed." if status == "failed" else None
                return Outcome(
                    status, result, error, _text(fields.get("question")), _text(fields.get("correlation_key"))
                )
    line = one_line(message[marks[-1].start() :])
    return Outcome("failed", message, f"The run's status line cannot be read: {line}")


def _object_to_the_end(text: str) -> Any:
    try:
        return json.loads(text.rstrip("`*_. \t\r\n"), strict=False)
    except (ValueError, RecursionError):
        return None


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
