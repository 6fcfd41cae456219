"""A team as a fold of its task's event log. Unknown events and fields are passed over."""

from runner.store.attachments import with_paths
from runner.store.events import team
from runner.store.events.decisions import ActionEnded
from runner.store.events.event import Event, declared_in
from runner.store.events.log import EventCursor, EventLog
from runner.store.events.spending import AccountClosed, AccountOpened, SpendReserved, SpendSettled
from runner.store.events.task import (
    ApprovalDecided,
    ApprovalRequested,
    ApprovalUsed,
    ChangesListed,
    CheckoutOpened,
    PolicyApplied,
    QuestionAnswered,
    ReplySent,
    RunEnded,
    RunStarted,
    StopRequested,
    TaskEnded,
    TaskStarted,
)
from runner.store.events.team import (
    MemberClaimed,
    MemberEndingKept,
    MemberEvent,
    MemberHired,
    MemberLooping,
    MemberPaused,
    MemberReported,
    MemberStopRequested,
    MemberTurnEnded,
    MemberWoken,
    MessageSent,
    MessagesHanded,
    MessagesRead,
    Report,
    TeamStarted,
    TranscriptRead,
)
from runner.teams.roster import USER, Member, Message, Roster

_OF_THE_TASK = (
    TaskStarted,
    TaskEnded,
    PolicyApplied,
    QuestionAnswered,
    ReplySent,
    StopRequested,
    CheckoutOpened,
    AccountOpened,
    AccountClosed,
)
_OF_APPROVALS = (ApprovalRequested, ApprovalDecided, ApprovalUsed)
_OF_WORK = (SpendReserved, SpendSettled, RunStarted, RunEnded, ChangesListed, ActionEnded)


class TeamFold:
    """Follows one log; each call of `roster` reads only what is new, and updates the same object."""

    def __init__(self, log: EventLog) -> None:
        self._cursor = EventCursor(log, *_OF_THE_TASK, *_OF_APPROVALS, *_OF_WORK, *declared_in(team))
        self._roster = Roster()
        self._owners: dict[str, Member] = {}
        """By run. A run's id is also the name of its budget account."""
        self._checkouts: dict[str, str] = {}
        self._projects: dict[str, str] = {}
        self._replies: list[Message] = []
        """Those that came before the executive was hired."""

    def roster(self) -> Roster:
        for event in self._cursor.new():
            self._apply_to_team(event)
            if isinstance(event, MemberEvent | ApprovalRequested | ApprovalUsed):
                if member := self._roster.members.get(event.member or ""):
                    _apply_to_member(self._roster, member, event)
            elif isinstance(event, _OF_WORK):
                run = event.account if isinstance(event, SpendReserved | SpendSettled) else event.run
                if owner := self._owners.get(run or ""):
                    self._apply_work(owner, event)
        return self._roster

    def _apply_to_team(self, event: Event) -> None:
        roster = self._roster
        match event:
            case TaskStarted():
                roster.status = "running"
                for member in roster.open_members():
                    member.wakings = 0
                    if member.phase == "running" or member.out_of_money:
                        member.phase, member.out_of_money = "queued", None
            case TaskEnded():
                roster.status = event.outcome.status
            case TeamStarted():
                roster.quiet_after, roster.stalled_after = event.quiet_after, event.stalled_after
            case PolicyApplied() if roster.members:
                roster.executive.budget_usd = event.budget_usd
            case QuestionAnswered() if roster.members:
                answer = with_paths(event.answer, event.files)
                _deliver(roster.executive, Message(f"n-{event.at:.3f}", USER, "answer", answer))
            case ReplySent():
                self._replies.append(Message(event.id, USER, "message", with_paths(event.text, event.files)))
            case StopRequested():
                self._replies = [reply for reply in self._replies if reply.id not in event.withdraws]
                for id in event.withdraws if roster.members else ():
                    roster.executive.inbox.pop(id, None)
            case MemberHired():
                _hire(roster, event)
            case AccountOpened():
                roster.accounts.add(event.account)
            case AccountClosed():
                roster.accounts.discard(event.account)
            case ApprovalDecided():
                for member in roster.members.values():
                    member.approvals.discard(event.id)
            case CheckoutOpened():
                self._projects[event.path] = event.project or event.path
            case RunStarted() if event.member and event.member in roster.members:
                self._owners[event.run] = roster.members[event.member]
                self._checkouts[event.run] = event.checkout or ""
        while self._replies and roster.members:
            if not roster.executive.open:
                roster.executive.phase, roster.executive.report = "queued", None
            _deliver(roster.executive, self._replies.pop(0))

    def _apply_work(self, member: Member, event: Event) -> None:
        """Only what the host itself saw counts as activity."""
        match event:
            case SpendReserved():
                member.requests.add(event.id)
                member.seen_model = member.seen_model or event.model
            case SpendSettled():
                member.requests.discard(event.id)
                member.cost_usd = round(member.cost_usd + event.usd, 9)
                member.tokens += sum(event.tokens.values())
            case ChangesListed():
                checkout = self._checkouts[event.run]
                files = frozenset((*event.changes.changed_files, *event.changes.deleted))
                member.changes[checkout] = (self._projects.get(checkout, checkout), files)
                self._roster.listings += 1
        member.active = event.at


