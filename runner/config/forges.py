"""The forges that a project can be on. Settings, guards and actions all follow from this table."""

from typing import TYPE_CHECKING, Literal, NamedTuple


class ForgeKind(NamedTuple):
    client: str
    """The class that implements `forges.interface.Forge`. It is loaded at the first call."""
    request: str
    """Its word for a proposed change, as the names of actions spell it."""
    git_user: str
    """The user name that goes with a token."""


FORGES = {
    "gitlab": ForgeKind("runner.forges.gitlab:GitLab", "merge_request", "oauth2"),
    "github": ForgeKind("runner.forges.github:GitHub", "pull_request", "x-access-token"),
}

if TYPE_CHECKING:
    ForgeName = str
else:
    ForgeName = Literal[*FORGES]
