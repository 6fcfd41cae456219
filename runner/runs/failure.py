"""An exception, in the words that a task's record keeps."""

import os

from runner.record.store import NO_ROOM


def reason(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error) or type(error).__name__
    if error.errno in NO_ROOM:
        return "The disk of the state directory is full. Free some space, as with `covey gc`."
    place = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
    return f"{error.strerror}{place}."
