"""The Docker SDK, which builds images and knows the contexts."""

from collections.abc import Iterator
from contextlib import contextmanager

from docker import DockerClient
from docker.context import ContextAPI
from docker.errors import DockerException
from requests import RequestException
from urllib3.exceptions import HTTPError

from runner.backends.docker.support import engine_failure
from runner.base.errors import UsageError


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turns the SDK's errors into ours."""
    try:
        yield
    except (DockerException, RequestException, HTTPError, ConnectionError, TimeoutError) as error:
        raise engine_failure(doing, getattr(error, "explanation", None) or error) from error


def connect(address: str, timeout: int) -> DockerClient:
    with explained("tell its version"):
        client = DockerClient(address, "auto", timeout)
    # Proxy variables and .netrc have no say on a Unix socket.
    client.api.trust_env = False
    # A build pulls nothing, and would ask the store of logins for all that it has, which may not work.
    client.api._set_auth_headers = lambda _headers: None  # type: ignore[attr-defined]
    return client


def context_address(name: str) -> str:
    try:
        context = ContextAPI.get_context(name)
    except (DockerException, OSError, ValueError):
        context = None
    if context is None or not context.Host:
        raise UsageError(f"The Docker context {name!r} cannot be read. Pick another, or set DOCKER_HOST.")
    return str(context.Host)
