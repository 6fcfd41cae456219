"""The way to the provider. The only code that handles the real credential."""

import asyncio
import ipaddress
import json
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from runner.credentials import SHORTEST_REAL_SECRET
from runner.errors import UsageError
from runner.gates.company_proxy import is_exempt
from runner.gates.credential import Credential
from runner.gates.model.refusal import Refusal
from runner.gates.model.screening import Call, join
from runner.gates.trust import tls_context
from runner.record.jsonl import parse
from runner.settings import Settings

MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"

CONNECT_SECONDS = 30.0
SILENCE_SECONDS = 600.0
COUNT_SECONDS = 30.0
MAX_REPLY_BYTES = 32 << 20
"""For a whole reply, or for one event of a stream."""

_REQUEST_HEADERS = frozenset(
    {"accept", "anthropic-version", "anthropic-beta", "user-agent", "x-app"}
    | {"x-claude-code-session-id", "x-claude-code-agent-id"}
)
_REPLY_HEADERS = ("content-type", "request-id", "retry-after", "x-should-retry", "anthropic-ratelimit-")
_COUNTED_FIELDS = frozenset(
    {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format"}
    | {"mcp_servers"}
)
_OAUTH_BETA = "oauth-2025-04-20"


@dataclass(frozen=True)
class Route:
    base: URL
    proxy: URL | None
    tls: ssl.SSLContext | bool

    @classmethod
    def of(cls, settings: Settings) -> "Route":
        base = _url(settings.base_url, "ANTHROPIC_BASE_URL")
        if base.user or base.password or base.query_string:
            raise UsageError(
                "ANTHROPIC_BASE_URL holds a login or a query. Give only a scheme, host and path."
            )
        proxy = None
        if settings.proxy and not _is_direct(base, settings.no_proxy):
            text = settings.proxy.get_secret_value()
            proxy = _url(text if "://" in text else f"http://{text}", "The proxy setting")
        return cls(base, proxy, _trusting(settings.ca_file) if settings.ca_file else True)


def _url(text: str, name: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise UsageError(f"{name} is not an http:// or https:// URL. Correct it.")


def _is_direct(url: URL, no_proxy: str) -> bool:
    host = url.raw_host or ""
    try:
        addresses = [ipaddress.ip_address(host)]
    except ValueError:
        addresses = []
    local = host == "localhost" or any(address.is_loopback for address in addresses)
    return local or is_exempt(no_proxy, host, url.port or 443, addresses)


@cache
def _trusting(ca_file: Path) -> ssl.SSLContext:
    """Shared, since each context holds all of the system's certificates."""
    return tls_context(ca_file)


@dataclass(frozen=True)
class Envelope:
    """What is kept of a caller's request line and headers."""

    headers: Mapping[str, str]
    beta: bool

    @classmethod
    def of(cls, headers: Mapping[str, str], query: Mapping[str, str]) -> "Envelope":
        kept: dict[str, str] = {}
        for spelling, value in headers.items():
            if (name := spelling.lower()) in _REQUEST_HEADERS and value.isascii() and value.isprintable():
                kept[name] = f"{kept[name]},{value}" if name in kept else value
        return cls(kept, query.get("beta") == "true")


async def _report_sent(_: object, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx["on_sent"]()


class Upstream:
    def __init__(self, route: Route, credential: Credential) -> None:
        self._route = route
        self._credential = credential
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
        self, path: str, envelope: Envelope, body: bytes, on_sent: Callable[[], None] = lambda: None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises Refusal where the upstream fails, also while its reply is read."""
        url = self._route.base.with_path(self._route.base.raw_path.rstrip("/") + path, encoded=True)
        with self._plain_errors():
            async with self._session.post(
                url.with_query({"beta": "true"} if envelope.beta else None),
                data=body,
                headers=self._headers(envelope),
                proxy=self._route.proxy,
                allow_redirects=False,
                trace_request_ctx={"on_sent": on_sent},
            ) as reply:
                yield reply

    async def count(self, call: Call, envelope: Envelope) -> int | None:
        """The prompt's tokens, or None where this upstream will not count them."""
        body = join({name: value for name, value in call.fields.items() if name in _COUNTED_FIELDS})
        with self._plain_errors():
            async with asyncio.timeout(COUNT_SECONDS), self.post(COUNT_TOKENS, envelope, body) as reply:
                answer = parse(await read_whole(reply)) or {}
        if reply.status == 429 or (reply.status >= 500 and reply.status != 501):
            raise Refusal(503, f"The model API could not count tokens (HTTP {reply.status}).", retry=True)
        tokens = answer.get("input_tokens")
        return tokens if reply.status == 200 and type(tokens) is int and 0 < tokens < 10**10 else None

    def redact(self, data: bytes, *, error: bool) -> bytes:
        secret = self._credential.secret
        if error or len(secret) >= SHORTEST_REAL_SECRET:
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

    def _headers(self, envelope: Envelope) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01", **envelope.headers}
        betas = headers.get("anthropic-beta", "")
        if self._credential.kind == "oauth_token" and _OAUTH_BETA not in betas:
            headers["anthropic-beta"] = f"{betas},{_OAUTH_BETA}".lstrip(",")
        # A compressor on the way would hold a stream's events back.
        fixed = {"content-type": "application/json", "accept-encoding": "identity"}
        return headers | fixed | self._credential.headers()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """In our own words: aiohttp's can quote a proxy's password or the upstream's bytes."""
        where = f"The model API at {self._route.base.host}"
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
