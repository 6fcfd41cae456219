"""The stored index of all tasks. The logs stay the only truth, so its file can be deleted at any time."""

from runner.views.index.queries import Some, Spend, TaskIndex

__all__ = ["Some", "Spend", "TaskIndex"]
