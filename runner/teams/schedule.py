"""Who runs next, and what is done when nobody can."""

from runner.base.text import paragraphs
from runner.store.task_state import Outcome
from runner.teams import prompts
from runner.teams.health import silence
from runner.teams.journal import Journal, by_runner
from runner.teams.roster import RUNNER, Member, Roster

_GRACE_SECONDS = 2.0
"""For a member that has asked its question to end its turn."""


def to_wake(roster: Roster, max_running: int, now: float) -> list[Member]:
    """Supervisors come first. They may borrow the slot of a member in trouble: nobody else can free it."""
    running = [member for member in roster.members.values() if member.phase == "running"]
    free = max_running - len(running)
    on_loan = sum(_in_trouble(roster, member, now) for member in running)
    chosen: list[Member] = []
    for member in sorted(roster.members.values(), key=lambda member: not member.has_hired):
        if _has_work(roster, member) and len(chosen) < free + (on_loan if member.has_hired else 0):
            chosen.append(member)
    return chosen


def _in_trouble(roster: Roster, member: Member, now: float) -> bool:
    lingers = member.asking is not None and now - member.reported >= _GRACE_SECONDS
    silent = silence(member, now) >= min(roster.quiet_after, roster.stalled_after)
    return lingers or silent or member.looping is not None


def _has_work(roster: Roster, member: Member) -> bool:
    if member.stopped_by or member.out_of_money:
        return False
    if member.phase == "waiting":
        return bool(member.inbox) or not roster.has_cause_to_wait(member)
    return member.phase == "queued"


def break_standstill(journal: Journal) -> Outcome | None:
    """For when everyone waits. Gives someone a reason to go on, or says what the user must do."""
    roster = journal.roster
    if _chase_a_question(journal):
        return None
    if outcome := _for_the_user(roster):
        return outcome
    from_below = roster.open_members()[::-1]
    if member := next((member for member in from_below if member.awaits), None):
        text = "No reply is coming, since everyone waits. Go on without it."
        journal.send(RUNNER, member, "no_reply", text)
        return None
    # All that is left is a question for a supervisor who cannot pay for the answer, so no grant will return.
    member, refusal = next((member, member.out_of_money) for member in from_below if member.out_of_money)
    said = prompts.added(member, member.last_words)
    return journal.finish(member, by_runner("budget_exhausted", refusal, said))


def _chase_a_question(journal: Journal) -> bool:
    """A supervisor that leaves a question open is reminded once. Then the question goes up a level."""
    roster = journal.roster
    for member in reversed(roster.open_members()):
        supervisor = roster.supervisor(member)
        if not (member.asking and supervisor):
            continue
        if supervisor.asking or supervisor.approvals or supervisor.out_of_money:
            continue
        key = f"reminder:{member.asking.id}:{supervisor.id}"
        if key in roster.notices:
            note = f"{supervisor.name} left a question of {prompts.label(member)} unanswered."
            text = (
                member.asking.text
                if member.asking.by == "runner"
                else f"{member.name} asks: {member.asking.text}"
            )
            journal.report(supervisor, by_runner("escalated", note, text))
        else:
            advice = "Answer with team:message, or use team:escalate, team:reassign or team:dismiss."
            journal.tell(supervisor, key, f"Nothing moves: {prompts.label(member)} waits for you. {advice}")
        return True
    return False


def _for_the_user(roster: Roster) -> Outcome | None:
    asking = roster.executive.asking
    question = paragraphs(asking.note, asking.text) if asking else None
    result = roster.executive.last_words.partition("COVEY_STATUS")[0].strip()
    if approvals := sorted(name for member in roster.open_members() for name in member.approvals):
        return Outcome("blocked", result, question=question, correlation_key=f"approval:{approvals[0]}")
    return Outcome(asking.status, result, question=question) if asking else None
