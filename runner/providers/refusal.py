"""The gateway's own answers, in the Messages API's error format."""

import json

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    504: "timeout_error",
}


class Refusal(Exception):
    """Claude Code stops at once, unless `retry` says that asking again may help."""

    def __init__(self, status: int, reason: str, *, retry: bool = False) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.retry = retry

    def body(self) -> bytes:
        error = {"type": _TYPES.get(self.status, "api_error"), "message": self.reason}
        return json.dumps({"type": "error", "error": error}).encode()
