"""How much money a person may add to a task. It blocks."""

from dataclasses import dataclass

from runner.base.errors import ForbiddenError, RefusedError
from runner.config.settings import Settings
from runner.policy.resolve import sub_policy
from runner.policy.tables import Policy
from runner.store.budget import MAX_USD
from runner.store.ledger import dollars
from runner.store.task_record import TaskRecord
from runner.tasks.kin import named_figure


@dataclass(frozen=True)
class Purse:
    limit: float | None
    """What the task may spend in all. None where nothing limits it but the day's limit."""
    spent: float
    most: float
    """The highest total that a person may give it."""
    bound: str
    """What sets that, and how to change it."""
    is_spent: bool
    """Whether it has run out, and has no more now. Going on would only end the same way."""

    @property
    def room(self) -> float:
        """The most that can be added."""
        return 0 if self.limit is None else max(0, round(self.most - max(self.limit, self.spent), 6))

    def total_with(self, usd: float) -> float:
        if self.limit is None:
            raise RefusedError("This task has no budget of its own, so there is none to add to.")
        if usd > self.room:
            left = f"At most {dollars(self.room)} can be added. " if self.room else ""
            raise ForbiddenError(left + self.bound)
        return min(self.most, round(max(self.limit, self.spent) + usd, 6))


def purse_of(settings: Settings, policy: Policy, record: TaskRecord) -> Purse:
    task = record.fold()
    limit, most = policy.budget.limit(named_figure(record)), policy.budget.most
    has_run_out = task.is_out_of_money and not (task.outcome.cause or task.wake)
    is_spent = has_run_out and limit is not None and limit <= (task.budget_usd or 0)
    bound = _bound(policy)
    # All that a `code` task spends is under its project's policy too.
    project = next(iter(task.projects), task.request.repo) if task.request.kind == "code" else None
    own = sub_policy(settings, policy, project if project in settings.projects else None)
    if own.budget != policy.budget:
        is_spent = False  # The record does not say whether the project's limit has been raised since.
        is_named = task.request.budget_usd is not None
        limit = limit if is_named else own.budget.limit(None)
        if own.budget.most is not None and own.budget.most != policy.budget.most:
            most, bound = own.budget.most, _bound(own)
    return Purse(limit, task.total_usd, MAX_USD if most is None else most, bound, is_spent)


def _bound(policy: Policy) -> str:
    most = policy.budget.most
    return (
        f"Policy {policy.name} allows at most {dollars(MAX_USD if most is None else most)} for a task. "
        "To allow more, raise `max_usd` under [budget] in that policy."
    )
