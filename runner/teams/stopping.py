"""Ending a branch from outside the team's own process."""

import time

from runner.base.errors import RefusedError, UsageError
from runner.base.state import StateDir
from runner.base.text import one_line
from runner.store.events.team import MemberStopRequested
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE
from runner.tasks.kin import stop_queued
from runner.teams.journal import Journal
from runner.teams.roster import Member
from runner.views.index import TaskIndex

_POLL_SECONDS = 0.1


def task_of(state: StateDir, member: str) -> TaskRecord:
    for row in TaskIndex(state).find("kind", "team"):
        if member in Journal(record := TaskRecord(state, row.id)).roster.members:
            return record
    raise UsageError(
        f"There is no member {one_line(member, 60)!r}. `covey team status TASK_ID` lists a team's members."
    )


def find_member(record: TaskRecord, name: str) -> Member:
    if member := Journal(record).roster.find(name):
        return member
    raise UsageError(
        f"Task {record.id} has no member {one_line(name, 60)!r}. `covey team status {record.id}` lists them."
    )


def stop_branch(record: TaskRecord, id: str, who: Person, seconds: float) -> None:
    """End a member and all below it, wait for their final reports, and stop what they have queued."""
    journal = Journal(record)
    member = journal.roster.members[id]
    if not member.open:
        raise RefusedError(f"{member.name} has already ended, so there is nothing to stop.")
    journal.write(MemberStopRequested(member=member.id, by=who.by, user=who.user, branch=True))
    branch = [other for other in journal.roster.branch(member) if other.open]
    deadline = time.monotonic() + seconds
    while not _have_ended(journal, branch):
        if time.monotonic() > deadline:
            raise RefusedError(
                f"{member.name} was told to stop and is still ending. See `covey team status {record.id}`."
            )
        time.sleep(_POLL_SECONDS)
    stop_queued(record, who, {other.id for other in journal.roster.branch(member)})


def _have_ended(journal: Journal, branch: list[Member]) -> bool:
    """While no runner drives the task, this writes the reports. The claim keeps one from starting."""
    journal.record.state()
    with journal.record.log.claim():
        journal.catch_up()
        undriven = journal.roster.status not in LIVE
        for member in reversed(branch) if undriven else ():
            journal.end_stopped(member)
    if undriven:
        journal.release_ended()
    return not any(member.open for member in branch)
