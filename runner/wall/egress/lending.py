"""A request to which the proxy adds a credential: whether it may pass, and what goes out and comes back."""

import asyncio
import re
import ssl
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import unquote

import h11

from runner.base.credentials import spellings
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.config.credentials import HostCredential
from runner.net.outbound import Outbound
from runner.policy.hosts import join_authority
from runner.policy.tables import EgressRule
from runner.wall.egress.authority import stand_in
from runner.wall.egress.forward import Target, end_to_end
from runner.wall.egress.read_only import names_host
from runner.wall.egress.wire import HttpWire, ProxyError

# Any other could change what the request means, as X-HTTP-Method-Override does, or fetch a secret
# in pieces too small to mask, as Range does.
_PASSED = re.compile(
    rb"accept|accept-language|user-agent|cache-control|pragma|expect|transfer-encoding|git-protocol"
    rb"|cargo-protocol|content-(type|length|encoding|md5)|if-(match|none-match|(un)?modified-since)"
    rb"|npm-(command|scope|session)|x-checksum-\w+",
    re.IGNORECASE,
)
_WITHHELD = frozenset({b"set-cookie", b"authorization", b"authentication-info", b"accept-ranges", b"alt-svc"})
_DOT_SEGMENT = re.compile(r"[/\\]\.[.\s]*(?:$|[/\\;?#\0])")


class Lender:
    """What one run's proxy needs in order to end TLS and to add credentials. Making it blocks."""

    def __init__(self, credentials: Mapping[str, HostCredential], outbound: Outbound) -> None:
        self.credentials = credentials
        self.authority, self.towards_sandbox = stand_in()
        self._outbound = outbound
        self._trusted: ssl.SSLContext | None = None
        self._loading = asyncio.Lock()

    async def towards_origin(self) -> ssl.SSLContext:
        """Loaded at the first use, since many runs download nothing."""
        async with self._loading:
            try:
                self._trusted = self._trusted or await in_thread(self._outbound.tls)
            except UsageError:
                raise ProxyError(502, "The host cannot read its `ca_file`. Run `covey doctor`.") from None
            return self._trusted


def refusal(request: h11.Request, asked: Target, rule: EgressRule, credential: HostCredential) -> str | None:
    """Why this request gets no credential and goes nowhere, or None."""
    method, target, headers = request.method.decode(), asked.path, dict(request.headers)
    path, named = target.partition("?")[0], f"credential {credential.name}"
    if not names_host(request, asked):
        return f"The request names another host than its tunnel, which leads to {asked.host}."
    # Servers differ in how often they decode, and in what they take for a step upwards.
    once, shown = unquote(target), one_line(path, 120)
    readings = (target, once, unquote(once))
    if re.search(r"%25|%u", readings[-1]) or any(
        _DOT_SEGMENT.search(text.partition("?")[0] + "?") for text in readings
    ):
        return f"The path {shown} can be read in more than one way."
    if any("git-receive-pack" in text.lower() for text in readings):
        return "No run pushes with a credential. An outer run's git:commit does that, under the guards."
    path = re.sub(r"(?i)(/@[\w.-]+)%2f", r"\1/", path)  # As npm asks for a package of a scope.
    if credential.paths and not any(f"{path}/".startswith(f"{it.rstrip('/')}/") for it in credential.paths):
        return f"{shown} is not among the `paths` of {named} in the settings."
    fetches = (
        method == "POST"
        and target.endswith("/git-upload-pack")
        and not re.search(r"[?;#]", once)
        and headers.get(b"content-type") == b"application/x-git-upload-pack-request"
    )
    if not (fetches or method in ("GET", "HEAD", *rule.methods)):
        return f"{method[:20]} is not allowed with {named}. To allow it, add it to the rule's `methods`."
    return None


class Loan:
    """One request's use of a token."""

    def __init__(self, credential: HostCredential, token: str) -> None:
        login = b64encode(f"{credential.user}:{token}".encode()).decode() if credential.user else ""
        value = token if credential.header else f"Basic {login}" if login else f"Bearer {token}"
        self._header = ((credential.header or "Authorization").encode(), value.encode())
        forms = {
            *spellings(token),
            *spellings(login.rstrip("=")),
            b64encode(token.encode()).decode().rstrip("="),
        }
        self._secrets = sorted((form.encode() for form in forms if form), key=len, reverse=True)

    def onward(self, request: h11.Request, target: Target) -> h11.Request:
        headers = [
            (b"Host", join_authority(target.host, target.port).removesuffix(":443").encode()),
            *(header for header in end_to_end(request) if _PASSED.fullmatch(header[0])),
            (b"Accept-Encoding", b"identity"),
            self._header,
        ]
        return h11.Request(method=request.method, target=request.target, headers=headers)

    async def pass_reply(self, origin: HttpWire, response: h11.Response, client: HttpWire) -> None:
        if any(
            name == b"content-encoding" and value.lower() != b"identity" for name, value in response.headers
        ):
            raise ProxyError(
                502, "The reply is compressed, which was not asked for, so it cannot be screened."
            )
        headers = [
            (self._masked(name), self._masked(value))
            for name, value in end_to_end(response)
            if name.lower() not in _WITHHELD
        ]
        reason = self._masked(response.reason)
        await client.send(h11.Response(status_code=response.status_code, reason=reason, headers=headers))
        # What could be the beginning of a secret waits for the next piece.
        held, overlap = b"", len(self._secrets[0]) - 1
        while isinstance(event := await origin.receive(), h11.Data):
            masked = self._masked(held + event.data)
            held = masked[-overlap:]
            if ready := masked[:-overlap]:
                await client.send(h11.Data(ready))
        await client.send(*([h11.Data(held)] if held else []), h11.EndOfMessage())

    def _masked(self, data: bytes) -> bytes:
        """The length stays, so that Content-Length still holds."""
        for secret in self._secrets:
            data = data.replace(secret, b"*" * len(secret))
        return data
