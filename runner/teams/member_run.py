"""One run of one member, from its waking to what its ending means."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from runner.actions.base import Action
from runner.base.errors import CoveyError
from runner.base.stop import Stop
from runner.base.text import paragraphs
from runner.base.threads import in_thread
from runner.claude.home import remembered
from runner.runs.context import TaskContext
from runner.runs.halt import setback_of, why_cut_off
from runner.runs.spec import RunResult
from runner.store.events.team import (
    MemberEndingKept,
    MemberPaused,
    MemberTurnEnded,
    MessagesHanded,
    MessagesRead,
    Report,
    Via,
)
from runner.store.task_state import Outcome
from runner.tasks.outer import Seat, run_outer
from runner.tasks.status_line import read_status
from runner.teams import prompts
from runner.teams.journal import Journal, by_runner, new_id
from runner.teams.limits import MAX_HOOK_BATCH, MAX_PROMPT_BATCH
from runner.teams.roster import USER, Member, Message

Json = dict[str, Any]

_MAX_LOGGED_TURNS = 200
_QUESTIONS = ("blocked", "escalated")


class MemberRun:
    """Hooks are hints: a reply may never arrive, and any process in the container can call them.

    So a message leaves the inbox only once it is found in the conversation, and only the end of
    the run makes a report final.
    """

    def __init__(self, task: TaskContext, journal: Journal, member: Member, look: Callable[[], None]) -> None:
        self.stop = Stop()
        self._task = task
        self._journal = journal
        self._roster = journal.roster
        self._member = member
        self._look = look
        self._handed: set[str] = set()
        self._turns_ended = 0
        self._grants_returned = member.grants_returned

    async def work(self, actions: Sequence[Action]) -> Outcome | None:
        """Returns an outcome where the executive or the whole team cannot go on."""
        member = self._member
        prompt = self._prompt(remembers=await self._note_what_was_read())
        briefing = prompts.briefing(self._roster, member, self._task.policy.team)
        seat = Seat(member.id, member.account, member.model, briefing, actions, self._hook)
        try:
            result = await run_outer(self._task, seat, prompt, self.stop, recap=member.task)
        except (CoveyError, OSError) as error:
            setback = setback_of(error)
            self._task.halt.on(error)
            result = RunResult("failed", error=str(error), cause=setback.outcome.cause if setback else None)
        if result.status == "done":
            await self._note_what_was_read()
        # Nothing awaits from here on, so no news can slip between the look and the decision.
        self._look()
        return self._settle(result)

    def hand_over(self, most: int) -> str:
        """The waiting messages that this run has not been offered yet."""
        texts = prompts.batch(self._roster, self._member, self._not_handed(), most)
        if texts:
            self._handed.update(texts)
            self._journal.write(MessagesHanded(member=self._member.id, ids=tuple(texts)))
        return paragraphs(*texts.values())

    def _not_handed(self) -> list[Message]:
        return [message for id, message in self._member.inbox.items() if id not in self._handed]

    async def _hook(self, event: str, payload: Json) -> Json:
        # What a subagent is told never reaches the member's own conversation.
        if event not in {"stop", "tool"} or payload.get("agent_id"):
            return {}
        self._look()
        if event == "stop":
            said = payload.get("last_assistant_message")
            return self._at_stop(said if isinstance(said, str) else "")
        if not (news := self.hand_over(MAX_HOOK_BATCH)):
            return {}
        context = paragraphs(news, prompts.what_stands(self._member))
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": context}}

    def _at_stop(self, said: str) -> Json:
        self._note_end_of_turn(said)
        if not (unread := self._not_handed()):
            return {}
        self._pass_on_question(said, unread)
        self._keep_ending(said, unread)
        news = self.hand_over(MAX_HOOK_BATCH)
        then = prompts.what_stands(self._member) or "Then give your whole report."
        return {"decision": "block", "reason": f"{news}\n\nDeal with this. {then}"}

    def _note_end_of_turn(self, said: str) -> None:
        self._turns_ended += 1
        if self._turns_ended <= _MAX_LOGGED_TURNS:
            self._journal.write(MemberTurnEnded(member=self._member.id, text=prompts.cut(said)))

    async def _note_what_was_read(self) -> bool:
        """Returns whether the member has a conversation to go on with."""
        member = self._member
        runs = self._task.record.fold().runs.values()
        session = next((run.session for run in runs if run.member == member.id and run.kind == "outer"), None)
        if session is None:
            return False
        content = await in_thread(remembered, self._task.workspace(member.id).home_dir, session)
        if ids := [
            id for id, message in member.inbox.items() if prompts.tag(member, message).encode() in content
        ]:
            self._journal.write(MessagesRead(member=member.id, ids=tuple(ids)))
        return bool(content)

    def _prompt(self, *, remembers: bool) -> str:
        member = self._member
        news = self.hand_over(MAX_PROMPT_BATCH)
        opening = "You are woken." if news else "You are resumed. Your checkouts are as you left them."
        state = self._task.record.fold()
        own = [run for run in state.runs.values() if (run.kind, run.member) == ("outer", member.id)]
        return paragraphs(
            opening if remembers else member.task,
            why_cut_off(state.resumed_after) if remembers and own[-1].status != "done" else "",
            news,
            prompts.subordinates(self._roster, member),
            prompts.what_stands(member),
        )

    def _settle(self, result: RunResult) -> Outcome | None:
        member, journal = self._member, self._journal
        if member.stopped_by:
            self._pause("waiting")  # Its report follows those of its branch.
        elif result.status == "done":
            return self._after_turn(result.result)
        elif result.status == "stopped" and self.stop.is_set():
            journal.report(member, by_runner("stopped", "The task ended while it ran.", result.result))
            self._pause("queued")
        elif member.claim and not member.news_since_claim:
            return journal.finish(member, replace(member.claim, note=f"After this report: {result.error}"))
        elif result.cause:
            # It would meet every other member too. The whole team rests, and nobody loses a grant.
            self._pause("queued")
            return Outcome(result.status, error=result.error, cause=result.cause)
        elif result.status == "turns_exhausted" and member.approvals:
            self._pause("waiting")
        elif result.status == "budget_exhausted" and member.grants_returned > self._grants_returned:
            self._pause("queued")  # The money may have come back just after the refusal.
        elif result.status == "budget_exhausted" and any(m.open for m in self._roster.subordinates(member)):
            self._task.notify(f"{member.name} has spent its own share, and waits for a grant to return.")
            self._pause("waiting", out_of_money=result.error or "The budget is spent.")
        else:
            said = prompts.added(member, result.result or member.last_words)
            return journal.finish(member, by_runner(result.status, result.error or "Its run ended.", said))
        return None

    def _after_turn(self, said: str) -> Outcome | None:
        member, unread = self._member, list(self._member.inbox.values())
        self._pass_on_question(said, unread)
        if unread or self._roster.has_cause_to_wait(member):
            self._keep_ending(said, unread)
            self._pause("waiting")
            return None
        return self._journal.finish(member, self._ending(said))

    def _pass_on_question(self, said: str, unread: Sequence[Message]) -> None:
        """Send its question up, unless it has asked already or the answer may be waiting unread."""
        member, outcome = self._member, read_status(said)
        answered = any(message.sender == (member.supervisor or USER) for message in unread)
        if outcome.status in _QUESTIONS and not (member.asking or member.approvals or answered):
            # The user gets the executive's report as the task's result, apart from its question.
            context = "" if outcome.question and member.supervisor is None else outcome.result
            text = paragraphs(outcome.question or "", context)
            self._journal.report(member, replace(self._report(outcome), text=text))

    def _keep_ending(self, said: str, unread: Sequence[Message]) -> None:
        """Remember how a member that must go on wanted to end. While it waits, only a failure counts."""
        member, status = self._member, read_status(said).status
        waits = self._roster.has_cause_to_wait(member) or any(message.report for message in unread)
        if status == "failed" or (status == "done" and (member.claim or not waits)):
            self._journal.write(MemberEndingKept(member=member.id, report=self._ending(said)))

    def _ending(self, said: str) -> Report:
        """Its claim keeps its status unless a status line gives another: "Noted." must not mean done."""
        member, outcome = self._member, read_status(said)
        if not (claim := member.claim):
            return self._report(outcome)
        if not member.news_since_claim and outcome.status in {"done", claim.status}:
            return claim
        has_status_line = outcome != Outcome("done", said)
        report = self._report(outcome) if has_status_line else claim
        return replace(report, text=prompts.added(member, outcome.result))

    def _report(self, outcome: Outcome) -> Report:
        via: Via = "stop_hook" if self._turns_ended else "run_end"
        text = prompts.cut(outcome.result) if self._member.supervisor else outcome.result
        return Report(new_id("n"), outcome.status, text, "member", via, outcome.error or "")

    def _pause(self, phase: Literal["queued", "waiting"], out_of_money: str | None = None) -> None:
        self._journal.write(MemberPaused(member=self._member.id, phase=phase, out_of_money=out_of_money))
