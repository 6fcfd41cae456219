"""The HTTP session under every forge: one origin, bounded replies, retries and plain errors."""

import re
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from io import BytesIO
from itertools import islice
from typing import Any
from urllib.parse import urljoin

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt
from urllib3.util import parse_url

from runner.base.errors import TargetError
from runner.base.text import one_line
from runner.checkout.sources.github_app import installation_of
from runner.checkout.sources.lookup import token_of
from runner.config.settings import Project
from runner.forges.interface import ApiError, NoAnswerError
from runner.net.adapter import Adapter
from runner.net.outbound import Outbound, bearer

ATTEMPTS = 4
FIRST_PAUSE = 0.5
MAX_WAIT = 60
# These three bound one action, whatever the server sends.
MAX_SECONDS = 300
MAX_REQUESTS = 200
MAX_REPLY = 32 << 20

_NEXT_STEP = {
    401: "Check the project's token_env or token_file: the token is missing, wrong or expired.",
    403: "Check the token's scopes and its user's role in the project.",
    404: "Check the number, the project's url and api_url (a GitLab under a sub-path needs it), "
    "and that the token may see the project.",
}


class RateLimitError(ApiError):
    is_rate_limit = True

    def __init__(self, api: str, status: int, seconds: float) -> None:
        super().__init__(f"The rate limit of {api} is used up. Try again in {seconds:.0f} s.", status)
        self.seconds = seconds


