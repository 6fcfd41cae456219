"""What a request is booked at: its usage, or where that never came, the most that it can have cost."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from runner.base.threads import in_thread
from runner.providers.metering import Meter
from runner.providers.prices import Usage
from runner.providers.refusal import Refusal
from runner.store.budget import Budget
from runner.wall.model.admission import Admission, Ticket
from runner.wall.model.pricing import Pricing

_CACHE_SECONDS = 300


@dataclass(frozen=True)
class _Guess:
    """An attempt that got no answer, so that its prompt was booked by a bound."""

    ticket: Ticket
    output: int
    usd: float


class Bill:
    """Books the attempts at one request. One that is answered tells the prompt's size for those before it."""

    def __init__(self, budget: Budget, admission: Admission, pricing: Pricing, cached: int) -> None:
        """`cached` is how many tokens the request before this one left in the provider's cache."""
        self._budget = budget
        self._admission = admission
        self._pricing = pricing
        self._cached = cached
        self._guesses: list[_Guess] = []
        self.usage: Usage | None = None

    async def settle(self, ticket: Ticket, meter: Meter | None, *, given_up: bool = False) -> None:
        """`meter` is None where the upstream never took the request on. `given_up` says that we hung up."""
        ticket = self._pricing.as_answered(ticket, meter) if meter else ticket
        usd, estimated = self._cost(ticket, meter, given_up) if meter else (0.0, False)
        self.usage = meter.usage if meter else None
        await self._admission.settle(ticket, usd, self.usage, estimated)
        if self.usage and self.usage.prompt:
            await self._correct(self.usage)

    async def close(self, count: Callable[[], Awaitable[int | None]]) -> None:
        """No attempt was answered, but the upstream may still count the prompt."""
        with suppress(Refusal):
            if self._guesses and (tokens := await count()):
                quote = self._guesses[0].ticket.quote.counted(tokens)
                await self._correct(quote.dearest_prompt(set()))

    def _cost(self, ticket: Ticket, meter: Meter, given_up: bool) -> tuple[float, bool]:
        call, tariff, usage = ticket.call, ticket.quote.tariff, meter.usage
        if meter.is_free_refusal or (meter.failed and not meter.started):
            return 0.0, False
        if usage and meter.complete:
            return tariff.cost(replace(usage, container_hours=call.container_hours)), False
        # With garbled usage, or with the provider's own tools at work, nothing smaller is a bound.
        if call.rounds or (meter.ended and not (meter.failed and usage)):
            return max(ticket.reservation.usd, tariff.cost(usage or Usage())), True
        # A request that is not streamed may run to its end after we have left.
        runs_on = given_up and not call.streams and not meter.started
        output = (
            ticket.max_tokens if runs_on else min(ticket.max_tokens, meter.most_output(ticket.quote.pace))
        )
        if usage and usage.prompt:
            return tariff.cost(
                replace(usage, output=max(usage.output, output), fast=usage.fast or call.fast)
            ), True
        prompt = ticket.quote.dearest_prompt(set())
        if self._guesses and "cache_read" in call.input_kinds:
            # If the first attempt was billed, it filled the cache for this one.
            prompt = Usage(cache_read=prompt.prompt, fast=call.fast, us_only=True)
        usd = min(ticket.reservation.usd, tariff.cost(replace(prompt, output=output)))
        self._guesses.append(_Guess(ticket, output, usd))
        return usd, True

    async def _correct(self, reported: Usage) -> None:
        guesses, self._guesses = self._guesses, []
        for position, guess in enumerate(guesses):
            prompt = reported if position else self._first_prompt(guess.ticket, reported)
            usd = guess.ticket.quote.tariff.cost(replace(prompt, output=guess.output))
            if position and reported.cache_write_5m + reported.cache_write_1h:
                usd = min(usd, guess.usd)  # The cache was still empty, so no earlier attempt was served.
            await in_thread(self._budget.correct, guess.ticket.reservation, usd - guess.usd)

    def _first_prompt(self, ticket: Ticket, reported: Usage) -> Usage:
        """What the answered attempt read from the cache, the first one may have paid to write."""
        if reported.cache_write_5m + reported.cache_write_1h:
            return reported  # Had the first one written anything, nothing would have been left to write.
        written = reported.cache_read - (
            min(self._cached, reported.cache_read) if self._cached <= reported.prompt else 0
        )
        read = replace(reported, cache_read=reported.cache_read - written)
        if "cache_write_1h" in ticket.call.input_kinds:
            return replace(read, cache_write_1h=read.cache_write_1h + written)
        return replace(read, cache_write_5m=read.cache_write_5m + written)


class CacheNotes:
    """How much the latest request of a run left in the provider's cache, and for which conversation."""

    def __init__(self) -> None:
        self._latest = (object(), 0, 0.0)

    def note(self, conversation: object, usage: Usage | None) -> None:
        if usage:
            self._latest = (conversation, usage.prompt - usage.input, time.monotonic())

    def tokens(self, conversation: object) -> int:
        whose, tokens, at = self._latest
        return tokens if whose == conversation and time.monotonic() - at < _CACHE_SECONDS else 0
