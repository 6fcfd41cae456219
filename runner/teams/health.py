"""How a member stands, and what its supervisor should try next. Pure: the time is an argument."""

from runner.store.task_state import LIVE, Status
from runner.teams.roster import Health, Member, Roster, Rung

MAX_NUDGES = 2


def status_of(roster: Roster, member: Member) -> Status:
    if member.report and not member.open:
        return member.report.status
    if roster.status not in LIVE and (member.supervisor is None or member.phase == "running"):
        return roster.status
    if member.asking:
        return member.asking.status
    if member.phase == "waiting":
        return "blocked" if member.approvals else "waiting"
    if roster.status == "stopped":
        return "stopped"
    return "running" if member.phase == "running" else "queued"


def health_of(roster: Roster, member: Member, now: float) -> Health:
    """Blocked comes before any clock, since a member that has just said so looks freshly alive."""
    if not member.open:
        died = member.report is not None and member.report.by == "runner"
        return "lost" if died and not (member.stopped_by or member.replaced_by) else "closed"
    status = status_of(roster, member)
    if member.asking or member.approvals or status in {"blocked", "escalated"}:
        return "blocked"
    if status == "stopped":
        return "closed"
    if status not in {*LIVE, "queued"}:
        return "lost"
    silent = silence(member, now)
    if silent >= roster.stalled_after:
        return "stalled"
    return "quiet" if silent >= roster.quiet_after else "ok"


def silence(member: Member, now: float) -> float:
    """For how long the member has done nothing. Only time in which it runs counts."""
    return max(0.0, now - member.active) if member.phase == "running" else 0.0


def next_rung(member: Member, health: Health) -> Rung | None:
    if member.asking:
        return "answer"
    if member.supervisor is None or not (member.looping or health in {"lost", "stalled", "quiet"}):
        return None
    if health != "lost" and member.nudges < MAX_NUDGES:
        return "nudge"
    return "reassign" if member.transcript_read else "transcript"
