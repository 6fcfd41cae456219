"""One attempt at a request: sent upstream, passed back as it arrives, and settled however it ends."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp
from aiohttp import web

from runner.providers.call import MESSAGES, Envelope
from runner.providers.metering import EventBuffer, Meter
from runner.providers.refusal import Refusal
from runner.providers.upstream import Upstream, check_size, read_whole
from runner.wall.http_server import IDLE_SECONDS
from runner.wall.model.admission import Ticket
from runner.wall.model.booking import Bill


def whole_response(upstream: Upstream, reply: aiohttp.ClientResponse, body: bytes) -> web.Response:
    body = upstream.redact(body, error=reply.status >= 400)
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
        """Without `sends_errors`, a stream that fails gets no error event."""
        self._sends_errors = sends_errors
        self._request = request
        self._ticket = ticket
        self._upstream = upstream
        self._bill = bill
        self._on_cut_short = on_cut_short
        self.trouble: Refusal | None = None
        """What the response says about the provider, where it is an error or was cut short."""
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
                self.trouble = self._upstream.trouble(reply, body)
                return whole_response(self._upstream, reply, body)
        except asyncio.CancelledError:
            self._given_up = True
            raise
        except Refusal as failure:
            self._given_up = failure.status == 504
            if self._stream is None:
                raise
            if not self._meter.ended:
                self.trouble = failure
                await self._settle()
                if self._sends_errors:
                    await self._send(b"event: error\ndata: %b\n\n" % failure.body())
            return self._stream
        finally:
            await self._settle()

    def _on_sent(self) -> None:
        self._billable = True

    async def _relay(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        self._stream = web.StreamResponse(status=reply.status, headers=self._upstream.reply_headers(reply))
        await self._send(b"")
        buffer = EventBuffer()
        async for chunk in reply.content.iter_any():
            await self._pass_on(buffer.feed(chunk))
            check_size(len(buffer.rest))
        if not self._meter.ended:
            raise Refusal(502, "The model API broke off its reply. Try again.", "busy")
        await self._pass_on(bytes(buffer.rest))
        if self._meter.failed:
            self.trouble = Refusal(502, "The model API gave up in the middle of its reply.", "busy")
        return self._stream

    async def _pass_on(self, events: bytes) -> None:
        self._meter.read_events(events)
        if self._meter.ended:
            await self._settle()  # First, so that a caller who has the whole reply finds it booked.
        if self._sends_errors or not self._meter.failed:
            await self._send(self._upstream.redact(events, error=self._meter.failed))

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
