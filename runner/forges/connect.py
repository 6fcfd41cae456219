"""Connects to a project's forge. The HTTP libraries load here, at the first call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from pkgutil import resolve_name
from typing import Any, cast
from urllib.parse import unquote

from runner.base.credentials import without_userinfo
from runner.base.errors import OutageError, TargetError, UsageError
from runner.checkout.core.address import parse_address
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.forges.forge import Forge
from runner.forges.interface import ApiAddress
from runner.net.outbound import Outbound


def address_of(project: Project) -> ApiAddress:
    """Where a project's API is, worked out from its git URL."""
    git = parse_address(project.url)
    stated = without_userinfo(project.api_url).rstrip("/") if project.api_url else None
    path = unquote(git.path).strip("/").removesuffix(".git")
    address: ApiAddress | None = client_of(project).locate(git, path, stated)
    if not (git.host and address and "/" in address.path) or {"", ".", ".."} & set(address.path.split("/")):
        raise UsageError(
            f"The url of project {project.name} does not name a server and a repository such as team/shop. "
            f"Use the URL that {project.forge} offers for cloning."
        )
    return address


@contextmanager
def connect(outbound: Outbound, project: Project, *, reserve: float = 0) -> Iterator[Forge]:
    """Work that can be done later gives a `reserve`: the share of the rate limit that it leaves to others.

    It then raises a rate limit at the start, or at the end if any of its calls met one.
    """
    from runner.forges.session import ApiSession

    address = address_of(project)
    try:
        with ApiSession(outbound, project, address, reserve) as session:
            yield cast(Forge, _Wary(client_of(project)(session, address), project, address))
            if reserve and session.refusal:
                raise session.refusal
    except OutageError as error:
        error.project = error.project or project.name
        raise


class _Wary:
    """A forge whose methods raise `TargetError` for a reply of the wrong shape.

    It covers only the forge's own code, so a mistake in a caller is not blamed on the server.
    """

    def __init__(self, forge: Forge, project: Project, address: ApiAddress) -> None:
        self._forge, self._project, self._address = forge, project, address

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._forge, name)

        def call(*args: Any, **options: Any) -> Any:
            signature(method).bind(*args, **options)  # Wrong arguments are the caller's TypeError.
            with self._reading():
                result = method(*args, **options)
            return self._each(result) if isinstance(result, Iterator) else result

        return call

    def _each(self, items: Iterator[Any]) -> Iterator[Any]:
        with self._reading():
            yield from items

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            # The error's own text may quote the reply, which has not passed the issue filter.
            raise TargetError(
                f"{self._address.api} did not answer as the {self._project.forge} API does "
                f"({type(error).__name__}). Check the forge and api_url of project {self._project.name}."
            ) from error


def client_of(project: Project) -> Any:
    """The class of its forge."""
    assert project.forge
    return resolve_name(FORGES[project.forge].client)
