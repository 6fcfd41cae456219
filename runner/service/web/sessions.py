"""Signed cookies. A session's roles are found anew at each request."""

import hmac
import time
from dataclasses import dataclass
from typing import Any, Literal

from aiohttp import web
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import OctKey

Purpose = Literal["session", "signin"]

_ALGORITHM = "HS256"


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
        claims = {"exp": int(time.time()) + seconds, "content": content}
        response.set_cookie(
            _name(request, purpose),
            jwt.encode({"alg": _ALGORITHM}, claims, self._key(purpose)),
            max_age=seconds,
            httponly=True,
            # The way back from a provider comes from another site.
            samesite="Lax" if purpose == "signin" else "Strict",
            secure=is_secure(request),
        )

    def get(self, request: web.Request, purpose: Purpose) -> dict[str, Any] | None:
        cookie = request.cookies.get(_name(request, purpose), "")
        try:
            claims = jwt.decode(cookie, self._key(purpose), [_ALGORITHM]).claims
        except (JoseError, ValueError, TypeError):
            return None
        return dict(claims["content"]) if claims["exp"] > time.time() else None

    def drop(self, request: web.Request, response: web.StreamResponse, purpose: Purpose) -> None:
        response.del_cookie(_name(request, purpose))

    def _key(self, purpose: Purpose) -> OctKey:
        return OctKey.import_key(hmac.digest(self.key, f"{purpose} ".encode() + self.token, "sha256"))


def is_secure(request: web.Request) -> bool:
    return request.secure or request.headers.get("X-Forwarded-Proto") == "https"


def _name(request: web.Request, purpose: Purpose) -> str:
    """Browsers share cookies between ports, so two services on one host need two names."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    stem = "covey" if purpose == "session" else f"covey-{purpose}"
    return f"{stem}-{port}" if port.isascii() and port.isdigit() else stem
