"""The connection to the provider, and what of its replies may go back into a sandbox."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace
from urllib.parse import quote

import aiohttp
from aiohttp.http import HttpProcessingError

from runner.base.credentials import SHORTEST_REAL_SECRET
from runner.config.settings import Settings
from runner.net.outbound import Outbound
from runner.providers.anthropic import Anthropic
from runner.providers.call import COUNT_TOKENS, Call, Envelope
from runner.providers.interface import Provider
from runner.providers.refusal import Refusal
from runner.store.jsonl import parse

CONNECT_SECONDS = 30.0
SILENCE_SECONDS = 600.0
COUNT_SECONDS = 30.0
MAX_REPLY_BYTES = 32 << 20
"""For a whole reply, or for one event of a stream."""

_REPLY_HEADERS = ("content-type", "request-id", "retry-after", "x-should-retry", "anthropic-ratelimit-")
_COUNTED_FIELDS = frozenset(
    {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format"}
    | {"mcp_servers"}
)


# A compressor on the way would hold a stream's events back.
_FIXED_HEADERS = {"content-type": "application/json", "accept-encoding": "identity"}


@dataclass(frozen=True)
class Route:
    provider: Provider
    proxy: str | None = field(repr=False)
    tls: ssl.SSLContext | bool

    @classmethod
    def of(cls, settings: Settings) -> "Route":
        """The only place that picks the provider. It reads files, so it blocks."""
        provider, outbound = Anthropic(settings), Outbound.of(settings)
        return cls(
            provider,
            outbound.proxy_for(str(provider.base)),
            _trusting(outbound) if outbound.ca_file else True,
        )


@cache
def _trusting(outbound: Outbound) -> ssl.SSLContext:
    """Shared, since each context holds all of the system's certificates."""
    return outbound.tls()


async def _report_sent(_: object, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx["on_sent"]()


class Upstream:
    def __init__(self, route: Route) -> None:
        self._route = route
        trace = aiohttp.TraceConfig()
        trace.on_request_headers_sent.append(_report_sent)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=route.tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
            trace_configs=[trace],
        )

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def post(
        self,
        path: str,
        envelope: Envelope,
        fields: Mapping[str, bytes],
        on_sent: Callable[[], None] = lambda: None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises Refusal where the upstream fails, also while its reply is read."""
        request = await self._route.provider.request(path, envelope, fields)
        with self._plain_errors():
            async with self._session.post(
                request.url,
                data=request.body,
                headers={**request.headers, **_FIXED_HEADERS},
                proxy=self._route.proxy,
                allow_redirects=False,
                trace_request_ctx={"on_sent": on_sent},
            ) as reply:
                yield reply

    async def count(self, call: Call, envelope: Envelope) -> int | None:
        """The prompt's tokens, or None where this upstream will not count them."""
        fields = {name: value for name, value in call.fields.items() if name in _COUNTED_FIELDS}
        with self._plain_errors():
            async with asyncio.timeout(COUNT_SECONDS), self.post(COUNT_TOKENS, envelope, fields) as reply:
                answer = parse(await read_whole(reply)) or {}
        if reply.status == 429 or (reply.status >= 500 and reply.status != 501):
            raise Refusal(503, f"The model API could not count tokens (HTTP {reply.status}).", retry=True)
        tokens = answer.get("input_tokens")
        return tokens if reply.status == 200 and type(tokens) is int and 0 < tokens < 10**10 else None

    def redact(self, data: bytes, *, error: bool) -> bytes:
        for secret in self._route.provider.secrets:
            if not error and len(secret) < SHORTEST_REAL_SECRET:
                continue
            escaped = json.dumps(secret)[1:-1]
            for spelling in {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe="")}:
                data = data.replace(spelling.encode(), b"[redacted]")
        return data

    def reply_headers(self, reply: aiohttp.ClientResponse) -> dict[str, str]:
        headers = {
            name.lower(): value
            for name, value in reply.headers.items()
            if name.lower().startswith(_REPLY_HEADERS) and value.isascii() and value.isprintable()
            if self.redact(line := f"{name}{value}".encode(), error=False) == line
        }
        if reply.status == 401:
            headers["x-should-retry"] = "false"  # The credential will be the same next time.
        return headers

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """In our own words: aiohttp's can quote a proxy's password or the upstream's bytes."""
        where = f"The model API at {self._route.provider.base.host}"
        try:
            yield
        except TimeoutError:
            raise Refusal(504, f"{where} did not answer in time. Try again.", retry=True) from None
        except aiohttp.ClientSSLError:
            raise Refusal(502, f"{where} failed the TLS check. For a company CA, set `ca_file`.") from None
        except aiohttp.ClientHttpProxyError as error:
            reason = f"{where} is blocked by the proxy (HTTP {error.status}). Check the `proxy` setting."
            raise Refusal(502, reason, retry=error.status >= 500) from None
        except aiohttp.ClientConnectorError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            reason = f"{where} cannot be reached: {cause}. Check ANTHROPIC_BASE_URL and the `proxy` setting."
            raise Refusal(502, reason, retry=True) from None
        except (aiohttp.ClientError, HttpProcessingError):
            raise Refusal(502, f"{where} broke off its reply. Try again.", retry=True) from None


async def read_whole(reply: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        check_size(len(body))
    return bytes(body)


def check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise Refusal(502, f"The model API sent over {MAX_REPLY_BYTES >> 20} MiB in one piece.")
