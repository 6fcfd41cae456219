"""Connects to a project's forge. The HTTP libraries load here, at the first call."""

from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any
from urllib.parse import unquote

from runner.base.credentials import without_userinfo
from runner.base.errors import TargetError, UsageError
from runner.checkout.core.address import parse_address
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.forges.interface import ApiAddress, Forge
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
def connect(outbound: Outbound, project: Project) -> Iterator[Forge]:
    from runner.forges.session import ApiSession

    address = address_of(project)
    with ApiSession(outbound, project, address.api) as session:
        forge: Forge = client_of(project)(session, address)
        malformed: tuple[type[Exception], ...] = (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            *forge.malformed,
        )
        try:
            yield forge
        except malformed as error:
            # The error's own text may quote the reply, which has not passed the issue filter.
            raise TargetError(
                f"{address.api} did not answer as the {project.forge} API does ({type(error).__name__}). "
                f"Check the forge and api_url of project {project.name}."
            ) from error


def client_of(project: Project) -> Any:
    """The class of its forge."""
    assert project.forge
    return resolve_name(FORGES[project.forge].client)
