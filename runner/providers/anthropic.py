"""Anthropic's API, and any gateway that speaks it."""

from collections.abc import Mapping

from runner.config.settings import Settings
from runner.providers.call import Envelope, join
from runner.providers.credential import require_credential
from runner.providers.interface import ProviderRequest, base_url, below


class Anthropic:
    def __init__(self, settings: Settings) -> None:
        self._credential = require_credential(settings)
        self.base = base_url(settings.provider.url or settings.base_url)
        self.login = self._credential.variable
        self.secrets = (self._credential.secret,)

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        url = below(self.base, path).with_query({"beta": "true"} if envelope.beta else None)
        return ProviderRequest(url, {**envelope.headers, **self._credential.headers()}, join(fields))
