"""The model gateway: a container's only way to the model. It holds the credential and keeps the budget."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from runner.base.background import alongside
from runner.base.errors import CoveyError
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.policy.tables import Models
from runner.providers.call import COUNT_TOKENS, MESSAGES, Envelope, ModelCall
from runner.providers.prices import is_same_model, load_prices
from runner.providers.refusal import Refusal
from runner.providers.upstream import ProviderRoute, Upstream, read_whole
from runner.store.budget import Budget
from runner.store.events.decisions import ModelRefused
from runner.store.events.log import EventLog
from runner.store.transitions import Cause
from runner.wall.http_server import serve_http
from runner.wall.model.admission import Admission, OutOfBudget, Ticket
from runner.wall.model.booking import Bill, CacheNotes
from runner.wall.model.exchange import Exchange, whole_response
from runner.wall.model.patience import Patience
from runner.wall.model.pricing import Pricing
from runner.wall.model.probing import booked_probe
from runner.wall.model.screening import screen
from runner.wall.spec import Connections

MAX_BODY = 32 << 20
LARGE_BODY = 1 << 20
MAX_LARGE_REQUESTS = 4
MAX_LOGGED_REFUSALS = 100

# A reply's usage comes at its end, so it is read on after its caller has gone.
READ_ON_SECONDS = 30.0
READ_ON_AT_EXIT_SECONDS = 1.0


class ModelGateway:
    """Serves one run."""

    def __init__(
        self,
        route: Callable[[], ProviderRoute],
        price_file: Path | None,
        models: Models,
        budget: Budget,
        account: str,
        log: EventLog,
        run: str,
        *,
        waits: bool = False,
        is_outer: bool = False,
    ) -> None:
        """Without `waits`, the provider's errors go to the caller as they come."""
        self.exhausted = False
        """The latest Messages request was refused, or its reply cut short, for lack of budget."""
        self.exhausted_for_today = False
        self.refusal: str | None = None
        """Why the gateway did not serve the latest Messages request in full."""
        self.rejection: Refusal | None = None
        """What was wrong with the latest Messages request itself."""
        self._ended_for: tuple[bytes | None, Refusal] | None = None
        self._unserved: Refusal | None = None
        """The first refusal of a model since the latest reply. Claude Code goes on to older ones."""
        self._fallbacks: list[str] = []
        self._route = route
        self._price_file = price_file
        self._models = models
        self._log = log
        self._run = run
        self._budget = budget
        self._account = account
        self._patience = Patience(models.outage_wait if waits else 0, log, run)
        self._waits = waits
        self._cache = CacheNotes()
        self._address_is_known = self._has_answered = False
        self._admission = Admission(budget, account, models, is_outer=is_outer)
        self._large = asyncio.Semaphore(MAX_LARGE_REQUESTS)
        self._exchanges: set[asyncio.Task[web.StreamResponse]] = set()
        self._refusals = 0
        self._closing = False
        self._pricing = Pricing({})
        self._upstream: Upstream | Refusal = Refusal(503, "The gateway is not serving.")

    @property
    def trouble(self) -> tuple[Cause, str] | None:
        """What is wrong with the provider or with the way to it, if the run's latest request met that."""
        if isinstance(self._upstream, Refusal):
            return "install", self._upstream.reason
        if (trouble := self._patience.trouble) is None:
            return None
        cause: Cause = "provider" if trouble.may_pass else "install"
        if self._upstream.route.subscription and (trouble.status == 429 or not trouble.model):
            cause = "subscription"
        return cause, self._patience.final(trouble).reason

    @property
    def lacks_model(self) -> bool:
        """Whether that trouble is a model which the provider does not serve."""
        trouble = self._patience.trouble
        return bool(trouble and trouble.lacks_model)

    @property
    def notices(self) -> list[str]:
        """Where another model answered than the one that was asked for."""
        swaps = (
            f"The provider answered for {asked} with {model}. The dearer price of the two is booked."
            for asked, model in self._pricing.swaps
        )
        return list(dict.fromkeys((*self._fallbacks, *swaps)))

    async def serve(self, connections: Connections) -> None:
        """When it returns, every request is settled."""
        try:
            route, self._pricing = await in_thread(self._load)
            self._upstream = Upstream(route)
        except CoveyError as error:
            self._upstream = Refusal(403, str(error))
        try:
            async with alongside(self._admission.keep_on_disk()):
                await serve_http(connections, self._handle, max_body=MAX_BODY, on_closing=self._hurry)
        finally:
            if isinstance(self._upstream, Upstream):
                await self._upstream.close()

    def _hurry(self) -> None:
        self._closing = True
        for exchange in self._exchanges:
            _cancel_after(exchange, READ_ON_AT_EXIT_SECONDS)

    def _load(self) -> tuple[ProviderRoute, Pricing]:
        route = self._route()
        self._address_is_known = route.contact.exists()
        return route, Pricing(load_prices(self._price_file, self._models.prices, route.stated))

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._answer(request)
        except Refusal as refusal:
            return await self._refuse(request, refusal)
        except ConnectionError:
            raise
        except OSError as error:
            reason = f"The runner cannot record spending: {error.strerror}. Check its state directory."
            return await self._refuse(request, Refusal(500, reason))
        except CoveyError as error:
            return await self._refuse(request, Refusal(500, str(error)))

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "POST" or request.path not in (MESSAGES, COUNT_TOKENS):
            asked = one_line(f"{request.method} {request.path}", 80)
            raise Refusal(404, f"The gateway serves only POST {MESSAGES} and {COUNT_TOKENS}, not {asked}.")
        if isinstance(upstream := self._upstream, Refusal):
            raise Refusal(upstream.status, upstream.reason)
        envelope = Envelope.of(request.headers, request.query)
        large = request.content_length is None or request.content_length > LARGE_BODY
        async with self._large if large else nullcontext():
            call = await self._screened(request)
            if request.path == COUNT_TOKENS:
                async with upstream.post(COUNT_TOKENS, envelope, call.fields) as reply:
                    upstream.failure(reply, body := await read_whole(reply), call.model)
                    return whole_response(upstream, reply, body)
            conversation = (call.model, envelope.headers.get("x-claude-code-agent-id"))
            bill = Bill(self._budget, self._admission, self._pricing, self._cache.tokens(conversation))
            try:
                return await self._until_answered(request, call, envelope, upstream, bill)
            except Refusal:
                await bill.close(partial(upstream.count, call, envelope))
                raise
            finally:
                self._cache.note(conversation, bill.usage)

    async def _until_answered(
        self, request: web.BaseRequest, call: ModelCall, envelope: Envelope, upstream: Upstream, bill: Bill
    ) -> web.StreamResponse:
        """Nothing stays reserved between attempts. Only its caller can repeat a stream that has begun."""
        patience = self._patience
        if self._ended_for and self._ended_for[0] == call.fields.get("messages"):
            self.rejection = self._ended_for[1]
            return _response(self.rejection)  # A repeat would end the same way, and may be billed.
        while not (patience.has_run_out and patience.trouble):
            response, trouble = await self._attempt(request, call, envelope, upstream, bill)
            if trouble and (alone := trouble.alone) and await self._serves_others(call, upstream.route):
                trouble, response = alone, _response(alone)
            if trouble is None or trouble.fault:
                assert response is not None
                await self._note_answer(call, upstream.route, not trouble)
                return await self._rejected(call, response, trouble) if trouble else response
            if trouble.lacks_model:
                self._unserved = self._unserved or trouble
            pause = await patience.pause_after(trouble, self._address_is_known, upstream.route.subscription)
            if response is not None and not self._waits:
                return response
            if response is not None and response.prepared:
                # In the middle of a block, Claude Code gives up on an error event, and repeats after a drop.
                patience.has_run_out |= not trouble.may_pass
                if request.transport:
                    request.transport.abort()
                return response
            if pause is None:
                raise patience.final(trouble) if self._waits else trouble
            await asyncio.sleep(pause)
        raise patience.final(patience.trouble)

    async def _rejected(
        self, call: ModelCall, response: web.StreamResponse, rejection: Refusal
    ) -> web.StreamResponse:
        """Claude Code drops a feature after each 400, and tries other models after a 403. A 409 stops it."""
        self.rejection = rejection
        final = Refusal(409, rejection.reason, fault=rejection.fault)
        if not self._waits:
            return response
        if rejection.fault == "request" and not response.prepared:
            return response if response.status == rejection.status else _response(rejection)
        self._ended_for = (call.fields.get("messages"), final)
        if not response.prepared:
            raise final
        await self._record(rejection)
        return response

    async def _attempt(
        self, request: web.BaseRequest, call: ModelCall, envelope: Envelope, upstream: Upstream, bill: Bill
    ) -> tuple[web.StreamResponse | None, Refusal | None]:
        try:
            ticket = await self._admission.admit(
                call, self._pricing.to_reserve(call), partial(upstream.count, call, envelope)
            )
            self.exhausted, self.exhausted_for_today, self.refusal = False, False, None
            self.rejection = None
            exchange = Exchange(
                request, ticket, upstream, bill, self._on_cut_short, sends_errors=not self._waits
            )
            return await self._outliving_the_caller(exchange.run(envelope)), exchange.failure
        except Refusal as refusal:
            if refusal.trouble is None:
                raise
            return None, refusal

    async def _serves_others(self, call: ModelCall, route: ProviderRoute) -> bool:
        if route.subscription or not self._waits:
            return False
        answer = await booked_probe(route, call.model, self._pricing.of(call), self._budget, self._account)
        return answer.trouble is None

    async def _note_answer(self, call: ModelCall, route: ProviderRoute, is_served: bool) -> None:
        await self._patience.answered()
        if is_served and (unserved := self._unserved):
            self._unserved = None
            if self._waits and not is_same_model(unserved.model, call.model):
                self._fallbacks.append(f"The run went on with {call.model}. {unserved.reason}")
        if is_served and not self._has_answered:
            self._address_is_known = self._has_answered = True
            await in_thread(route.note_answer)

    async def _screened(self, request: web.BaseRequest) -> ModelCall:
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            reason = f"The model call is larger than {MAX_BODY >> 20} MiB. Send less."
            raise Refusal(413, reason, fault="request") from None
        work = partial(screen, body, self._models, counting=request.path == COUNT_TOKENS)
        return await in_thread(work) if len(body) > LARGE_BODY else work()

    async def _outliving_the_caller(
        self, work: Coroutine[Any, Any, web.StreamResponse]
    ) -> web.StreamResponse:
        exchange = asyncio.create_task(work)
        self._exchanges.add(exchange)
        exchange.add_done_callback(self._exchanges.discard)
        try:
            return await asyncio.shield(exchange)
        except asyncio.CancelledError:
            _cancel_after(exchange, READ_ON_AT_EXIT_SECONDS if self._closing else READ_ON_SECONDS)
            await asyncio.gather(exchange, return_exceptions=True)
            raise

    def _on_cut_short(self, ticket: Ticket) -> None:
        self.exhausted, self.exhausted_for_today = True, ticket.reservation.cut_by_the_day
        self.refusal = (
            "The budget is used up: it could not pay for the whole of the last reply. Raise it to go on."
        )

    async def _refuse(self, request: web.BaseRequest, refusal: Refusal) -> web.Response:
        if request.path == MESSAGES:
            self.exhausted, self.refusal = isinstance(refusal, OutOfBudget), refusal.reason
            self.exhausted_for_today = isinstance(refusal, OutOfBudget) and refusal.for_today
            self.rejection = refusal if refusal.fault else None
            if refusal.lacks_model:
                self.rejection = self._unserved = self._unserved or refusal
        await self._record(refusal)
        return _response(refusal)

    async def _record(self, refusal: Refusal) -> None:
        self._refusals += 1
        if self._refusals <= MAX_LOGGED_REFUSALS:
            last = " Further refusals of this run are not logged." * (self._refusals == MAX_LOGGED_REFUSALS)
            # On a full disk the caller must still learn why.
            with suppress(OSError):
                await in_thread(self._log.append, ModelRefused(run=self._run, reason=refusal.reason + last))


def _response(refusal: Refusal) -> web.Response:
    return web.Response(
        status=refusal.status,
        body=refusal.body(),
        content_type="application/json",
        headers={"x-should-retry": "true" if refusal.may_pass else "false"},
    )


def _cancel_after(task: asyncio.Task[Any], seconds: float) -> None:
    timer = asyncio.get_running_loop().call_later(seconds, task.cancel)
    task.add_done_callback(lambda _: timer.cancel())
