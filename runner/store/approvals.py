"""Asking for, deciding and using approvals. Each step is a claim, so an approval is used once."""

import re
import time
from collections.abc import Mapping
from typing import Any

from runner.base.errors import ForbiddenError, NotFoundError, RefusedError, UsageError
from runner.base.text import one_line
from runner.store.events.task import ApprovalDecided, ApprovalRequested, ApprovalUsed, ApprovedWrite
from runner.store.four_eyes import objection
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_state import Approval
from runner.store.tasks import TaskStore

MAX_PENDING = 20
SECTION = "=== "
"""Begins the heading of each part, in a diff that has several."""


def take(record: TaskRecord, fingerprint: str, *, can_go_on: bool = False) -> Approval | None:
    """The approval that speaks for this call, if any. One that was granted is now used up.

    With `can_go_on`, one whose call was cut off before it could have an effect is used once more.
    """
    with record.log.claim():
        for approval in record.fold().approvals.values():
            has_not_acted = approval.call == "cut_off" and not approval.writes
            is_owed = can_go_on and has_not_acted and time.time() < approval.expires
            if approval.fingerprint == fingerprint and (
                is_owed or approval.status not in {"used", "expired"}
            ):
                if is_owed or (approval.status != "pending" and not approval.used):
                    record.log.append(ApprovalUsed(id=approval.id, is_followed=True))
                    record.fold()
                return approval
    return None


def note_write(record: TaskRecord, approval: str, may_act: bool) -> None:
    if record.fold().approvals[approval].call:
        record.log.append(ApprovedWrite(id=approval, may_act=may_act))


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
        found = [record.fold().approvals[record.id + number]] if number else record.fold().pending_approvals
    except (UsageError, KeyError):
        raise NotFoundError(
            f"There is no approval {one_line(name, 60)!r}. `covey approvals` lists them."
        ) from None
    if not found:
        raise NotFoundError(
            f"There is no approval that waits in task {record.id}. `covey approvals` lists them."
        )
    if len(found) > 1:
        names = ", ".join(f"{one.id} ({one.action})" for one in found)
        raise NotFoundError(f"{len(found)} calls wait in task {record.id}. Name one: {names}.")
    return record, found[0]


def decided(record: TaskRecord, name: str) -> Approval:
    """The one that was decided under this name: its own id, or the task's for the latest."""
    known = record.fold().approvals
    if number := re.search(r"-a\d{1,4}$", name):
        return known[record.id + number[0]]
    return max(known.values(), key=lambda approval: approval.decided_at or 0)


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
        record.log.append(ApprovalDecided(id=name, approved=approved, who=who, comment=comment))
        return record.fold().approvals[name]
