"""Signed cookies. The service keeps nothing about them, and finds their roles anew at each request."""

import hmac
import json
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from typing import Any, Literal

from aiohttp import web

Purpose = Literal["session", "signin"]


@dataclass(frozen=True)
class Cookies:
    token: bytes
    """A new token ends every session."""
    key: bytes

    def put(
        self,
        request: web.Request,
        response: web.StreamResponse,
        purpose: Purpose,
        seconds: int,
        **content: Any,
    ) -> None:
        """A session without content is the token's own."""
        packed = urlsafe_b64encode(json.dumps(content).encode()).decode().rstrip("=") if content else ""
        response.set_cookie(
            _name(request, purpose),
            self._signed(purpose, str(int(time.time()) + seconds), packed),
            max_age=seconds,
            httponly=True,
            # The way back from a provider comes from another site.
            samesite="Lax" if purpose == "signin" else "Strict",
            secure=is_secure(request),
        )

    def get(self, request: web.Request, purpose: Purpose) -> dict[str, Any] | None:
        cookie = request.cookies.get(_name(request, purpose), "")
        expires, _, packed, *_ = [*cookie.split("."), "", ""]
        if not (cookie.isascii() and hmac.compare_digest(cookie, self._signed(purpose, expires, packed))):
            return None
        content: dict[str, Any] = json.loads(urlsafe_b64decode(f"{packed}==") or "{}")
        return content if int(expires) > time.time() else None

    def drop(self, request: web.Request, response: web.StreamResponse, purpose: Purpose) -> None:
        response.del_cookie(_name(request, purpose))

    def _signed(self, purpose: Purpose, expires: str, packed: str) -> str:
        key = self.key + self.token if packed else self.token
        signature = hmac.digest(key, f"{purpose} {expires} {packed}".rstrip().encode(), "sha256").hex()
        return ".".join(filter(None, (expires, signature, packed)))


def is_secure(request: web.Request) -> bool:
    return request.secure or request.headers.get("X-Forwarded-Proto") == "https"


def _name(request: web.Request, purpose: Purpose) -> str:
    """Browsers share cookies between ports, so two services on one host need two names."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    stem = "covey" if purpose == "session" else f"covey-{purpose}"
    return f"{stem}-{port}" if port.isascii() and port.isdigit() else stem
