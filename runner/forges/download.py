"""Streams a log or an attached file. Forges redirect to a store of files, which does not get the token."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

import requests

from runner.base.errors import TargetError
from runner.base.stop import give_up_if_stopped, unless_stopped
from runner.net.adapter import Adapter, cause_of
from runner.net.outbound import Outbound

MAX_SECONDS = 300
_LOGIN_PAGES = ("/login", "/sign_in", "/sso")


def download(outbound: Outbound, url: str, headers: Mapping[str, str]) -> Iterator[bytes]:
    deadline = time.monotonic() + MAX_SECONDS

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise TargetError(f"The forge did not send it within {MAX_SECONDS} s.")

    try:
        with (
            Adapter(outbound).serving(requests.Session()) as session,
            unless_stopped(lambda: _open(session, url, headers), check_time) as reply,
        ):
            reply.raise_for_status()
            chunks = reply.iter_content(1 << 16)
            try:
                while chunk := unless_stopped(lambda: next(chunks, b""), check_time):
                    give_up_if_stopped()
                    check_time()
                    yield chunk
            finally:
                # Closing would wait for a read that has stalled. This raises where the reply has ended.
                with suppress(ValueError, RuntimeError, OSError):
                    reply.raw.shutdown()
    except requests.RequestException as error:
        raise TargetError(f"The forge did not send it: {cause_of(error)}.") from None


def _open(session: requests.Session, url: str, headers: Mapping[str, str]) -> requests.Response:
    reply = session.get(url, headers=headers, allow_redirects=False, stream=True)
    if reply.is_redirect:
        reply = session.get(urljoin(url, reply.headers["Location"]), stream=True)
        if urlsplit(reply.url).path.endswith(_LOGIN_PAGES):
            reply.close()
            raise TargetError("The forge gives it only to someone who is signed in with a browser.")
    return reply
