"""Putting a task in the queue."""

from runner.policy.resolve import task_policy
from runner.record.model import TaskRequest
from runner.record.request import checked
from runner.record.store import TaskRecord, TaskStore
from runner.settings import Settings


def submit(settings: Settings, request: TaskRequest) -> TaskRecord:
    """A policy that cannot be used is reported now, and not in the night."""
    request = checked(request)
    task_policy(settings, settings.agent(request.agent), request.policy)
    return TaskStore(settings.state).enqueue(request)
