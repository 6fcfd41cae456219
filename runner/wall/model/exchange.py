"""One attempt at a request: sent upstream, passed back as it arrives, and settled however it ends."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp
from aiohttp import web

from runner.providers.call import MESSAGES, Envelope
from runner.providers.judging import is_error
from runner.providers.metering import EventBuffer, Meter
from runner.providers.refusal import Refusal
from runner.providers.upstream import Upstream, check_size, read_whole
from runner.wall.http_server import IDLE_SECONDS
from runner.wall.model.admission import Ticket
from runner.wall.model.booking import Bill


def whole_response(upstream: Upstream, reply: aiohttp.ClientResponse, body: bytes) -> web.Response:
    body = upstream.redact(body, error=reply.status >= 400 or is_error(body))
    return web.Response(status=reply.status, headers=upstream.reply_headers(reply), body=body)


class Exchange:
    def __init__(
        self,
        request: web.BaseRequest,
        ticket: Ticket,
        upstream: Upstream,
        bill: Bill,
        on_cut_short: Callable[[Ticket], None],
        *,
        sends_errors: bool,
    ) -> None:
        """Without `sends_errors`, a stream begins with the reply, and gets no event for a trouble."""
        self._sends_errors = sends_errors
        self._request = request
        self._ticket = ticket
        self._upstream = upstream
        self._bill = bill
        self._on_cut_short = on_cut_short
        self.failure: Refusal | None = None
        """Set where the response is an error or was cut short."""
        self._meter = Meter()
        self._given_up = False
        self._billable = False
        self._settled = False
        self._stream: web.StreamResponse | None = None
        self._caller_gone = False

    async def run(self, envelope: Envelope) -> web.StreamResponse:
        try:
            async with self._upstream.post(MESSAGES, envelope, self._ticket.fields(), self._on_sent) as reply:
                self._billable = reply.status < 300 and reply.content_type != "text/html"
                if self._billable and reply.content_type == "text/event-stream":
                    return await self._relay(reply)
                body = await read_whole(reply)
                self._meter.read_message(body)
                self.failure = self._upstream.failure(reply, body, self._ticket.call.model)
                self._billable &= not self.failure or self._meter.usage is not None
                return whole_response(self._upstream, reply, body)
        except asyncio.CancelledError:
            self._given_up = True
            raise
        except Refusal as failure:
            self._given_up = failure.status == 504
            if self._stream is None or not (self._stream.prepared or self._caller_gone):
                raise
            if not self._meter.ended:
                self.failure = failure
                await self._settle()
                if self._sends_errors:
                    await self._send(failure.event())
            return self._stream
        finally:
            await self._settle()

    def _on_sent(self) -> None:
        self._billable = True

    async def _relay(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        self._stream = web.StreamResponse(status=reply.status, headers=self._upstream.reply_headers(reply))
        if self._sends_errors:
            await self._send(b"")
        buffer, meter = EventBuffer(), self._meter
        async for chunk in reply.content.iter_any():
            await self._pass_on(buffer.feed(chunk))
            check_size(len(buffer.rest))
            if meter.failed:
                break
        if not meter.ended:
            self._read_last_error(bytes(buffer.rest))
        if not meter.ended:
            raise Refusal(502, "The model API broke off its reply. Try again.", "busy")
        await self._pass_on(bytes(buffer.rest))
        if meter.failed:
            self.failure = failure = self._upstream.judged(reply, meter.error, self._ticket.call.model)
            if failure.fault == "request" and meter.has_output:
                failure.fault = "content"  # The prompt was taken, so the reply is what was refused.
            if (meter.started or self._stream.prepared) and not self._sends_errors:
                await self._send(b"" if failure.trouble else failure.event())
        return self._stream

    def _read_last_error(self, rest: bytes) -> None:
        """Some gateways end a stream with an error that is no whole event."""
        if is_error(said := rest.rpartition(b"data:")[2]):
            self._meter.ended, self._meter.error = True, said

    async def _pass_on(self, events: bytes) -> None:
        meter = self._meter
        meter.read_events(events)
        if meter.ended:
            await self._settle()  # First, so that a caller who has the whole reply finds it booked.
        if self._sends_errors or (events and not meter.failed):
            await self._send(self._upstream.redact(events, error=meter.failed))

    async def _send(self, data: bytes) -> None:
        """A caller that left or stopped reading is dropped, and the reply is still read for its usage."""
        if self._caller_gone or self._stream is None:
            return
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                await self._stream.prepare(self._request)
                await self._stream.write(data)
        except (ConnectionError, TimeoutError):
            self._caller_gone = True
            if self._request.transport:
                self._request.transport.abort()

    async def _settle(self) -> None:
        if self._settled:
            return
        self._settled = True
        if self._ticket.lowered and self._meter.stop_reason == "max_tokens":
            self._on_cut_short(self._ticket)
        # On a full disk the reply still goes out. Its reservation stays open, to be booked in full.
        with suppress(OSError):
            await self._bill.settle(
                self._ticket, self._meter if self._billable else None, given_up=self._given_up
            )