def _hire(roster: Roster, event: MemberHired) -> None:
    member = Member(
        event.member,
        event.name,
        event.supervisor,
        event.task,
        event.budget_usd,
        event.model,
        event.replaces,
    )
    roster.members[member.id] = member
    if supervisor := roster.supervisor(member):
        supervisor.has_hired, supervisor.claim = True, None
        member.stopped_by = supervisor.stopped_by
    if member.replaces:
        roster.members[member.replaces].replaced_by = member.id


def _apply_to_member(roster: Roster, member: Member, event: Event) -> None:
    match event:
        case MemberStopRequested():
            for target in roster.branch(member) if event.branch else [member]:
                if target.open or target is member:
                    target.stopped_by = target.stopped_by or event.by
        case TranscriptRead():
            member.transcript_read = True
        case ApprovalUsed():
            member.approvals.discard(event.id)
        case _ if not member.open:
            pass
        case MemberWoken():
            member.phase, member.active = "running", event.at
            member.wakings += 1
            if member.asking and member.asking.by == "runner":
                member.asking = None
        case MemberPaused():
            member.phase, member.looping = event.phase, None
            member.out_of_money = event.out_of_money
        case MemberTurnEnded():
            member.last_words = event.text
        case MemberLooping():
            member.looping = event.call
            member.loops += event.call is not None
        case MemberClaimed():
            member.claim, member.asking, member.awaits = event.report, None, None
            member.news_since_claim = False
            member.sent += 1
        case MemberEndingKept():
            member.claim, member.news_since_claim = event.report, True
        case MemberReported():
            member.reported = event.at
            _report_to_supervisor(roster, member, event.report)
        case MessageSent():
            _send(roster, member, event)
        case MessagesHanded():
            member.news_since_claim = True
        case MessagesRead():
            member.inbox = {id: message for id, message in member.inbox.items() if id not in event.ids}
        case ApprovalRequested():
            member.approvals.add(event.id)


def _report_to_supervisor(roster: Roster, member: Member, report: Report) -> None:
    member.report = report
    if report.status in {"blocked", "escalated"}:
        member.asking, member.claim = report, None
    elif report.by == "member":
        member.asking = member.claim = None
    member.sent += report.via == "action"
    supervisor = roster.supervisor(member)
    # A supervisor knows of an ending that it ordered, and is itself stopped when the whole task is.
    interrupted = report.status == "stopped" and not report.final
    if supervisor and member.stopped_by != supervisor.id and not interrupted:
        _deliver(supervisor, Message(report.id, member.id, "report", report=report))
    if report.final:
        _end(roster, member, supervisor)


def _end(roster: Roster, member: Member, supervisor: Member | None) -> None:
    """Subordinates that outlive it pass to its supervisor, with the reports that it never read."""
    member.phase = "ended"
    member.asking = member.awaits = member.looping = member.out_of_money = None
    if supervisor:
        supervisor.grants_returned += 1
        if supervisor.out_of_money:
            supervisor.phase, supervisor.out_of_money = "queued", None
        for heir in roster.subordinates(member):
            if heir.open and not heir.stopped_by:
                heir.supervisor = supervisor.id
                if heir.asking:
                    _deliver(supervisor, Message(heir.asking.id, heir.id, "report", report=heir.asking))
        for message in member.inbox.values():
            if message.report and not roster.members[message.sender].stopped_by:
                _deliver(supervisor, message)
    member.inbox = {}


def _send(roster: Roster, recipient: Member, event: MessageSent) -> None:
    _deliver(recipient, Message(event.id, event.sender, event.kind, event.text))
    if key := event.key:
        roster.notices.add(key)
        recipient.approvals.discard(key.removeprefix("approval:"))
    if sender := roster.members.get(event.sender):
        sender.sent += 1
        sender.awaits = recipient.id if event.wait else sender.awaits
    if event.kind == "nudge":
        recipient.nudges += 1
        recipient.transcript_read = False


def _deliver(recipient: Member, message: Message) -> None:
    recipient.inbox[message.id] = message
    if message.sender == (recipient.supervisor or USER) or message.kind == "no_answer":
        recipient.asking = None
    if message.sender == recipient.awaits or message.kind == "no_reply":
        recipient.awaits = None
