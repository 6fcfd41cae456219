"""A team as a fold of its task's event log. Unknown events and fields are passed over."""

from collections.abc import Mapping
from typing import Any

from runner.record.events import Event, EventCursor, EventLog
from runner.team.model import USER, Member, Message, Report, Roster

Data = Mapping[str, Any]


class TeamFold:
    """Follows one log; each call of `roster` reads only what is new, and updates the same object."""

    def __init__(self, log: EventLog) -> None:
        self._cursor = EventCursor(log)
        self._roster = Roster()
        self._owners: dict[str, Member] = {}
        """By run. A run's id is also the name of its budget account."""
        self._checkouts: dict[str, str] = {}
        self._projects: dict[str, str] = {}

    def roster(self) -> Roster:
        for event in self._cursor.new():
            self._apply_to_team(event)
            if member := self._roster.members.get(event.data.get("member") or ""):
                _apply_to_member(self._roster, member, event)
            if owner := self._owners.get(event.data.get("run") or event.data.get("account") or ""):
                self._apply_work(owner, event)
        return self._roster

    def _apply_to_team(self, event: Event) -> None:
        roster, data = self._roster, event.data
        match event.type:
            case "task_started":
                roster.status = "running"
                for member in roster.open_members():
                    member.wakings = 0
                    if member.phase == "running" or member.out_of_money:
                        member.phase, member.out_of_money = "queued", None
            case "task_ended":
                roster.status = data["status"]
            case "team_started":
                roster.quiet_after, roster.stalled_after = data["quiet_after"], data["stalled_after"]
            case "policy_applied" if roster.members:
                roster.executive.budget_usd = data["budget_usd"]
            case "question_answered" if roster.members:
                _deliver(roster.executive, Message(f"n-{event.at:.3f}", USER, "answer", data["answer"]))
            case "member_hired":
                _hire(roster, data)
            case "account_opened":
                roster.accounts.add(data["account"])
            case "account_closed":
                roster.accounts.discard(data["account"])
            case "approval_decided":
                for member in roster.members.values():
                    member.approvals.discard(data["id"])
            case "checkout_opened":
                self._projects[data["path"]] = data["project"] or data["path"]
            case "run_started" if data.get("member") in roster.members:
                self._owners[data["run"]] = roster.members[data["member"]]
                self._checkouts[data["run"]] = data.get("checkout") or ""

    def _apply_work(self, member: Member, event: Event) -> None:
        """Only what the host itself saw counts as activity."""
        data = event.data
        match event.type:
            case "spend_reserved":
                member.requests.add(data["id"])
                member.seen_model = member.seen_model or data.get("model")
            case "spend_settled":
                member.requests.discard(data["id"])
                member.cost_usd = round(member.cost_usd + data["usd"], 9)
                member.tokens += sum(data.get("tokens", {}).values())
            case "changes_listed":
                checkout = self._checkouts[data["run"]]
                files = frozenset((*data["changed_files"], *data["deleted"]))
                member.changes[checkout] = (self._projects.get(checkout, checkout), files)
                self._roster.listings += 1
            case "run_started" | "run_ended" | "action_ended":
                pass
            case _:
                return
        member.active = event.at


def _hire(roster: Roster, data: Data) -> None:
    member = Member(
        data["member"],
        data["name"],
        data["supervisor"],
        data["task"],
        data["budget_usd"],
        data["model"],
        data.get("replaces"),
    )
    roster.members[member.id] = member
    if supervisor := roster.supervisor(member):
        supervisor.has_hired, supervisor.claim = True, None
        member.stopped_by = supervisor.stopped_by
    if member.replaces:
        roster.members[member.replaces].replaced_by = member.id


def _apply_to_member(roster: Roster, member: Member, event: Event) -> None:
    data = event.data
    match event.type:
        case "member_stop_requested":
            for target in roster.branch(member) if data["branch"] else [member]:
                if target.open or target is member:
                    target.stopped_by = target.stopped_by or data["by"]
        case "transcript_read":
            member.transcript_read = True
        case "approval_used":
            member.approvals.discard(data["id"])
        case _ if not member.open:
            pass
        case "member_woken":
            member.phase, member.active = "running", event.at
            member.wakings += 1
            if member.asking and member.asking.by == "runner":
                member.asking = None
        case "member_paused":
            member.phase, member.looping = data["phase"], None
            member.out_of_money = data.get("out_of_money")
        case "member_turn_ended":
            member.last_words = data["text"]
        case "member_looping":
            member.looping = data["call"]
            member.loops += data["call"] is not None
        case "member_claimed":
            member.claim, member.asking, member.awaits = _report(data), None, None
            member.news_since_claim = False
            member.sent += 1
        case "member_ending_kept":
            member.claim, member.news_since_claim = _report(data), True
        case "member_reported":
            member.reported = event.at
            _report_to_supervisor(roster, member, _report(data))
        case "message_sent":
            _send(roster, member, data)
        case "messages_handed":
            member.news_since_claim = True
        case "messages_read":
            member.inbox = {id: message for id, message in member.inbox.items() if id not in data["ids"]}
        case "approval_requested":
            member.approvals.add(data["id"])


def _report(data: Data) -> Report:
    return Report(*(data[key] for key in ("id", "status", "text", "by", "via", "note", "final")))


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


def _send(roster: Roster, recipient: Member, data: Data) -> None:
    _deliver(recipient, Message(data["id"], data["sender"], data["kind"], data["text"]))
    if key := data.get("key"):
        roster.notices.add(key)
        recipient.approvals.discard(key.removeprefix("approval:"))
    if sender := roster.members.get(data["sender"]):
        sender.sent += 1
        sender.awaits = recipient.id if data.get("wait") else sender.awaits
    if data["kind"] == "nudge":
        recipient.nudges += 1
        recipient.transcript_read = False


def _deliver(recipient: Member, message: Message) -> None:
    recipient.inbox[message.id] = message
    if message.sender == (recipient.supervisor or USER) or message.kind == "no_answer":
        recipient.asking = None
    if message.sender == recipient.awaits or message.kind == "no_reply":
        recipient.awaits = None
