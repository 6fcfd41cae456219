"""A team's chart, as rows."""

from runner.record.store import TaskRecord
from runner.service.timeline.model import Member


def read_members(record: TaskRecord) -> list[Member]:
    return []
