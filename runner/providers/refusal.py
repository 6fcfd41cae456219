"""Why a request got no reply, in the Messages API's error format, and whether waiting can help."""

import json
from typing import Literal

Trouble = Literal["busy", "unreachable", "install"]
"""What is wrong beyond this one request. Only `install` cannot get better by waiting."""
Fault = Literal["request", "length", "content"]
"""What is wrong with just this request. Only after `request` can Claude Code help itself."""

NEWER_CLAUDE_CODE = "`covey image build --claude-code latest`"

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        reason: str,
        trouble: Trouble | None = None,
        pause: float = 0,
        *,
        model: str = "",
        fault: Fault | None = None,
        alone: "Refusal | None" = None,
        is_too_old: bool = False,
    ) -> None:
        """`pause` is the seconds that the provider asks for before the next attempt.

        `model` is set where the trouble may be that model's alone. `alone` is what it comes to if another
        request does not meet it. `is_too_old` says that only a newer Claude Code is served.
        """
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.trouble = trouble
        self.pause = pause
        self.model = model
        self.fault = fault
        self.alone = alone
        self.is_too_old = is_too_old

    @property
    def may_pass(self) -> bool:
        return self.trouble in ("busy", "unreachable")

    @property
    def lacks_model(self) -> bool:
        return bool(self.model) and not self.may_pass

    def event(self) -> bytes:
        return b"event: error\ndata: %b\n\n" % self.body()

    def body(self) -> bytes:
        error = {"type": _TYPES.get(self.status, "api_error"), "message": self.reason}
        return json.dumps({"type": "error", "error": error}).encode()


def blocked(what: str) -> Refusal:
    reason = f"The model API, or a firewall before it, refused this conversation ({what})."
    return Refusal(400, reason, fault="content")


def sign_in_failed(login: str, error: Exception, *, may_pass: bool) -> Refusal:
    """The library's own words stay out, since they can quote a credential and go into a sandbox."""
    reason = (
        f"Signing in with {login} failed ({type(error).__name__}). Check them, and try `covey doctor --live`."
    )
    return Refusal(502, reason, "busy") if may_pass else Refusal(401, reason, "install")
