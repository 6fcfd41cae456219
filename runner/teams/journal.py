"""The team's events, written. Each change is one line, so a crash never leaves half of one."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from runner.base.errors import RefusedError
from runner.base.text import one_line
from runner.store import approvals
from runner.store.events.event import Event
from runner.store.events.task import ApprovalUsed
from runner.store.events.team import (
    MemberHired,
    MemberPaused,
    MemberReported,
    MessageKind,
    MessageSent,
    Report,
)
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_state import Outcome, Status
from runner.teams.fold import TeamFold
from runner.teams.prompts import added, cut, label
from runner.teams.roster import RUNNER, Member

_NOTE_WIDTH = 1500


def new_id(kind: Literal["m", "n"]) -> str:
    """For a member, or for a message or report."""
    return f"{kind}-{os.urandom(5).hex()}"


def by_runner(status: Status, note: str, last_words: str = "") -> Report:
    return Report(new_id("n"), status, last_words, "runner", "run_end", note)


class Journal:
    """For one thread. `roster` is current after each write."""

    def __init__(self, record: TaskRecord) -> None:
        self.record = record
        self._fold = TeamFold(record.log)
        self.roster = self._fold.roster()

    def catch_up(self) -> None:
        self._fold.roster()

    def write(self, event: Event) -> None:
        self.record.log.append(event)
        self.catch_up()

    def hire(self, hired: MemberHired) -> Member:
        self.write(hired)
        return self.roster.members[hired.member]

    def send(
        self,
        sender: str,
        recipient: Member,
        kind: MessageKind,
        text: str,
        key: str | None = None,
        wait: bool = False,
    ) -> None:
        self.write(
            MessageSent(
                member=recipient.id, id=new_id("n"), sender=sender, kind=kind, text=text, key=key, wait=wait
            )
        )

    def tell(self, recipient: Member, key: str, text: str) -> None:
        """A notice from the runner, once for each key."""
        if recipient.open and key not in self.roster.notices:
            self.send(RUNNER, recipient, "notice", text, key=key)

    def report(self, member: Member, report: Report) -> None:
        # The executive's report is the task's result, which no other member has to read.
        text = cut(report.text) if member.supervisor else report.text
        bounded = replace(report, text=text, note=one_line(report.note, _NOTE_WIDTH))
        self.write(MemberReported(member=member.id, report=bounded))

    def end(self, member: Member, report: Report) -> None:
        """The only place that writes a final report."""
        if member.open:
            notes = " ".join(filter(None, [report.note, self._loose_ends(member)]))
            self.report(member, replace(report, note=notes, final=True))

    def finish(self, member: Member, report: Report) -> Outcome | None:
        """Of the executive's endings only `done` is final: `covey resume` goes on from the rest."""
        if member.supervisor or report.status == "done":
            self.end(member, report)
            return None
        self.report(member, report)
        self.write(MemberPaused(member=member.id, phase="queued"))
        return Outcome(report.status, report.text, report.note or "The executive reported that it failed.")

    def end_stopped(self, member: Member) -> None:
        who = self.roster.members.get(member.stopped_by or "")
        note = f"Stopped by {label(who) if who else member.stopped_by}."
        self.end(member, by_runner("stopped", note, added(member, member.last_words)))

    def release_ended(self) -> None:
        """Return what ended members did not spend, and withdraw what they asked a person for."""
        ended = [member for member in self.roster.members.values() if not member.open and member.supervisor]
        for member in ended:
            if member.id in self.roster.accounts:
                self.record.budget().close(member.id)
            for name in list(member.approvals):
                with suppress(RefusedError):
                    comment = f"{member.name} has ended."
                    approvals.decide(
                        self.record, name, approved=False, who=Person("the runner"), comment=comment
                    )
                self.write(ApprovalUsed(member=member.id, id=name))
        self.catch_up()

    def _loose_ends(self, member: Member) -> str:
        """What a report that says "all done" must not hide."""
        below = self.roster.branch(member)[1:]
        failed = [
            f"{other.name} ({other.report.status})"
            for other in below
            if not other.open and other.report and other.report.status != "done" and not other.replaced_by
        ]
        heirs = [
            other.name for other in self.roster.subordinates(member) if other.open and not other.stopped_by
        ]
        notes = [
            f"Below it, these did not finish: {', '.join(failed)}." if failed else "",
            f"These now answer to its supervisor: {', '.join(heirs)}." if heirs else "",
        ]
        return " ".join(filter(None, notes))
