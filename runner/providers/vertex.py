"""Claude on Google's Vertex AI."""

import json
import re
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.providers.call import COUNT_TOKENS, Envelope, join
from runner.providers.interface import ProviderRequest, base_url, below, library, required, variable
from runner.providers.refusal import sign_in_failed

_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_RENEWING = threading.Lock()


class Vertex:
    login = "the host's Google credentials"

    def __init__(self, settings: Settings) -> None:
        stated = settings.provider
        region = required(stated.region, "region", "CLOUD_ML_REGION")
        project = required(stated.project, "project", "ANTHROPIC_VERTEX_PROJECT_ID")
        usual = "https://" + _HOSTS.get(region, f"{region}-aiplatform.googleapis.com")
        self.base = base_url(stated.url or variable("ANTHROPIC_VERTEX_BASE_URL") or usual)
        self.secrets: list[str] = []
        self._models = f"/v1/projects/{project}/locations/{region}/publishers/anthropic/models"
        self._errors = library("google.auth.exceptions", "vertex")

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        body = {**fields, "anthropic_version": b'"vertex-2023-10-16"'}
        model = re.sub(r"-(\d{8})$", r"@\1", json.loads(body.pop("model")))
        if path == COUNT_TOKENS:
            method, body["model"] = "count-tokens:rawPredict", json.dumps(model).encode()
        else:
            # Quoted, since a sandbox names the model, and must not pick another path with our token.
            verb = "streamRawPredict" if body.get("stream") == b"true" else "rawPredict"
            method = f"{quote(model, safe='@')}:{verb}"
        token = await in_thread(self._token)
        self.secrets = [*{*self.secrets, token}]
        headers = {**envelope.headers, "authorization": f"Bearer {token}"}
        return ProviderRequest(below(self.base, f"{self._models}/{method}"), headers, join(body))

    def _token(self) -> str:
        try:
            with _RENEWING:
                if not (credentials := _credentials()).valid:
                    credentials.refresh(library("google.auth.transport.requests", "vertex").Request())
                return str(credentials.token)
        except self._errors.GoogleAuthError as error:
            may_pass = isinstance(error, self._errors.TransportError) or error.retryable
            raise sign_in_failed(self.login, error, may_pass=may_pass) from None


@cache
def _credentials() -> Any:
    return library("google.auth", "vertex").default(["https://www.googleapis.com/auth/cloud-platform"])[0]
