"""The model credential. It stays on the host; a container gets a placeholder of the same kind."""

from dataclasses import dataclass, field

from runner.base.errors import UsageError
from runner.config.settings import MODEL_CREDENTIALS, Settings

PLACEHOLDER = "covey-placeholder"
MISSING = (
    "No model credential is set. Export ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN or "
    "CLAUDE_CODE_OAUTH_TOKEN on the host, or try `covey demo`, which needs none."
)


@dataclass(frozen=True)
class Credential:
    kind: str
    """A key of MODEL_CREDENTIALS."""
    secret: str = field(repr=False)

    @property
    def variable(self) -> str:
        return MODEL_CREDENTIALS[self.kind]

    def headers(self) -> dict[str, str]:
        if self.kind == "api_key":
            return {"x-api-key": self.secret}
        return {"authorization": f"Bearer {self.secret}"}


def find_credential(settings: Settings) -> Credential | None:
    """None on a cloud too, which has credentials of its own."""
    for kind in MODEL_CREDENTIALS if settings.provider.kind == "anthropic" else ():
        if (value := getattr(settings, kind)) and value.get_secret_value():
            return Credential(kind, value.get_secret_value())
    return None


def require_credential(settings: Settings) -> Credential:
    if credential := find_credential(settings):
        return credential
    raise UsageError(MISSING)


def placeholder_env(credential: Credential | None) -> dict[str, str]:
    """Claude Code picks its headers, default model and cache lifetime by which variable is set."""
    return {credential.variable if credential else MODEL_CREDENTIALS["api_key"]: PLACEHOLDER}
