"""The model credential. It stays on the host; a container gets a placeholder of the same kind."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from runner.errors import UsageError

if TYPE_CHECKING:
    from runner.settings import Settings

Kind = Literal["api_key", "auth_token", "oauth_token"]

PLACEHOLDER = "covey-placeholder"
MISSING = (
    "No model credential is set. Export ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN or "
    "CLAUDE_CODE_OAUTH_TOKEN on the host, or try `covey demo`, which needs none."
)

# In order of precedence.
_VARIABLES: dict[Kind, str] = {
    "api_key": "ANTHROPIC_API_KEY",
    "auth_token": "ANTHROPIC_AUTH_TOKEN",
    "oauth_token": "CLAUDE_CODE_OAUTH_TOKEN",
}


@dataclass(frozen=True)
class Credential:
    kind: Kind
    secret: str = field(repr=False)

    @property
    def variable(self) -> str:
        return _VARIABLES[self.kind]

    def headers(self) -> dict[str, str]:
        if self.kind == "api_key":
            return {"x-api-key": self.secret}
        return {"authorization": f"Bearer {self.secret}"}


def find_credential(settings: "Settings") -> Credential | None:
    for kind in _VARIABLES:
        if (value := getattr(settings, kind)) and value.get_secret_value():
            return Credential(kind, value.get_secret_value())
    return None


def require_credential(settings: "Settings") -> Credential:
    if credential := find_credential(settings):
        return credential
    raise UsageError(MISSING)


def placeholder_env(credential: Credential | None) -> dict[str, str]:
    """Claude Code picks its headers, default model and cache lifetime by which variable is set."""
    return {credential.variable if credential else _VARIABLES["api_key"]: PLACEHOLDER}
