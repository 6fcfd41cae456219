"""The calls to the Docker engine that a sandbox needs. They do without the SDK, which is slow to load."""

import json
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import quote

from runner.backends.docker.support import EngineInfo, engine_failure, remote_problem
from runner.base.errors import SandboxError, UsageError
from runner.base.stop import give_up_if_stopped
from runner.store.jsonl import parse

if TYPE_CHECKING:
    from docker import APIClient, DockerClient

T = TypeVar("T")

DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
_ROOT_PODMAN = "unix:///run/podman/podman.sock"
CALL_TIMEOUT = 120
"""Seconds for one call. A container's streams are not subject to it."""
_SLOW_SECONDS = 10
_COPY_SECONDS = 3600
_COPYING = (
    "Waiting for Podman. Without root it copies each image before the first sandbox, which can take minutes."
)


def engine_address() -> str:
    """DOCKER_HOST, else the active context, else the first of the usual sockets that exists."""
    if address := os.environ.get("DOCKER_HOST"):
        return address

    if (context := _context()) != "default":
        from runner.backends.docker.sdk import context_address

        return context_address(context)
    return next(iter(_usual_addresses()), DEFAULT_ADDRESS)


def _usual_addresses() -> list[str]:
    """Those that exist. One that refuses is not passed over: the next has other images and containers."""
    own = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    usual = (DEFAULT_ADDRESS, f"unix://{own}/docker.sock", f"unix://{own}/podman/podman.sock", _ROOT_PODMAN)
    return [address for address in usual if os.path.exists(socket_path(address))]


def _context() -> str:
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    stated = parse(path.read_bytes()) if os.access(path, os.R_OK) else None
    return os.environ.get("DOCKER_CONTEXT") or str((stated or {}).get("currentContext") or "default")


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
    if not (refusal := _refusal(address)):
        return
    problem = (
        f"You may not use the Docker engine at {address}. Join the group `docker`, then log in again."
        if isinstance(refusal, PermissionError)
        else f"No Docker engine answers at {address}. Install and start Docker or Podman, or set DOCKER_HOST."
    )
    others = [one for one in _usual_addresses() if one != address]
    raise UsageError(f"{problem} For another engine here, set DOCKER_HOST={others[0]}" if others else problem)


class _Stumbled(SandboxError):
    """A failure that may be over at the next attempt."""


def _repeatable(call: Callable[[], T]) -> T:
    """Make a call that is safe to repeat, and repeat it where the engine stumbled."""
    try:
        return call()
    except _Stumbled:
        import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_Stumbled),
        wait=tenacity.wait_exponential(multiplier=0.1),
        stop=tenacity.stop_after_attempt(4),
        reraise=True,
    )(call)


class _Answer(NamedTuple):
    status: int
    body: bytes


