"""What reaches a task together with all that it has queued: its figure, more money, and a stop. It blocks."""

from collections.abc import Collection
from contextlib import suppress

from runner.base.errors import DamagedError, ForbiddenError, NotFoundError, RefusedError
from runner.policy.tables import Policy
from runner.store.accounts import ROOT
from runner.store.events.scope import BudgetNamed
from runner.store.ledger import dollars
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.tasks.follow_up import FollowUp


def named_figure(record: TaskRecord) -> float | None:
    """The total for the task and all that share its budget. None where nobody has named one."""
    family, request = record.family(), record.fold().request
    if request.parent and family.root != record.id:
        with family.claim():  # A runner may have died between queueing it and listing it.
            family.add(record.id, request.parent)
    named = family.named()
    return named.usd if named else TaskRecord(record.state_dir, family.root).fold().request.budget_usd


def require_within(policy: Policy, usd: float | None, most: float | None) -> None:
    if usd is not None and most is not None and usd > most:
        raise ForbiddenError(
            f"Policy {policy.name} allows at most {dollars(most)} for a task. "
            "Name less, or raise `max_usd` under [budget] in that policy."
        )


def set_budget(record: TaskRecord, usd: float, who: Person) -> list[str]:
    """Running tasks have the new total at once. Returns those that had run out, and now wait to go on."""
    record.state()
    record.log.append(BudgetNamed(usd=usd, who=who))
    (budget := record.budget()).open(ROOT, None, usd)
    woken = []
    for task in record.family().parents() if budget.available() else ():
        with suppress(RefusedError, NotFoundError, DamagedError):
            if (member := TaskRecord(record.state_dir, task)).state().status == "budget_exhausted":
                FollowUp(who).leave(member)
                woken.append(task)
    if record.fold().ended:
        record.seal("ending")
    return woken


def stop_all(record: TaskRecord, who: Person, *, withdraws: bool = True) -> list[TaskRecord]:
    """Ask the task and all below it to stop. Returns those that had not ended, and raises if all had."""
    try:
        record.request_stop(who, withdraws=withdraws)
    except RefusedError:
        if below := stop_queued(record, who):
            return below
        raise
    return [record, *stop_queued(record, who)]


def stop_queued(record: TaskRecord, who: Person, members: Collection[str] | None = None) -> list[TaskRecord]:
    """Those that the task has queued, or only these members of its team.

    A task that was told to stop queues nothing more, so none can slip through.
    """
    stopped = []
    with (family := record.family()).claim():
        children = [task for task, parent in family.parents().items() if parent == record.id]
    for child in children:
        with suppress(RefusedError, NotFoundError, DamagedError):
            below = TaskRecord(record.state_dir, child)
            if members is None or below.fold().request.member in members:
                stopped += stop_all(below, who)
    return stopped
