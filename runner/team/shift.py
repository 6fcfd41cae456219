"""One run of one member, from its waking to what its ending means."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from runner.actions.base import Action
from runner.errors import CoveyError
from runner.record.model import Outcome
from runner.runs.context import TaskContext
from runner.runs.spec import RunResult
from runner.tasks.outer import Seat, run_outer
from runner.tasks.status_line import read_status
from runner.team import words
from runner.team.conversation import remembered
from runner.team.journal import Journal, by_runner, new_id
from runner.team.limits import MAX_HOOK_BATCH, MAX_PROMPT_BATCH
from runner.team.model import USER, Member, Report, Via

Json = dict[str, Any]

_MAX_LOGGED_TURNS = 200


class Shift:
    """Hooks are hints: a reply may never arrive, and any process in the container can call them.

    So a message leaves the inbox only once it is found in the conversation, and only the end of
    the run makes a report final.
    """

    def __init__(self, task: TaskContext, journal: Journal, member: Member, look: Callable[[], None]) -> None:
        self.stop = asyncio.Event()
        self._task = task
        self._journal = journal
        self._roster = journal.roster
        self._member = member
        self._look = look
        self._handed: set[str] = set()
        self._turns_ended = 0

    async def work(self, actions: Sequence[Action]) -> Outcome | None:
        """Returns an outcome where the executive cannot go on."""
        member = self._member
        prompt = self._prompt(remembers=await self._note_what_was_read())
        briefing = words.briefing(self._roster, member, self._task.policy.team)
        seat = Seat(member.id, member.account, member.model, briefing, actions, self._hook)
        try:
            result = await run_outer(self._task, seat, prompt, self.stop)
        except (CoveyError, OSError) as error:
            result = RunResult("failed", error=str(error))
        if result.status == "done":
            await self._note_what_was_read()
        # Nothing awaits from here on, so no news can slip between the look and the decision.
        self._look()
        return self._settle(result)

    def hand_over(self, most: int) -> str:
        """The waiting messages that this run has not been offered yet."""
        waiting = [message for id, message in self._member.inbox.items() if id not in self._handed]
        texts = words.batch(self._roster, self._member, waiting, most)
        if texts:
            self._handed.update(texts)
            self._journal.write("messages_handed", self._member, ids=list(texts))
        return words.paragraphs(*texts.values())

    async def _hook(self, event: str, payload: Json) -> Json:
        # What a subagent is told never reaches the member's own conversation.
        if event not in {"stop", "tool"} or payload.get("agent_id"):
            return {}
        if event == "stop":
            self._note_end_of_turn(payload.get("last_assistant_message"))
        self._look()
        if not (news := self.hand_over(MAX_HOOK_BATCH)):
            return {}
        if event == "stop":
            return {"decision": "block", "reason": f"{news}\n\nDeal with this, then give your whole report."}
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": news}}

    def _note_end_of_turn(self, said: object) -> None:
        self._turns_ended += 1
        if self._turns_ended <= _MAX_LOGGED_TURNS:
            text = words.cut(said) if isinstance(said, str) else ""
            self._journal.write("member_turn_ended", self._member, text=text)

    async def _note_what_was_read(self) -> bool:
        """Returns whether the member has a conversation to go on with."""
        member = self._member
        runs = self._task.record.fold().runs.values()
        session = next((run.session for run in runs if run.member == member.id and run.kind == "outer"), None)
        if session is None:
            return False
        content = await asyncio.to_thread(remembered, self._task.workspace(member.id).home_dir, session)
        if ids := [
            id for id, message in member.inbox.items() if words.tag(member, message).encode() in content
        ]:
            self._journal.write("messages_read", member, ids=ids)
        return bool(content)

    def _prompt(self, *, remembers: bool) -> str:
        member = self._member
        news = self.hand_over(MAX_PROMPT_BATCH)
        opening = "You are woken." if news else "You are resumed. Your checkouts are as you left them."
        return words.paragraphs(
            opening if remembers else member.task, news, words.subordinates(self._roster, member)
        )

    def _settle(self, result: RunResult) -> Outcome | None:
        member, journal = self._member, self._journal
        if member.stopped_by:
            self._pause("waiting")  # Its report follows those of its branch.
        elif result.status == "done":
            return self._after_turn(read_status(result.result))
        elif result.status == "stopped" and self.stop.is_set():
            journal.report(member, by_runner("stopped", "The task ended while it ran.", result.result))
            self._pause("queued")
        elif member.claim:
            return self._finish(replace(member.claim, note=f"After this report: {result.error}"))
        elif result.status == "turns_exhausted" and member.approvals:
            self._pause("waiting")
        else:
            note = result.error or "Its run ended."
            return self._finish(by_runner(result.status, note, result.result or member.last_words))
        return None

    def _after_turn(self, said: Outcome) -> Outcome | None:
        member = self._member
        via: Via = "stop_hook" if self._turns_ended else "run_end"
        report = Report(new_id("n"), said.status, said.result, "member", via, said.error or "")
        if said.status in {"blocked", "escalated"} and self._is_a_new_question():
            # The user gets the executive's report as the task's result, apart from its question.
            context = "" if said.question and member.supervisor is None else said.result
            self._journal.report(member, replace(report, text=words.paragraphs(said.question or "", context)))
        if member.inbox or self._roster.has_cause_to_wait(member):
            self._pause("waiting")
            return None
        return self._finish(member.claim or report)

    def _is_a_new_question(self) -> bool:
        """Not where it has asked already, or where the answer may be waiting unread."""
        member = self._member
        answered = any(message.sender == (member.supervisor or USER) for message in member.inbox.values())
        return not (member.asking or member.approvals or answered)

    def _finish(self, report: Report) -> Outcome | None:
        """Of the executive's endings only `done` is final: `covey resume` goes on from the rest."""
        member = self._member
        if member.supervisor or report.status == "done":
            self._journal.end(member, report)
            return None
        self._journal.report(member, report)
        self._pause("queued")
        return Outcome(report.status, report.text, report.note or "The executive reported that it failed.")

    def _pause(self, phase: str) -> None:
        self._journal.write("member_paused", self._member, phase=phase)
