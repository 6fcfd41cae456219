"""The connection to the Docker engine. It is made at the first call."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from docker import APIClient, DockerClient
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException
from requests import RequestException, Timeout
from urllib3.exceptions import HTTPError

from runner.backends.docker.support import EngineInfo, remote_problem
from runner.base.errors import SandboxError, UsageError
from runner.base.state import shipped
from runner.base.text import one_line

T = TypeVar("T")

DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
CALL_TIMEOUT = 120
"""Seconds for one call. A container's streams are not subject to it."""


def engine_address() -> str:
    """DOCKER_HOST, else the active context, else the default socket or this clone's private engine."""
    if address := os.environ.get("DOCKER_HOST"):
        return address

    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if name == "default":
        private = shipped("images").parent / ".engine" / "docker.sock"
        if private.exists() and _refusal(DEFAULT_ADDRESS):
            return f"unix://{private.resolve()}"
        return DEFAULT_ADDRESS
    try:
        context = ContextAPI.get_context(name)
    except (DockerException, OSError, ValueError):
        context = None
    if context is None or not context.Host:
        raise UsageError(f"The Docker context {name!r} cannot be read. Pick another, or set DOCKER_HOST.")
    return str(context.Host)


def socket_path(address: str) -> Path:
    return Path("/", address.removeprefix("unix://"))


def _refusal(address: str) -> OSError | None:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(5)
        try:
            probe.connect(str(socket_path(address)))
        except OSError as error:
            return error
    return None


def _check_reachable(address: str) -> None:
    if problem := remote_problem(address):
        raise UsageError(problem)
    refusal = _refusal(address)
    if isinstance(refusal, PermissionError):
        raise UsageError(
            f"You may not use the Docker engine at {address}. Join the group `docker`, then log in again."
        )
    if refusal:
        raise UsageError(
            f"No Docker engine answers at {address}. Install and start Docker Engine, or set DOCKER_HOST."
        )


def status_of(error: BaseException) -> int | None:
    """The HTTP status with which the engine refused, or None where it did not answer."""
    return getattr(error, "status_code", None)


def _status(call: Callable[[], object], *expected: int) -> int | None:
    """Make the call, and give the status of a refusal that is no failure."""
    try:
        call()
    except OSError as error:
        if status_of(error) not in expected:
            raise
        return status_of(error)
    return None


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turns the SDK's errors into ours."""
    try:
        yield
    except (DockerException, RequestException, HTTPError, ConnectionError, TimeoutError) as error:
        reason = one_line(str(getattr(error, "explanation", None) or error), 400)
        raise SandboxError(f"The engine could not {doing}: {reason}. Run `covey doctor`.") from error


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, Timeout) or not isinstance(error, DockerException | RequestException):
        return False
    status = status_of(error)
    return status is None or status >= 500


def repeatable(call: Callable[[], T]) -> T:
    """Make a call that is safe to repeat, and repeat it where the engine stumbled."""
    try:
        return call()
    except Exception as error:
        if not _may_pass(error):
            raise

    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=tenacity.wait_exponential(multiplier=0.1),
        stop=tenacity.stop_after_attempt(4),
        reraise=True,
    )(call)


class Daemon:
    """Every method blocks, and may be called from any thread."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._client: DockerClient | None = None
        self._info: EngineInfo | None = None
        self._address = ""

    @property
    def client(self) -> DockerClient:
        with self._lock:
            if self._client is None:
                address = engine_address()
                _check_reachable(address)
                with explained("tell its version"):
                    client = repeatable(lambda: DockerClient(address, "auto", CALL_TIMEOUT))
                # Proxy variables and .netrc have no say on a Unix socket, and reading them slows each call.
                client.api.trust_env = False
                self._client, self._address = client, address
            return self._client

    @property
    def api(self) -> APIClient:
        return self.client.api

    @property
    def _untyped(self) -> Any:
        """The client without types, for the calls that the SDK's stubs leave out."""
        return self.api

    def close(self) -> None:
        with self._lock:
            if self._client:
                self._client.close()
            self._client = None

    def describe(self) -> EngineInfo:
        with self._lock:
            if self._info is None:
                with explained("describe itself"):
                    info = repeatable(self.api.info)
                self._info = EngineInfo.parse(self._address, info)
            return self._info

    def inspect_image(self, name: str) -> dict[str, Any] | None:
        with explained(f"look up the image {name}"):
            try:
                return dict(repeatable(lambda: self._untyped.inspect_image(name)))
            except APIError as error:
                if status_of(error) in (400, 404):
                    return None
                raise

    def create(self, name: str, config: dict[str, Any]) -> str:
        def attempt() -> str:
            try:
                return str(self._untyped.create_container_from_config(config, name)["Id"])
            except APIError as error:
                if status_of(error) != 409:
                    raise
            # The caller holds this name's lock, so the container is from an attempt whose answer was lost.
            self.remove(name)
            return str(self._untyped.create_container_from_config(config, name)["Id"])

        with explained("create the sandbox"):
            return repeatable(attempt)

    def start(self, container: str) -> None:
        # Not repeated: the first attempt may have run the command.
        with explained("start the sandbox"):
            self.api.start(container)

    def signal(self, container: str, name: str) -> None:
        with explained("stop the sandbox"):
            repeatable(lambda: _status(lambda: self.api.kill(container, name), 404, 409))

    def remove(self, container: str) -> None:
        """Return once the container is gone."""

        def attempt() -> None:
            # 409: the engine is removing it already.
            if _status(lambda: self.api.remove_container(container, v=True, force=True), 404, 409) == 409:
                _status(lambda: self.api.wait(container, CALL_TIMEOUT, "removed"), 404)

        with explained("remove the sandbox"):
            repeatable(attempt)

    def ran_out_of_memory(self, container: str) -> bool:
        """Look in the engine's recent events, since a removed container cannot be inspected."""

        def attempt() -> bool:
            filters = {"container": container, "event": "oom"}
            # A whole second ahead would hold the call open until then; the SDK passes a fraction on.
            now: Any = f"{time.time():.6f}"
            return bool(list(self.api.events(since=1, until=now, filters=filters)))

        with explained("list its events"):
            return repeatable(attempt)
