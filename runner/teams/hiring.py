"""Taking a member on, and replacing one."""

import asyncio
import time
from itertools import count
from typing import get_args

from runner.base.errors import RefusedError
from runner.base.text import paragraphs
from runner.base.threads import in_thread
from runner.config.provider import Tier
from runner.policy.globs import matches
from runner.providers.prices import Tariff, load_prices, spellings, tariff_of
from runner.runs.context import TaskContext
from runner.store.events.team import MemberHired, MemberStopRequested
from runner.store.ledger import dollars
from runner.teams import prompts
from runner.teams.conversation import last_steps
from runner.teams.grants import Grants
from runner.teams.journal import Journal, new_id
from runner.teams.limits import MAX_DIFF, MAX_SUCCESSORS, MAX_TRANSCRIPT
from runner.teams.params import BEYOND_CAPABILITY, Hire, Reassign
from runner.teams.roster import RUNNER, SUPERVISOR, USER, Member

TIERS = get_args(Tier)

_ALIASES = {*TIERS, "opusplan", "best", "default"}
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 120
_HAND_OVER_STEPS = 20
_NOTHING_LEFT = "You have nothing left to grant. Do it yourself, or use team:escalate."


class Hiring:
    """On behalf of one supervisor. Each check comes after the last await, so two calls cannot both pass."""

    def __init__(self, task: TaskContext, journal: Journal, supervisor: Member) -> None:
        self._task = task
        self._journal = journal
        self._roster = journal.roster
        self._supervisor = supervisor
        self._grants = Grants(task.record.log, task.policy.team.reserve)

    async def hire(self, params: Hire) -> Member:
        if params.model:
            await self._check_model(params.model)
        await self._let_requests_settle()
        roster, bounds = self._roster, self._task.policy.team
        if roster.find(params.name) or params.name.lower() in {RUNNER, SUPERVISOR, USER}:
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
        model = await self._tier_above(member) if params.reason == BEYOND_CAPABILITY else member.model
        await self._let_requests_settle()
        self._check_grant(member, params.budget_usd)
        if member.open:
            await self.dismiss(member, params.reason, branch=False)
        hand_over = await self._hand_over(member, params)
        await self._let_requests_settle()
        self._check_replaceable(member)
        first = self._line_of(member)[-1]
        names = (f"{first.name}-{number}" for number in count(2))
        name = next(name for name in names if not self._roster.find(name))
        try:
            # Its last request may have cost some of what was counted on.
            usd = self._up_to(params.budget_usd or member.budget_usd or 0.0)
            return self._take_on(name, paragraphs(first.task, hand_over), usd, model, member.id)
        except RefusedError as error:
            raise RefusedError(f"{member.name} has ended, and has no successor yet. {error}") from None

    async def dismiss(self, member: Member, reason: str | None, *, branch: bool = True) -> None:
        """Returns once they have ended and their money is back."""
        self._journal.write(
            MemberStopRequested(member=member.id, by=self._supervisor.id, branch=branch, reason=reason)
        )
        targets = self._roster.branch(member) if branch else [member]
        while any(target.open or target.id in self._roster.accounts for target in targets):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def grantable(self) -> float | None:
        await self._let_requests_settle()
        return self._grants.most(self._supervisor)

    async def transcript(self, member: Member, steps: int) -> str:
        record = self._task.record
        runs = {run.id for run in record.fold().runs.values() if run.member == member.id}
        text = await in_thread(last_steps, record.recording_path, runs, steps)
        return prompts.quoted(text, MAX_TRANSCRIPT + 100) if text else "Nothing is recorded."

    def _take_on(
        self, name: str, task: str, usd: float, model: str | None, replaces: str | None = None
    ) -> Member:
        id, supervisor = new_id("m"), self._supervisor
        self._task.budget.open(
            id, supervisor.account, usd, set_aside=True, keep=self._task.policy.team.reserve
        )
        return self._journal.hire(
            MemberHired(
                member=id,
                name=name,
                supervisor=supervisor.id,
                task=task,
                budget_usd=usd,
                model=model,
                replaces=replaces,
            )
        )

    async def _let_requests_settle(self) -> None:
        """Claude Code calls a tool while the reply still streams, and that reply may hold all the budget."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        self._journal.catch_up()
        while self._supervisor.requests and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            self._journal.catch_up()

    def _check_grant(self, member: Member, usd: float | None) -> None:
        """Refuse a grant that cannot be made before the member is ended, since that cannot be undone."""
        most = self._grants.most(self._supervisor, ending=member)
        if most == 0:
            raise RefusedError(f"{member.name} is left as it is. {_NOTHING_LEFT}")
        if usd and most and usd > most:
            raise RefusedError(
                f"{member.name} is left as it is. At most {dollars(most)} can be granted, "
                "counting what it has not spent. Ask for less."
            )

    def _up_to(self, usd: float) -> float:
        most = self._grants.most(self._supervisor)
        if most == 0:
            raise RefusedError(_NOTHING_LEFT)
        return min(usd, most or usd)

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

    async def _prices(self) -> dict[str, Tariff]:
        settings = self._task.settings
        return await in_thread(
            load_prices, settings.prices, self._task.policy.models.prices, settings.provider
        )

    async def _check_model(self, model: str) -> None:
        """A hire that dies at its first request uses up a place. Only Claude Code can resolve an alias."""
        id, allow = model.removesuffix("[1m]"), self._task.policy.models.allow
        if id.lower() in _ALIASES:
            return
        prices = await self._prices()
        if not any(matches(allow, spelling) for spelling in spellings(id)):
            fault = f"The policy does not allow the model {model}."
        elif tariff_of(prices, id) is None:
            fault = f"The model {model} has no price."
        else:
            return
        usable = ", ".join(known for known in prices if matches(allow, known)) or "none"
        raise RefusedError(f"{fault} Leave `model` out, or use one of: {usable}.")

    async def _tier_above(self, member: Member) -> str:
        """The first listed model of the next tier that the policy allows."""
        models, current = self._task.policy.models, member.seen_model or member.model or ""
        known = await self._prices()
        aliases = self._task.settings.provider.aliases
        ids = [[aliases[tier]] if tier in aliases else [id for id in known if tier in id] for tier in TIERS]
        own = next((at for at, tier in enumerate(TIERS) if tier in current or current in ids[at]), len(TIERS))
        better = (id for tier in ids[own + 1 :] for id in tier if matches(models.allow, id))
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
        diffs = "".join(await in_thread(lambda: [record.diff(run) for run in latest.values()]))
        return paragraphs(
            f"Hand-over from the runner: you take over from {prompts.label(member)}.",
            f"Your supervisor's reason:\n{prompts.quoted(params.reason)}",
            f"Your supervisor adds:\n{prompts.quoted(params.text)}" if params.text else "",
            prompts.render_report(member.name, member.report) if member.report else "",
            f"Its last steps:\n{await self.transcript(member, _HAND_OVER_STEPS)}",
            f"Its changes, which your checkouts lack:\n{prompts.quoted(diffs, MAX_DIFF)}" if diffs else "",
        )
