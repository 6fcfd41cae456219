"""Taking a member on, and replacing one."""

import asyncio
import math
import time
from itertools import count

from runner.errors import RefusedError
from runner.gates.model.prices import load_prices
from runner.policy.globs import matches
from runner.runs.context import TaskContext
from runner.team import words
from runner.team.conversation import last_steps
from runner.team.journal import Journal, new_id
from runner.team.limits import MAX_DIFF, MAX_SUCCESSORS, MAX_TRANSCRIPT
from runner.team.model import RUNNER, USER, Member
from runner.team.params import Hire, Reassign

TIERS = ("haiku", "sonnet", "opus", "fable")

_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 120
_HAND_OVER_STEPS = 20


class Hiring:
    """On behalf of one supervisor. Each check comes after the last await, so two calls cannot both pass."""

    def __init__(self, task: TaskContext, journal: Journal, supervisor: Member) -> None:
        self._task = task
        self._journal = journal
        self._roster = journal.roster
        self._supervisor = supervisor

    async def hire(self, params: Hire) -> Member:
        await self._let_requests_settle()
        roster, bounds = self._roster, self._task.policy.team
        if roster.find(params.name) or params.name.lower() in {RUNNER, USER}:
            raise RefusedError(f"The name {params.name} is taken. Choose another.")
        if roster.level(self._supervisor) >= bounds.max_depth:
            raise RefusedError(
                f"The team may have {bounds.max_depth} levels, and you are on the last. Do it yourself."
            )
        if sum(not member.replaced_by for member in roster.members.values()) >= bounds.max_members:
            raise RefusedError(
                f"The team has had its {bounds.max_members} members. Give the work to one of them."
            )
        return self._take_on(
            params.name, params.task, params.budget_usd, params.model or self._supervisor.model
        )

    async def reassign(self, member: Member, params: Reassign) -> Member:
        self._check_replaceable(member)
        model = await self._tier_above(member) if params.reason == "beyond_capability" else member.model
        if member.open:
            await self.dismiss(member, branch=False)
        hand_over = await self._hand_over(member, params)
        await self._let_requests_settle()
        self._check_replaceable(member)
        first = self._line_of(member)[-1]
        names = (f"{first.name}-{number}" for number in count(2))
        name = next(name for name in names if not self._roster.find(name))
        try:
            usd = params.budget_usd or self._same_grant(member)
            return self._take_on(name, words.paragraphs(first.task, hand_over), usd, model, member.id)
        except RefusedError as error:
            raise RefusedError(f"{member.name} has ended, and has no successor yet. {error}") from None

    async def dismiss(self, member: Member, *, branch: bool = True) -> None:
        """Returns once they have ended and their money is back."""
        self._journal.write("member_stop_requested", member, by=self._supervisor.id, branch=branch)
        targets = self._roster.branch(member) if branch else [member]
        while any(target.open or target.id in self._roster.accounts for target in targets):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def transcript(self, member: Member, steps: int) -> str:
        record = self._task.record
        runs = {run.id for run in record.fold().runs.values() if run.member == member.id}
        text = await asyncio.to_thread(last_steps, record.recording_path, runs, steps)
        return words.quoted(text, MAX_TRANSCRIPT + 100) if text else "Nothing is recorded."

    def _take_on(
        self, name: str, task: str, usd: float, model: str | None, replaces: str | None = None
    ) -> Member:
        id, supervisor = new_id("m"), self._supervisor
        self._task.budget.open(
            id, supervisor.account, usd, set_aside=True, keep=self._task.policy.team.reserve
        )
        return self._journal.hire(
            id, name=name, supervisor=supervisor.id, task=task, budget_usd=usd, model=model, replaces=replaces
        )

    async def _let_requests_settle(self) -> None:
        """Claude Code calls a tool while the reply still streams, and that reply may hold all the budget."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        self._journal.catch_up()
        while self._supervisor.requests and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            self._journal.catch_up()

    def _same_grant(self, member: Member) -> float:
        supervisor, usd = self._supervisor, member.budget_usd or 0.0
        if (left := self._task.budget.available(supervisor.account)) is not None:
            kept = (supervisor.budget_usd or 0.0) * self._task.policy.team.reserve
            usd = min(usd, math.floor((left - kept) * 100) / 100)
        if usd <= 0:
            raise RefusedError("You have nothing left to grant. Do it yourself, or use team:escalate.")
        return usd

    def _line_of(self, member: Member) -> list[Member]:
        """The member and its predecessors, the first holder last."""
        return [member, *(self._line_of(self._roster.members[member.replaces]) if member.replaces else [])]

    def _check_replaceable(self, member: Member) -> None:
        if member.replaced_by:
            raise RefusedError(
                f"{member.name} has a successor: {self._roster.members[member.replaced_by].name}."
            )
        if len(self._line_of(member)) > MAX_SUCCESSORS:
            raise RefusedError(f"This task has had its {MAX_SUCCESSORS} successors. Use team:escalate.")

    async def _tier_above(self, member: Member) -> str:
        """The first listed model of the next tier that the policy allows."""
        models, current = self._task.policy.models, member.seen_model or member.model or ""
        known = await asyncio.to_thread(load_prices, self._task.settings.prices, models.prices)
        above = next((TIERS[index + 1 :] for index, tier in enumerate(TIERS) if tier in current), ())
        better = (id for tier in above for id in known if tier in id and matches(models.allow, id))
        if (model := next(better, None)) is None:
            raise RefusedError(
                f"The policy allows no tier above {current or 'its model'}. Split the task, or escalate."
            )
        return model

    async def _hand_over(self, member: Member, params: Reassign) -> str:
        """The successor has checkouts of its own, so it gets the diffs."""
        record = self._task.record
        latest = {
            run.checkout: run.id
            for run in record.fold().runs.values()
            if run.member == member.id and run.checkout
        }
        diffs = "".join(await asyncio.to_thread(lambda: [record.diff(run) for run in latest.values()]))
        return words.paragraphs(
            f"Hand-over from the runner: you take over from {words.label(member)}. Reason: {params.reason}.",
            f"Your supervisor adds:\n{words.quoted(params.text)}" if params.text else "",
            words.render_report(member.name, member.report) if member.report else "",
            f"Its last steps:\n{await self.transcript(member, _HAND_OVER_STEPS)}",
            f"Its changes, which your checkouts lack:\n{words.quoted(diffs, MAX_DIFF)}" if diffs else "",
        )
