"""Claude on Microsoft Foundry, with a key or an Entra token."""

from collections.abc import Callable, Mapping
from functools import cache

from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.providers.call import Envelope, join
from runner.providers.interface import ProviderRequest, base_url, below, library, required, variable
from runner.providers.refusal import sign_in_failed

_TOKEN, _KEY = "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY"


class Foundry:
    def __init__(self, settings: Settings) -> None:
        stated = settings.provider
        if not (url := stated.url or variable("ANTHROPIC_FOUNDRY_BASE_URL")):
            resource = required(stated.resource, "resource", "ANTHROPIC_FOUNDRY_RESOURCE")
            url = f"https://{resource}.services.ai.azure.com/anthropic"
        self.base = base_url(url)
        self._fixed = variable(_TOKEN, _KEY)
        self.login = next(filter(variable, (_TOKEN, _KEY)), "the host's Azure credentials")
        self.secrets = [self._fixed] if self._fixed else []
        if not self._fixed:
            self._errors = library("azure.core.exceptions", "foundry")

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        secret = self._fixed or await in_thread(self._token)
        self.secrets = [*{*self.secrets, secret}]
        login = {"x-api-key": secret} if self.login == _KEY else {"authorization": f"Bearer {secret}"}
        return ProviderRequest(below(self.base, path), {**envelope.headers, **login}, join(fields))

    def _token(self) -> str:
        try:
            return _entra()()
        except self._errors.AzureError as error:
            may_pass = not isinstance(error, self._errors.ClientAuthenticationError)
            raise sign_in_failed(self.login, error, may_pass=may_pass) from None


@cache
def _entra() -> Callable[[], str]:
    """One for all runs. It keeps a token until shortly before it expires."""
    identity = library("azure.identity", "foundry")
    tokens: Callable[[], str] = identity.get_bearer_token_provider(
        identity.DefaultAzureCredential(), "https://ai.azure.com/.default"
    )
    return tokens
