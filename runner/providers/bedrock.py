"""Amazon Bedrock's plain Messages endpoint, with a Bedrock key or a signature."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.providers.call import Envelope, join
from runner.providers.interface import ProviderRequest, base_url, below, library, required, variable
from runner.providers.refusal import sign_in_failed

_KEY = "AWS_BEARER_TOKEN_BEDROCK"


class Bedrock:
    def __init__(self, settings: Settings) -> None:
        stated = settings.provider
        self._region = required(stated.region, "region", "AWS_REGION", "AWS_DEFAULT_REGION")
        usual = f"https://bedrock-mantle.{self._region}.api.aws/anthropic"
        self.base = base_url(stated.url or variable("ANTHROPIC_BEDROCK_MANTLE_BASE_URL") or usual)
        self._key = variable(_KEY)
        self.login = _KEY if self._key else "the host's AWS credentials"
        self.secrets = [self._key] if self._key else []
        if not self._key:
            self._errors = library("botocore.exceptions", "bedrock")

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        model = json.loads(fields["model"])
        own = f"anthropic.{model}" if model.startswith("claude-") else model
        request = ProviderRequest(
            below(self.base, path), envelope.headers, join({**fields, "model": json.dumps(own).encode()})
        )
        headers = (
            {"authorization": f"Bearer {self._key}"} if self._key else await in_thread(self._sign, request)
        )
        return ProviderRequest(request.url, {**request.headers, **headers}, request.body)

    def _sign(self, request: ProviderRequest) -> dict[str, str]:
        """Only the host, the time and the body are signed, since a proxy may rewrite other headers."""
        errors = self._errors
        try:
            if (found := _session().get_credentials()) is None:
                raise errors.NoCredentialsError
            credentials = found.get_frozen_credentials()
        except (errors.BotoCoreError, errors.ClientError) as error:
            raise sign_in_failed(
                self.login, error, may_pass=isinstance(error, errors.ConnectionError)
            ) from None
        self.secrets = [*{*self.secrets, credentials.secret_key, credentials.token} - {None}]
        signed = library("botocore.awsrequest", "bedrock").AWSRequest(
            "POST", str(request.url), data=request.body
        )
        library("botocore.auth", "bedrock").SigV4Auth(credentials, "bedrock-mantle", self._region).add_auth(
            signed
        )
        return {name.lower(): value for name, value in signed.headers.items()}


@cache
def _session() -> Any:
    """One for all runs. It renews a role's credentials before they expire."""
    return library("botocore.session", "bedrock").get_session()
