"""The model credential. It stays on the host; a container gets a placeholder of the same kind."""

from dataclasses import dataclass, field

from runner.base.errors import UsageError
from runner.base.stored import digest
from runner.config.claude_setup import advice_to_init
from runner.config.settings import MODEL_CREDENTIALS, Settings

PLACEHOLDER = "covey-placeholder"
OAUTH_PREFIX = "sk-ant-oat"
"""How a subscription token begins, in whichever variable it was put."""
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
        if kind == "oauth_token" and settings.provider.key_command:
            break  # Claude Code puts its helper before that token too.
        if (value := getattr(settings, kind)) and value.get_secret_value():
            return Credential(kind, value.get_secret_value())
    return None


def require_credential(settings: Settings) -> Credential:
    if credential := find_credential(settings):
        return credential
    raise UsageError(MISSING + advice_to_init())


def placeholder_env(credential: Credential | None) -> dict[str, str]:
    """Claude Code picks its headers, default model and cache lifetime by which variable is set."""
    return {credential.variable if credential else MODEL_CREDENTIALS["api_key"]: PLACEHOLDER}


def is_subscription(settings: Settings) -> bool:
    """Such a token is for Claude Code alone, so the host sends no request of its own with it."""
    credential = find_credential(settings)
    return bool(
        credential and (credential.kind == "oauth_token" or credential.secret.startswith(OAUTH_PREFIX))
    )


def subscription_mark(settings: Settings) -> str:
    """Tells one subscription token from another in a log. Empty for any other credential."""
    return digest(require_credential(settings).secret)[:8] if is_subscription(settings) else ""
