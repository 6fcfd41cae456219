"""What is true of each HTTP call to a forge: it goes to one origin, is bounded, and can be conditional."""

import time
from contextlib import suppress
from io import BytesIO
from typing import Any
from urllib.parse import parse_qs, urlsplit

import requests
from urllib3.util import parse_url

from runner.base.errors import TargetError
from runner.base.stop import unless_stopped
from runner.base.text import one_line
from runner.forges.replies import Replies, Stored
from runner.net.adapter import Adapter
from runner.net.outbound import Outbound

# These three bound one action, whatever the server sends.
MAX_SECONDS = 300
MAX_REQUESTS = 200
MAX_REPLY = 32 << 20
_ACCOUNT_SECONDS = 3600
"""An account can be renamed, so it is read again after this long."""


class Transport(Adapter):
    def __init__(self, api: str, outbound: Outbound, replies: Replies | None) -> None:
        super().__init__(outbound)
        self._api, self._replies = api, replies
        self._requests_left = MAX_REQUESTS
        self._deadline = time.monotonic() + MAX_SECONDS

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        if (origin := origin_of(request.url or "")) != origin_of(self._api):
            raise TargetError(
                f"{self._api} pointed to {one_line(origin)}, which does not get the token. "
                "If the API is there, set the project's api_url."
            )
        self._requests_left -= 1
        self._check_bounds(0)
        if not (self._replies and request.method == "GET"):
            return self._whole(request, options)
        question = f"{request.headers.get('Accept')!r} {request.url}"
        stored, is_account = self._replies.get(question), request.url == f"{self._api}/user"
        if stored and is_account and 0 <= time.time() - stored.at < _ACCOUNT_SECONDS:
            return _replayed(request, stored, {})
        asked = request.copy()  # A redirect repeats the request, and must not take this header along.
        if stored and stored.etag:
            asked.headers["If-None-Match"] = stored.etag
        reply = self._whole(asked, options)
        if stored and reply.status_code == 304:
            reply = _replayed(request, stored, reply.headers)
            if not is_account:
                return reply
        reply.request = request
        etag, link = reply.headers.get("ETag"), reply.headers.get("Link")
        if reply.status_code == 200 and (etag or is_account):
            with suppress(ValueError, RecursionError):  # Only JSON is kept.
                if not _may_get_a_next_page(reply):
                    body = reply.content.decode()
                    self._replies.keep(question, Stored(at=time.time(), etag=etag, link=link, body=body))
        return reply

    def _whole(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        def read() -> requests.Response:
            with Adapter.send(self, request, **options) as response:
                body = bytearray()
                for chunk in response.iter_content(1 << 16):
                    body += chunk
                    self._check_bounds(len(body))
            whole = requests.Response()
            whole.request, whole.url, whole.raw = request, response.url, BytesIO(body)
            whole.status_code, whole.reason = response.status_code, response.reason
            whole.headers, whole.encoding = response.headers, response.encoding
            return whole

        return unless_stopped(read, lambda: self._check_bounds(0))

    def _check_bounds(self, size: int) -> None:
        if size > MAX_REPLY or self._requests_left < 0 or time.monotonic() > self._deadline:
            raise TargetError(
                f"Gave up on {self._api}: one action gets {MAX_REQUESTS} API calls, {MAX_SECONDS} s "
                f"and {MAX_REPLY >> 20} MiB a reply. Ask for less."
            )


def _replayed(request: requests.PreparedRequest, stored: Stored, headers: Any) -> requests.Response:
    reply = requests.Response()
    reply.request, reply.url, reply.raw = request, request.url or "", BytesIO(stored.body.encode())
    reply.status_code, reply.encoding = 200, "utf-8"
    reply.headers.update({"Link": stored.link} if stored.link else {})
    reply.headers.update(headers)
    return reply


def _may_get_a_next_page(reply: requests.Response) -> bool:
    """A full last page keeps its ETag when the list grows, so a stored one would hide what is new."""
    rows, size = reply.json(), parse_qs(urlsplit(reply.url).query).get("per_page")
    return bool(size and isinstance(rows, list) and len(rows) >= int(size[0]) and "next" not in reply.links)


def origin_of(url: str) -> str:
    # The parser that opens the connection, so that the two cannot disagree about the host.
    parts = parse_url(url)
    return f"{parts.scheme}://{parts.host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
