"""Anthropic's API, and any gateway that speaks it."""

from collections.abc import Mapping

from yarl import URL

from runner.base.errors import UsageError
from runner.config.settings import Settings
from runner.config.settings_values import http_url
from runner.providers.call import Envelope, join
from runner.providers.credential import require_credential
from runner.providers.interface import ProviderRequest

_OAUTH_BETA = "oauth-2025-04-20"


class Anthropic:
    def __init__(self, settings: Settings) -> None:
        self._credential = require_credential(settings)
        self.secrets = (self._credential.secret,)
        try:
            self.base = URL(http_url(settings.base_url))
        except ValueError:
            raise UsageError("ANTHROPIC_BASE_URL is not an http:// or https:// URL. Correct it.") from None
        if self.base.user or self.base.password or self.base.query_string:
            raise UsageError(
                "ANTHROPIC_BASE_URL holds a login or a query. Give only a scheme, host and path."
            )

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        url = self.base.with_path(self.base.raw_path.rstrip("/") + path, encoded=True)
        headers = {"anthropic-version": "2023-06-01", **envelope.headers, **self._credential.headers()}
        betas = headers.get("anthropic-beta", "")
        if self._credential.kind == "oauth_token" and _OAUTH_BETA not in betas:
            headers["anthropic-beta"] = f"{betas},{_OAUTH_BETA}".lstrip(",")
        return ProviderRequest(
            url.with_query({"beta": "true"} if envelope.beta else None), headers, join(fields)
        )