class ApiSession(requests.Session):
    """Serves one action. Any reply that it returns is a success."""

    def __init__(self, outbound: Outbound, project: Project, api: str) -> None:
        super().__init__()
        self.api = api
        self._outbound = outbound.to(project)
        _OneOrigin(api, self._outbound).serving(self)
        if token := token_of(project, outbound):
            self.headers["Authorization"] = bearer(token, f"project {project.name}")
        self.app_account = installation_of(project, outbound).account if project.app_id else None

    @property
    def has_token(self) -> bool:
        return "Authorization" in self.headers

    def request(self, method: str, url: str, **options: Any) -> requests.Response:  # type: ignore[override]
        return self._with_retries(method, url, options, is_repeatable=method.upper() == "GET")

    def send_repeatable(self, method: str, url: str, body: Mapping[str, object]) -> Any:
        """The JSON reply to a call that does no harm if it arrives twice."""
        return self._with_retries(method, url, {"json": body}, is_repeatable=True).json()

    def _with_retries(
        self, method: str, url: str, options: Mapping[str, Any], *, is_repeatable: bool
    ) -> requests.Response:
        def worth_repeating(error: BaseException) -> bool:
            if isinstance(error, RateLimitError):
                return error.seconds <= MAX_WAIT
            # GitLab answers 409 while another update of the same thing is under way.
            is_busy = isinstance(error, ApiError) and error.status == 409
            return is_repeatable and (is_busy or isinstance(error, NoAnswerError))

        retrying = Retrying(
            retry=retry_if_exception(worth_repeating),
            wait=_pause,
            stop=stop_after_attempt(ATTEMPTS),
            reraise=True,
        )
        return retrying(self._attempt, method, url, options)

    def log_at(self, url: str) -> str:
        """The end of a job's log. Forges redirect to a store of files, which does not get the token."""
        try:
            reply = super().request("GET", url, allow_redirects=False, stream=True)
            if not reply.is_redirect:
                return _end_of(reply)
            with Adapter(self._outbound).serving(requests.Session()) as store:
                return _end_of(store.get(urljoin(url, reply.headers["Location"]), stream=True))
        except requests.RequestException as error:
            raise NoAnswerError(f"The log cannot be read ({type(error).__name__}).") from None

    def rebuild_method(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """Refuse the redirects that would turn a write into a read, which then looks like success."""
        if prepared_request.method != "GET" and response.status_code not in (307, 308):
            message = f"{self.api} says that the project has moved. Update its url in the settings."
            raise ApiError(message, response.status_code)

    def _attempt(self, method: str, url: str, options: Mapping[str, Any]) -> requests.Response:
        try:
            response = super().request(method, url, **options)
        except requests.exceptions.SSLError as error:
            raise TargetError(
                f"No trusted TLS connection to {self.api}: {_cause(error)}. "
                "If a private authority signed its certificate, set ca_file."
            ) from error
        except requests.RequestException as error:
            route = "the proxy" if self._outbound.proxy_for(self.api) else "the network"
            raise NoAnswerError(
                f"No answer from {self.api}: {_cause(error)}. Check the project's url and {route}."
            ) from error
        if not 200 <= response.status_code < 300:
            raise self._failure(response)
        return response

    def _failure(self, response: requests.Response) -> TargetError:
        status, said = response.status_code, _explanation(response)
        seconds = rate_limit_wait(status, response.headers, said, time.time())
        if seconds is not None:
            return RateLimitError(self.api, status, seconds)
        message = f"{self.api} answered {status}: {said}."
        if status >= 500:
            return NoAnswerError(f"{message} Try again later.")
        return ApiError(f"{message} {_NEXT_STEP.get(status, '')}".rstrip(), status)


def _end_of(reply: requests.Response) -> str:
    reply.raise_for_status()
    return b"".join(deque(islice(reply.iter_content(1 << 16), MAX_REPLY >> 16), 2)).decode(errors="replace")


class _OneOrigin(Adapter):
    def __init__(self, api: str, outbound: Outbound) -> None:
        super().__init__(outbound)
        self._api = api
        self._requests_left = MAX_REQUESTS
        self._deadline = time.monotonic() + MAX_SECONDS

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        if (origin := _origin(request.url or "")) != _origin(self._api):
            raise TargetError(
                f"{self._api} pointed to {one_line(origin)}, which does not get the token. "
                "If the API is there, set the project's api_url."
            )
        self._requests_left -= 1
        self._check_bounds(0)
        with super().send(request, *args, **options) as response:
            body = bytearray()
            for chunk in response.iter_content(1 << 16):
                body += chunk
                self._check_bounds(len(body))
        whole = requests.Response()
        whole.request, whole.url, whole.raw = request, response.url, BytesIO(body)
        whole.status_code, whole.reason = response.status_code, response.reason
        whole.headers, whole.encoding = response.headers, response.encoding
        return whole

    def _check_bounds(self, size: int) -> None:
        if size > MAX_REPLY or self._requests_left < 0 or time.monotonic() > self._deadline:
            raise TargetError(
                f"Gave up on {self._api}: one action gets {MAX_REQUESTS} requests, {MAX_SECONDS} s "
                f"and {MAX_REPLY >> 20} MiB a reply. Ask for less."
            )


def rate_limit_wait(status: int, headers: Mapping[str, str], said: str, now: float) -> float | None:
    """The seconds that the forge asks for, or None where this is no rate limit."""
    used_up = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    after = headers.get("retry-after", "")
    if status != 429 and not (status == 403 and (used_up or after or "rate limit" in said.lower())):
        return None
    if after.isdecimal():
        return float(after)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(after).timestamp() - now)
    reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset") or ""
    return max(0.0, float(reset) - now) if used_up and reset.isdecimal() else 60.0


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.seconds if isinstance(error, RateLimitError) else 0.0
    return max(asked, FIRST_PAUSE * 2.0 ** (state.attempt_number - 1))


def _origin(url: str) -> str:
    # The parser that opens the connection, so that the two cannot disagree about the host.
    parts = parse_url(url)
    return f"{parts.scheme}://{parts.host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def _explanation(response: requests.Response) -> str:
    """The forge's own words. An HTML error page is left out."""
    said: list[Any] = []
    with suppress(ValueError, AttributeError, TypeError):
        body = response.json()
        message = body.get("message") or body.get("error_description") or body.get("error")
        said += message if isinstance(message, list) else [message]
        for error in body.get("errors", ()):
            field = error if isinstance(error, str) else f"{error.get('field')} is {error.get('code')}"
            said.append(field if isinstance(error, str) else error.get("message", field))
    return one_line("; ".join(str(part) for part in said if part) or response.reason or "", 400).rstrip(".")


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return one_line(re.sub(r"\[(Errno|SSL:) [^\]]*\]|\(_ssl\.c:\d+\)", "", str(error))).rstrip(".")
