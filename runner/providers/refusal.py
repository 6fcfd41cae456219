"""Why a request got no reply, in the Messages API's error format, and whether waiting can help."""

import json
import re
from collections.abc import Mapping
from typing import Literal

from runner.base.text import one_line
from runner.store.jsonl import parse

Trouble = Literal["busy", "unreachable", "install"]
"""What is wrong beyond this one request. Only `install` cannot get better by waiting."""

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    504: "timeout_error",
}
_OUT_OF_CREDIT = re.compile(
    r"credit balance|usage limits?|spend(ing)?[ _](limit|cap)|budget has been", re.IGNORECASE
)


class Refusal(Exception):
    def __init__(self, status: int, reason: str, trouble: Trouble | None = None, pause: float = 0) -> None:
        """`pause` is the seconds that the provider asks for before the next attempt."""
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.trouble = trouble
        self.pause = pause

    @property
    def may_pass(self) -> bool:
        return self.trouble in ("busy", "unreachable")

    def body(self) -> bytes:
        error = {"type": _TYPES.get(self.status, "api_error"), "message": self.reason}
        return json.dumps({"type": "error", "error": error}).encode()


def sign_in_failed(login: str, error: Exception, *, may_pass: bool) -> Refusal:
    """The library's own words stay out, since they can quote a credential and go into a sandbox."""
    reason = (
        f"Signing in with {login} failed ({type(error).__name__}). Check them, and try `covey doctor --live`."
    )
    return Refusal(502, reason, "busy") if may_pass else Refusal(401, reason, "install")


def trouble_in(status: int, headers: Mapping[str, str], body: bytes, login: str) -> Refusal | None:
    """What an error status says about the provider. None where only this request is at fault."""
    match parse(body.strip().removeprefix(b"[").removesuffix(b"]")):  # Google wraps a stream's in a list.
        case {"error": {"message": str(message)}} | {"message": str(message)}:
            said = one_line(message, 300).rstrip(".")
        case _:
            said = ""
    what = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    if status == 402 or (
        status in (400, 429) and "retry-after" not in headers and _OUT_OF_CREDIT.search(said)
    ):
        return Refusal(
            status, f"The provider's account is out of credit ({what}). Raise its limit.", "install"
        )
    if status in (401, 403):
        return Refusal(status, f"The model API refused the credential ({what}). Check {login}.", "install")
    if status in (405, 501) or (status == 404 and "model" not in said.lower()):
        return Refusal(status, f"No Messages API is at that address ({what}). Check the base URL.", "install")
    if (status in (408, 429) or status >= 500) and headers.get("x-should-retry") != "false":
        state = {429: "limits the rate of requests", 529: "is overloaded"}.get(status, "fails")
        asked = headers.get("retry-after", "")
        pause = float(asked) if re.fullmatch(r"\d{1,9}(\.\d+)?", asked) else 0
        return Refusal(status, f"The model API {state} ({what}).", "busy", pause)
    return None
