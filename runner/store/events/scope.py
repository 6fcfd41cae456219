"""The events of what a task has seen, and of the budget that it shares with the tasks that it queues."""

from runner.store.events.event import Event, event
from runner.store.people import Person


@event("project_read")
class ProjectRead(Event):
    project: str


@event("budget_named")
class BudgetNamed(Event):
    """A person's new total for this task and all that share its budget."""

    usd: float
    who: Person


@event("kin_spent")
class KinSpent(Event):
    """What the other tasks under its budget have spent so far."""

    usd: float
