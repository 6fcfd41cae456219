"""The connection to the provider, and what of its replies may go back into a sandbox."""

import asyncio
import html
import json
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import aiohttp
from aiohttp.http import HttpProcessingError

from runner.base.credentials import SHORTEST_REAL_SECRET, parts_of_header, spellings
from runner.base.stored import digest
from runner.config.provider import ProviderSettings
from runner.config.settings import Settings
from runner.net.outbound import Outbound
from runner.providers.call import COUNT_TOKENS, Envelope, ModelCall
from runner.providers.choice import provider_of
from runner.providers.credential import subscription_mark
from runner.providers.dialect import in_dialect
from runner.providers.interface import Provider
from runner.providers.judging import is_error, is_page, judge
from runner.providers.prices import tier_of
from runner.providers.refusal import Refusal, blocked
from runner.store.jsonl import parse

CONNECT_SECONDS = 30.0
SILENCE_SECONDS = 600.0
COUNT_SECONDS = 30.0
MAX_REPLY_BYTES = 32 << 20
"""For a whole reply, or for one event of a stream."""

_CHECK = "Check ANTHROPIC_BASE_URL or `provider.url`, and the `proxy` setting."
_REPLY_HEADERS = (
    *("content-type", "request-id", "retry-after", "x-should-retry"),
    *("anthropic-ratelimit-", "x-amzn-errortype"),
)
_COUNTED_FIELDS = frozenset(
    {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format"}
    | {"mcp_servers", "context_management"}
)


# A compressor on the way would hold a stream's events back.
_FIXED_HEADERS = {"content-type": "application/json", "accept-encoding": "identity"}


@dataclass(frozen=True)
class ProviderRoute:
    provider: Provider
    proxy: str | None = field(repr=False)
    tls: ssl.SSLContext | bool
    stated: ProviderSettings
    contact: Path
    """Exists once this address has answered. A mistyped one never has, so it is not waited for."""
    subscription: str
    """The mark of such a token. With one, only a sandbox's requests go out, and none of the host's own."""

    @classmethod
    def of(cls, settings: Settings) -> "ProviderRoute":
        """It reads files, so it blocks."""
        provider, outbound = provider_of(settings), Outbound.of(settings)
        return cls(
            provider,
            outbound.proxy_for(str(provider.base)),
            _trusting(outbound) if outbound.ca_file else True,
            settings.provider,
            settings.state.providers / digest(str(provider.base)),
            subscription_mark(settings),
        )

    def note_answer(self) -> None:
        with suppress(OSError):
            self.contact.parent.mkdir(exist_ok=True)
            self.contact.touch()


@cache
def _trusting(outbound: Outbound) -> ssl.SSLContext:
    """Shared, since each context holds all of the system's certificates."""
    return outbound.tls()


async def _report_sent(_: object, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx["on_sent"]()


class Upstream:
    def __init__(self, route: ProviderRoute) -> None:
        self.route = route
        self._stated_secrets = route.stated.secrets()
        self._header_parts = [part for one in route.stated.headers.values() for part in parts_of_header(one)]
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
        envelope, fields = in_dialect(self.route.stated.kind, envelope, fields)
        request = await self.route.provider.request(path, envelope.adding(self.route.stated.headers), fields)
        with self._plain_errors():
            async with self._session.post(
                request.url,
                data=request.body,
                headers={**request.headers, **_FIXED_HEADERS},
                proxy=self.route.proxy,
                allow_redirects=False,
                trace_request_ctx={"on_sent": on_sent},
            ) as reply:
                yield reply

    async def count(self, call: ModelCall, envelope: Envelope) -> int | None:
        """The prompt's tokens, or None where this upstream will not count them."""
        if self.route.subscription:
            return None
        fields = {name: value for name, value in call.fields.items() if name in _COUNTED_FIELDS}
        with self._plain_errors():
            async with asyncio.timeout(COUNT_SECONDS), self.post(COUNT_TOKENS, envelope, fields) as reply:
                answer = parse(await read_whole(reply)) or {}
        if reply.status == 429 or (reply.status >= 500 and reply.status != 501):
            raise Refusal(503, f"The model API could not count tokens (HTTP {reply.status}).", "busy")
        tokens = answer.get("input_tokens")
        return tokens if reply.status == 200 and type(tokens) is int and 0 < tokens < 10**10 else None

    def redact(self, data: bytes, *, error: bool) -> bytes:
        """An error loses whatever could be a secret. A model's reply keeps a header's plain words."""
        secrets = (*self.route.provider.secrets, *self._stated_secrets, *self._header_parts * error)
        for secret in sorted(secrets, key=len, reverse=True):
            if not error and len(secret) < SHORTEST_REAL_SECRET:
                continue
            for spelling in spellings(secret):
                data = data.replace(spelling.encode(), b"[redacted]")
        return data

    def failure(self, reply: aiohttp.ClientResponse, body: bytes, model: str) -> Refusal | None:
        """The error in a reply that is no stream, if it is one. Raises for one that is not passed on."""
        if 300 <= reply.status < 400:
            reason = "The model API sent a redirect, which is never followed. Check the base URL."
            raise Refusal(502, reason, "install", alone=blocked("with a redirect"))
        if reply.status < 300 and reply.content_type == "text/html":
            raise self.judged(reply, body, model)
        return self.judged(reply, body, model) if reply.status >= 300 or is_error(body) else None

    def judged(self, reply: aiohttp.ClientResponse, error: bytes, model: str) -> Refusal:
        # Read and written anew, so that no escape in the JSON hides a credential.
        plain = json.dumps(value).encode() if (value := parse(error)) else error
        said, login = self.redact(plain, error=True), self.route.provider.login
        if is_page(said, reply.headers):
            said = self.redact(html.unescape(said.decode(errors="replace")).encode(), error=True)
        failure = judge(reply.status, self.reply_headers(reply), said, login, model)
        if self.route.subscription and failure.status == 429:
            # Its limits are for all models, unless the reply names one such as `seven_day_opus`.
            limit = reply.headers.get("anthropic-ratelimit-unified-representative-claim", "")
            failure.model = model if tier_of(limit) else ""
        if self.route.subscription and failure.alone and reply.status == 403 and is_page(said, reply.headers):
            return failure.alone  # The host cannot ask, and the API itself sends no pages.
        return failure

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
        where = f"The model API at {self.route.provider.base.host}"
        try:
            yield
        except aiohttp.ConnectionTimeoutError:
            raise Refusal(504, f"{where} cannot be reached: no answer. {_CHECK}", "unreachable") from None
        except TimeoutError:
            raise Refusal(504, f"{where} did not answer in time. Try again.", "busy") from None
        except aiohttp.ClientSSLError:
            reason = f"{where} failed the TLS check. For a company CA, set `ca_file`."
            raise Refusal(502, reason, "install") from None
        except aiohttp.ClientHttpProxyError as error:
            reason = f"{where} is blocked by the proxy (HTTP {error.status}). {_CHECK}"
            raise Refusal(502, reason, "unreachable" if error.status >= 500 else "install") from None
        except aiohttp.ClientConnectorError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise Refusal(502, f"{where} cannot be reached: {cause}. {_CHECK}", "unreachable") from None
        except aiohttp.ClientResponseError:
            raise Refusal(502, f"{where} gave no HTTP answer. {_CHECK}", "unreachable") from None
        except (aiohttp.ClientError, HttpProcessingError):
            raise Refusal(502, f"{where} broke off its reply. Try again.", "busy") from None


async def read_whole(reply: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        check_size(len(body))
    return bytes(body)


def check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise Refusal(502, f"The model API sent over {MAX_REPLY_BYTES >> 20} MiB in one piece.")
