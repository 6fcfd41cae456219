"""The HTTP session under every forge: the rate limit, retries and plain errors."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from socket import gaierror
from typing import Any

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from runner.base.errors import OutageError, TargetError
from runner.base.sending import sending
from runner.base.stop import give_up_if_stopped, sleep_unless_stopped
from runner.base.stored import digest
from runner.base.text import one_line
from runner.checkout.sources.github_app import installation_of
from runner.checkout.sources.lookup import token_of
from runner.config.settings import Project
from runner.forges.allowance import Allowance, clock_of, is_used_up, rate_limit_wait
from runner.forges.download import download
from runner.forges.interface import ApiAddress, ApiError, NoAnswerError
from runner.forges.replies import Replies
from runner.forges.transport import Transport, origin_of
from runner.net.outbound import Outbound, bearer

ATTEMPTS = 4
FIRST_PAUSE = 0.5
MAX_WAIT = 60
SILENCE_SECONDS = 10
"""For so long after a forge has left a call unanswered, others fail at once and do not each wait as long."""
_silent_until: dict[str, float] = {}

_NEXT_STEP = {
    401: "Check the project's token_env or token_file: the token is missing, wrong or expired.",
    403: "Check the token's scopes and its user's role in the project.",
    404: "Check the number, the project's url and api_url (a GitLab under a sub-path needs it), "
    "and that the token may see the project.",
}


class RateLimitError(ApiError, OutageError):
    is_rate_limit = True

    def __init__(self, api: str, seconds: float, how: str = "used up") -> None:
        super().__init__(f"The rate limit of {api} is {how}. Try again in {seconds:.0f} s.", 429)
        self.seconds = seconds


class ApiSession(requests.Session):
    """Serves one action. Any reply that it returns is a success."""

    def __init__(self, outbound: Outbound, project: Project, address: ApiAddress, reserve: float = 0) -> None:
        super().__init__()
        self.api = api = address.api
        self.refusal: RateLimitError | None = None
        """Set once a call has failed for the rate limit, even if its caller went on without it."""
        self._outbound, self._reserve, self._ahead = outbound.to(project), reserve, 0.0
        if token := token_of(project, outbound):
            self.headers["Authorization"] = bearer(token, f"project {project.name}")
        self.app_account = installation_of(project, outbound).account if project.app_id else None
        folder = outbound.state_dir and outbound.state_dir / "forges"
        # An App's tokens come and go. Its limit belongs to its installation, of which each owner has one.
        owner = f"{project.app_id} {address.path.partition('/')[0].casefold()}" if project.app_id else token
        self._allowance = Allowance(folder / "limits", digest(api, owner or "")) if folder else None
        replies = Replies(folder / "replies", token) if folder and token else None
        Transport(api, self._outbound, replies).serving(self)
        if self._allowance and reserve:
            if seconds := self._allowance.wait("core"):
                raise RateLimitError(api, seconds)
            if seconds := self._allowance.wait("core", reserve):
                raise RateLimitError(api, seconds, "low, and the rest is kept for writes")

    def clock(self) -> float:
        """The forge's time, as its last reply gave it."""
        return time.time() + self._ahead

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
            sleep=sleep_unless_stopped,
            reraise=True,
        )
        try:
            return retrying(self._attempt, method, url, options)
        except RateLimitError as error:
            self.refusal = error
            raise

    def download(self, url: str, *, with_token: bool = True) -> Iterator[bytes]:
        """A reply of any size, as it arrives. Only the API's origin gets the token."""
        is_trusted = with_token and self.has_token and origin_of(url) == origin_of(self.api)
        if is_trusted and self._allowance and (seconds := self._allowance.wait("core")):
            self.refusal = RateLimitError(self.api, seconds)
            raise self.refusal
        headers = {"Authorization": str(self.headers["Authorization"])} if is_trusted else {}
        return download(self._outbound, url, headers)

    def rebuild_method(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """Refuse the redirects that would turn a write into a read, which then looks like success."""
        if prepared_request.method != "GET" and response.status_code not in (307, 308):
            message = f"{self.api} says that the project has moved. Update its url in the settings."
            raise ApiError(message, response.status_code)

    def _attempt(self, method: str, url: str, options: Mapping[str, Any]) -> requests.Response:
        if time.monotonic() < _silent_until.get(self.api, 0):
            raise NoAnswerError(f"No answer from {self.api}: it has just timed out. Try again later.")
        with sending(_had_no_effect) if _is_write(method, url, options) else nullcontext():
            return self._answer(method, url, options)

    def _answer(self, method: str, url: str, options: Mapping[str, Any]) -> requests.Response:
        try:
            response = self._send(method, url, options)
        except requests.exceptions.SSLError as error:
            raise TargetError(
                f"No trusted TLS connection to {self.api}: {_cause(error)}. "
                "If a private authority signed its certificate, set ca_file."
            ) from error
        except requests.RequestException as error:
            if isinstance(error, requests.Timeout):
                _silent_until[self.api] = time.monotonic() + SILENCE_SECONDS
            route = "the proxy" if self._outbound.proxy_for(self.api) else "the network"
            raise NoAnswerError(
                f"No answer from {self.api}: {_cause(error)}. Check the project's url and {route}."
            ) from error
        if not 200 <= response.status_code < 300:
            raise self._failure(response)
        return response

    def _send(self, method: str, url: str, options: Mapping[str, Any]) -> requests.Response:
        """Nothing is asked while the token is paused, and a refusal pauses it."""
        resource = "graphql" if url.endswith("/graphql") else "core"
        if self._reserve:
            give_up_if_stopped()
        seconds = (self._allowance and self._allowance.wait(resource)) or None
        if seconds is None:
            response = super().request(method, url, **options)
            status, headers = response.status_code, response.headers
            if resource == "graphql" and is_used_up(headers) and b'"data"' not in response.content:
                status = 429  # GraphQL refuses with the status 200.
            if "date" in headers:
                self._ahead = clock_of(headers) - time.time()
            said = _explanation(response) if status == 403 else ""
            seconds = rate_limit_wait(status, headers, said, clock_of(headers))
            if self._allowance:
                self._allowance.learn(resource, headers)
                self._allowance.pause(seconds or 0)
            if seconds is None:
                return response
        raise RateLimitError(self.api, seconds)

    def _failure(self, response: requests.Response) -> TargetError:
        status, said = response.status_code, _explanation(response)
        message = f"{self.api} answered {status}: {said}."
        if status >= 500:
            return NoAnswerError(f"{message} Try again later.")
        return ApiError(f"{message} {_NEXT_STEP.get(status, '')}".rstrip(), status)


def _is_write(method: str, url: str, options: Mapping[str, Any]) -> bool:
    if url.endswith("/graphql"):
        return "mutation" in options["json"]["query"]
    return method.upper() != "GET"


def _had_no_effect(error: Exception) -> bool:
    """The forge has refused it, or no connection was made."""
    return (
        (isinstance(error, ApiError) and error.status >= 400)
        or isinstance(error.__cause__, requests.ConnectTimeout)
        or isinstance(_root(error), ConnectionRefusedError | gaierror)
    )


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.seconds if isinstance(error, RateLimitError) else 0.0
    return max(asked, FIRST_PAUSE * 2.0 ** (state.attempt_number - 1))


def _explanation(response: requests.Response) -> str:
    """The forge's own words. An HTML error page is left out."""
    said: list[Any] = []
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        body = response.json()
        message = body.get("message") or body.get("error_description") or body.get("error")
        said += message if isinstance(message, list) else [message]
        for error in body.get("errors", ()):
            field = error if isinstance(error, str) else f"{error.get('field')} is {error.get('code')}"
            said.append(field if isinstance(error, str) else error.get("message", field))
    return one_line("; ".join(str(part) for part in said if part) or response.reason or "", 400).rstrip(".")


def _root(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _cause(error: BaseException) -> str:
    return one_line(re.sub(r"\[(Errno|SSL:) [^\]]*\]|\(_ssl\.c:\d+\)", "", str(_root(error)))).rstrip(".")
