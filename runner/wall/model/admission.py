"""Fits a request's worst case into the budget before it goes out."""

import asyncio
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from runner.base.threads import in_thread
from runner.policy.tables import Models
from runner.providers.call import ModelCall, join
from runner.providers.metering import TOKENS_PER_SECOND
from runner.providers.prices import PROMPT_KINDS, Tariff, Usage
from runner.providers.refusal import Refusal
from runner.store.accounts import Accrual
from runner.store.budget import Budget, Reservation, Shortfall
from runner.store.ledger import dollars
from runner.wall.model.screening import Caching, encode, screen

ROOMY_OUTPUT = 32_000
"""A request would rather wait for others to settle than go out with less room than this."""
LEAST_OUTPUT = 1024
"""Less is not worth a request. It is also the smallest thinking budget that the API takes."""
PROVIDER_TOOL_TOKENS = 100_000
"""What the provider may have added to the prompt in each of its rounds."""
UNUSED_SHARE = 0.2
"""With more of its limit left than this, a run gets a last request without the cache before it is stopped."""
LAST_REQUESTS = 4
"""An outer run commits, opens the request, comments and reports."""
_GROWTH_TOKENS = 4000
_POLL_SECONDS = 0.1
_SYNC_SECONDS = 0.02


@dataclass(frozen=True)
class Quote:
    """A request, with what is known of its prompt's size."""

    call: ModelCall
    tariff: Tariff
    tokens: int

    def dearest_prompt(self, further_kinds: Set[str]) -> Usage:
        call = self.call
        kind = max(call.input_kinds | further_kinds, key=self.tariff.rates.__getitem__)
        tokens = (self.tokens + PROVIDER_TOOL_TOKENS) * call.rounds if call.rounds else self.tokens
        # A workspace can make US-only inference its default, which no request shows.
        usage = Usage(**{kind: tokens}, web_searches=call.web_searches, fast=call.fast, us_only=True)
        return replace(usage, container_hours=call.container_hours)

    def counted(self, tokens: int) -> "Quote":
        """The provider calls its count an estimate."""
        return replace(self, tokens=max(tokens, min(self.tokens, tokens + tokens // 50 + 64)))

    def to_finish(self, prompt: int) -> float:
        """The last requests of a conversation this long. The first and the last must cover a cold cache."""
        tokens = prompt + _GROWTH_TOKENS
        cold = replace(self, tokens=tokens).dearest_prompt(set())
        warm = Usage(cache_read=tokens, output=LEAST_OUTPUT)
        return 2 * self.tariff.cost(cold) + LAST_REQUESTS * self.tariff.cost(warm)

    @property
    def pace(self) -> int:
        """The most output tokens in a second."""
        return TOKENS_PER_SECOND * (3 if self.call.fast else 1)

    @property
    def least_output(self) -> int:
        return min(self.call.max_tokens, LEAST_OUTPUT * (2 if self.call.thinking_budget else 1))


@dataclass(frozen=True)
class Ticket:
    """A request that is paid for in advance."""

    quote: Quote
    reservation: Reservation
    max_tokens: int

    @property
    def call(self) -> ModelCall:
        return self.quote.call

    @property
    def lowered(self) -> bool:
        return self.max_tokens < self.call.max_tokens

    def fields(self) -> dict[str, bytes]:
        fields = {**self.call.fields, "max_tokens": encode(self.max_tokens)}
        if self.lowered and self.call.thinking and (self.call.thinking_budget or 0) >= self.max_tokens:
            # It must be below max_tokens. A power of two changes seldom, and each change loses the cache.
            budget = 1 << max(LEAST_OUTPUT, self.max_tokens - LEAST_OUTPUT).bit_length() - 1
            fields["thinking"] = encode({**self.call.thinking, "budget_tokens": budget})
        return fields


class OutOfBudget(Refusal):
    def __init__(self, reason: str, *, for_today: bool) -> None:
        super().__init__(402, reason)
        self.for_today = for_today


class Admission:
    def __init__(self, budget: Budget, account: str, models: Models, *, is_outer: bool = False) -> None:
        """Any other run leaves the outer runs what they need in order to finish."""
        self._is_outer = is_outer
        self._budget = budget
        self._account = account
        self._models = models
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()
        self._unsynced = asyncio.Event()
        self._unasked_kinds: set[str] = set()
        """Billed although no request asked for them: a proxy on the way can add caching of its own."""

    async def admit(
        self, call: ModelCall, tariff: Tariff, count: Callable[[], Awaitable[int | None]]
    ) -> Ticket:
        """Raises Refusal. `count` asks the upstream for the prompt's size; None if it never tells."""
        quote, outage = Quote(call, tariff, call.input_bound), None
        # A PDF's bound is a whole context, which would keep every other request waiting.
        if not call.has_pdf and isinstance(
            ticket := await self._reserve(quote, PROMPT_KINDS, ROOMY_OUTPUT), Ticket
        ):
            return ticket
        try:
            if (counted := await count()) is not None:
                quote = quote.counted(counted)
        except Refusal as refusal:
            outage = refusal
        outcome = await self._wait_for_room(quote)
        if isinstance(outcome, Ticket):
            return outcome
        if outage and outcome.available >= tariff.cost(Usage(output=quote.least_output)):
            raise outage  # With a count it might have fitted.
        need = tariff.cost(replace(quote.dearest_prompt(self._unasked_kinds), output=quote.least_output))
        raise OutOfBudget(
            f"The budget cannot pay for the next model call to {call.model}: that can cost {dollars(need)} "
            f"or more, and {dollars(outcome.available)} is left of {outcome.limit}. Raise that limit, "
            "or use a cheaper model.",
            for_today=outcome.is_daily,
        )

    async def settle(self, ticket: Ticket, usd: float, usage: Usage | None, estimated: bool) -> None:
        tokens = usage.counts() if usage else {}
        self._unasked_kinds |= {kind for kind in PROMPT_KINDS - ticket.call.input_kinds if tokens.get(kind)}
        to_finish = round(ticket.quote.to_finish(usage.prompt), 6) if usage and self._is_outer else 0.0
        try:
            await in_thread(self._budget.settle, ticket.reservation, usd, tokens, estimated, to_finish)
        finally:
            self._settled.set()
            self._unsynced.set()

    async def keep_on_disk(self) -> None:
        """Until it is cancelled. A power cut must not give money back, and no request waits for the disk."""
        while await self._unsynced.wait():
            self._unsynced.clear()
            with suppress(OSError):  # A failing disk shows at the next write.
                await in_thread(self._budget.sync)
            await asyncio.sleep(_SYNC_SECONDS)

    async def _wait_for_room(self, quote: Quote) -> Ticket | Shortfall:
        async with self._queue:
            while True:
                self._settled.clear()
                outcome = await self._reserve(quote, PROMPT_KINDS, ROOMY_OUTPUT)
                if isinstance(outcome, Shortfall) and not outcome.worth_waiting:
                    outcome = await self._squeeze(quote)
                if isinstance(outcome, Ticket) or not outcome.worth_waiting:
                    return outcome
                # Other runs and processes settle without telling us.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._settled.wait()

    async def _squeeze(self, quote: Quote) -> Ticket | Shortfall:
        """Near the limit, ask for fewer searches, and for less caching, since a cache can miss."""
        outcome = await self._reserve(quote, self._unasked_kinds, quote.least_output)
        for uses in (4, 2, 1) if quote.call.rounds > 2 else ():
            if isinstance(outcome, Shortfall) and not outcome.worth_waiting:
                quote = replace(quote, call=await self._rewritten(quote.call, web_uses=uses))
                outcome = await self._reserve(quote, self._unasked_kinds, quote.least_output)
        steps: tuple[tuple[str, Caching], ...] = (
            ("cache_write_1h", "five minutes"),
            ("cache_write_5m", "none"),
        )
        for kind, caching in steps:
            if isinstance(outcome, Ticket) or outcome.worth_waiting:
                break
            # Without the cache a request is dear, so that is kept for where much would go unused.
            if caching == "none" and outcome.available <= UNUSED_SHARE * outcome.limit_usd:
                break
            if kind in quote.call.input_kinds:
                call = await self._rewritten(quote.call, caching=caching)
                outcome = await self._reserve(
                    replace(quote, call=call), self._unasked_kinds, quote.least_output
                )
        return outcome

    async def _rewritten(self, call: ModelCall, **less: Any) -> ModelCall:
        return await in_thread(partial(screen, join(call.fields), self._models, **less))

    async def _reserve(self, quote: Quote, further_kinds: Set[str], output: int) -> Ticket | Shortfall:
        call, tariff, prompt = quote.call, quote.tariff, quote.dearest_prompt(further_kinds)
        most = tariff.cost(replace(prompt, output=call.max_tokens))
        least = tariff.cost(replace(prompt, output=min(output, call.max_tokens)))
        accrual = None
        if call.streams and not call.rounds:
            at_once = tariff.cost(replace(prompt, output=quote.pace))
            accrual = Accrual(at_once, at_once - tariff.cost(prompt))
        reserve = partial(
            self._budget.reserve, self._account, most, least, call.model, accrual, not self._is_outer
        )
        made: list[Reservation | Shortfall] = []
        try:
            await in_thread(lambda: made.append(reserve()))
        except asyncio.CancelledError:
            if made and isinstance(made[0], Reservation):
                await self.settle(Ticket(quote, made[0], 0), 0.0, None, estimated=False)
            raise
        (outcome,) = made
        if isinstance(outcome, Shortfall):
            return outcome
        self._unsynced.set()  # It goes to the disk while the request goes to the provider.
        max_tokens = call.max_tokens if outcome.usd >= most else tariff.output_for(outcome.usd, prompt)
        return Ticket(quote, outcome, max_tokens)