class Daemon:
    """Every method blocks, and may be called from any thread. It connects at the first call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._info: EngineInfo | None = None

    @cached_property
    def address(self) -> str:
        _check_reachable(address := engine_address())
        return address

    @cached_property
    def client(self) -> "DockerClient":
        """The SDK, for building images."""
        from runner.backends.docker.sdk import connect

        return connect(self.address, CALL_TIMEOUT)

    @property
    def api(self) -> "APIClient":
        return self.client.api

    def close(self) -> None:
        if client := vars(self).pop("client", None):
            client.close()

    def describe(self) -> EngineInfo:
        with self._lock:
            if self._info is None:
                info = EngineInfo.parse(self.address, said := self._ask("/info"))
                if info.podman and info.has_cgroup_v2:
                    # In Docker's format it denies having a limit on CPUs, and claims the others.
                    controllers = self._ask("/v4.0.0/libpod/info")["host"].get("cgroupControllers") or ()
                    info = EngineInfo.parse(self.address, said, controllers)
                self._info = info
            return self._info

    def _ask(self, path: str) -> Any:
        return json.loads(_repeatable(lambda: self._call("describe itself", "GET", path)).body)

    def inspect_image(self, name: str) -> dict[str, Any] | None:
        doing, path = f"look up the image {name}", f"/images/{quote(name, safe='/:@')}/json"
        answer = _repeatable(lambda: self._call(doing, "GET", path, also=(301, 400, 404)))
        return json.loads(answer.body) if answer.status == 200 else None

    def inspect(self, container: str) -> dict[str, Any] | None:
        path = f"/containers/{container}/json"
        answer = _repeatable(lambda: self._call("look up a container", "GET", path, also=(404,)))
        return json.loads(answer.body) if answer.status == 200 else None

    def create(self, name: str, config: dict[str, Any]) -> str:
        call = ("create the sandbox", "POST", f"/containers/create?name={name}", config)

        def attempt() -> str:
            if (answer := self._call(*call, also=(409,))).status == 409:
                # The caller holds this name's lock, so it is from an attempt whose answer was lost.
                self.remove(name)
                answer = self._call(*call)
            return str(json.loads(answer.body)["Id"])

        return _repeatable(attempt)

    def has_file(self, container: str, path: str) -> bool:
        """False too where the engine cannot mount the container's volumes."""
        address = f"/containers/{container}/archive?path={quote(path)}"
        return self._call("look into a container", "HEAD", address, also=range(400, 600)).status == 200

    def start(self, container: str) -> None:
        # Not repeated: the first attempt may have run the command.
        self._call("start the sandbox", "POST", f"/containers/{container}/start")

    def signal(self, container: str, name: str) -> None:
        path = f"/containers/{container}/kill?signal={name}"
        _repeatable(lambda: self._call("stop the sandbox", "POST", path, also=(404, 409)))

    def remove(self, container: str) -> None:
        """Return once the container is gone."""
        doing, path = "remove the sandbox", f"/containers/{container}"

        def attempt() -> None:
            # 409: the engine is removing it already.
            if self._call(doing, "DELETE", f"{path}?v=1&force=1", also=(404, 409)).status == 409:
                self._call(doing, "POST", f"{path}/wait?condition=removed", also=(404,))

        _repeatable(attempt)

    def _call(
        self, doing: str, method: str, path: str, body: object = None, *, also: Collection[int] = ()
    ) -> _Answer:
        """`also` are the statuses of refusals that are no failure."""
        try:
            with self._sent(method, path, None if body is None else json.dumps(body)) as connection:
                self._await_answer(connection.sock)
                reply = connection.getresponse()
                answer = _Answer(reply.status, reply.read())
        except TimeoutError as error:
            raise engine_failure(doing, error) from error
        except (OSError, HTTPException) as error:
            raise _Stumbled(engine_failure(doing, error)) from error
        if answer.status < 300 or answer.status in also:
            return answer
        failure = engine_failure(doing, (parse(answer.body) or {}).get("message") or f"HTTP {answer.status}")
        raise _Stumbled(failure) if answer.status >= 500 else failure

    @contextmanager
    def _sent(self, method: str, path: str, data: str | None = None) -> Iterator[HTTPConnection]:
        engine = str(socket_path(self.address))
        with closing(HTTPConnection("docker")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(CALL_TIMEOUT)
            connection.sock.connect(engine)
            connection.request(method, path, data, {"Content-Type": "application/json"})
            yield connection

    def _await_answer(self, connection: socket.socket) -> None:
        """While Podman copies an image, for whichever process, it answers nothing but a ping."""
        if _is_answered(connection, min(_SLOW_SECONDS, CALL_TIMEOUT)):
            return
        is_patient = self._may_be_copying()
        if is_patient:
            import logging

            logging.getLogger(__name__).warning(_COPYING)
        deadline = time.monotonic() + (_COPY_SECONDS if is_patient else CALL_TIMEOUT - _SLOW_SECONDS)
        while not _is_answered(connection, 0.2):
            give_up_if_stopped()
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")

    def _may_be_copying(self) -> bool:
        if not os.geteuid():
            return False
        with self._sent("GET", "/_ping") as ping:
            is_answered = _is_answered(ping.sock, _SLOW_SECONDS)
            return is_answered and "Libpod-API-Version" in ping.getresponse().headers


def _is_answered(connection: socket.socket, seconds: float) -> bool:
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    return bool(waiting.poll(seconds * 1000))
