"""Asking for, deciding and using approvals. Each step is a claim, so an approval is used once."""

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from runner.base.errors import ForbiddenError, NotFoundError, RefusedError, UsageError
from runner.base.text import one_line
from runner.store.events.task import ApprovalDecided, ApprovalRequested, ApprovalUsed
from runner.store.four_eyes import objection
from runner.store.people import Person
from runner.store.task_state import Approval, TaskState
from runner.store.tasks import TaskRecord, TaskStore

MAX_PENDING = 20
SECTION = "=== "
"""Begins the heading of each part, in a diff that has several."""


def take(record: TaskRecord, fingerprint: str) -> Approval | None:
    """The approval that speaks for this call, if any. One that was granted is now used up."""
    with record.log.claim():
        for approval in record.fold().approvals.values():
            if approval.fingerprint == fingerprint and approval.status not in {"used", "expired"}:
                if approval.status != "pending" and not approval.used:
                    record.log.append(ApprovalUsed(id=approval.id), synced=True)
                    record.fold()
                return approval
    return None


def request(record: TaskRecord, fingerprint: str, diff: str, lifetime: float, **details: Any) -> Approval:
    with record.log.claim():
        task = record.fold()
        for approval in task.pending_approvals:
            if approval.fingerprint == fingerprint:
                return approval
        if len(task.pending_approvals) >= MAX_PENDING:
            raise RefusedError(
                f"{MAX_PENDING} approvals are already pending. End your turn and wait for them."
            )
        name = f"{record.id}-a{len(task.approvals) + 1}"
        record.save_diff(name, diff)
        expires = time.time() + lifetime
        record.log.append(ApprovalRequested(id=name, fingerprint=fingerprint, expires=expires, **details))
        return record.fold().approvals[name]


def find(store: TaskStore, name: str) -> tuple[TaskRecord, Approval]:
    """Find an approval by its id, or by the id of a task that has just one pending."""
    task, number, *_ = [*re.split(r"(-a\d{1,4})$", name.removeprefix("approval:")), ""]
    try:
        record = store.open(task)
        (approval,) = (
            [record.fold().approvals[record.id + number]] if number else record.fold().pending_approvals
        )
        return record, approval
    except (UsageError, KeyError, ValueError):
        raise NotFoundError(
            f"There is no approval {one_line(name, 60)!r}. `covey approvals` lists them."
        ) from None


def decide(
    record: TaskRecord,
    name: str,
    *,
    approved: bool,
    who: Person,
    comment: str = "",
    owners: Mapping[str, str] | None = None,
) -> Approval:
    """`owners` is the settings' table of whose each name is."""
    with record.log.claim():
        approval = record.fold().approvals[name]
        if approval.status == "expired":
            raise RefusedError(
                f"Approval {name} has expired. `covey resume {record.id}` lets the task ask again."
            )
        if approval.status != "pending":
            verb = "approved" if approval.approved else "denied"
            raise RefusedError(f"Approval {name} was already {verb} by {approval.decider}.")
        if (
            approved
            and approval.others
            and (why := objection(who.user, record.fold().instructors, owners or {}))
        ):
            raise ForbiddenError(f"The policy of task {record.id} has `others` under [approvals]. {why}")
        record.log.append(ApprovalDecided(id=name, approved=approved, who=who, comment=comment), synced=True)
        return record.fold().approvals[name]


def pending(store: TaskStore) -> Iterator[tuple[TaskState, Approval]]:
    """Those that wait for a person, newest task first."""
    for task in store.states():
        yield from ((task, approval) for approval in task.awaited_approvals)
