"""The chart: who reports to whom, and how each stands. It is rebuilt from the event log."""

import time
from dataclasses import dataclass

from runner.store.events.team import Report
from runner.store.task_record import TaskRecord
from runner.store.task_state import Status
from runner.teams.fold import TeamFold
from runner.teams.health import health_of, next_rung, status_of
from runner.teams.roster import Health, Member, Role, Roster, Rung


@dataclass(frozen=True)
class MemberRow:
    id: str
    name: str
    supervisor: str | None
    role: Role
    level: int
    """The executive is on level 1."""
    status: Status
    health: Health
    cost_usd: float
    """Of its own runs and sub-runs, so that the rows add up to the task's cost."""
    budget_usd: float | None
    """Its grant, which its hires' grants come out of."""
    tokens: int
    model: str | None
    looping: str | None
    next_rung: Rung | None
    replaces: str | None
    report: Report | None


@dataclass(frozen=True)
class Chart:
    members: tuple[MemberRow, ...]
    """Each comes before its subordinates. Empty for a task that is no team."""


def chart(record: TaskRecord) -> Chart:
    if record.state().request.kind != "team":
        return Chart(())
    roster, now = TeamFold(record.log).roster(), time.time()
    members = roster.branch(roster.executive) if roster.members else []
    return Chart(tuple(row(roster, member, now) for member in members))


def row(roster: Roster, member: Member, now: float) -> MemberRow:
    health = health_of(roster, member, now)
    return MemberRow(
        id=member.id,
        name=member.name,
        supervisor=member.supervisor,
        role=member.role,
        level=roster.level(member),
        status=status_of(roster, member),
        health=health,
        cost_usd=member.cost_usd,
        budget_usd=member.budget_usd,
        tokens=member.tokens,
        model=member.seen_model or member.model,
        looping=member.looping,
        next_rung=next_rung(member, health),
        replaces=member.replaces,
        report=member.report,
    )
