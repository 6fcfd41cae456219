"""The `[provider]` table of the settings."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from runner.base.credentials import secrets_in_header
from runner.config.fields import STRICT, Text
from runner.config.settings_values import HeaderName, HeaderValue, HttpUrl

Tier = Literal["haiku", "sonnet", "opus", "fable"]
# For pydantic `\w` is any letter of Unicode, and 199 of those take a tenth of a second to compile.
MODEL_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.:@/\[\]-]{0,199}$"

CLOUD_SECRETS = (
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "AZURE_CLIENT_SECRET"),
)


def _model(name: str) -> str:
    if not re.fullmatch(MODEL_PATTERN, name):
        raise ValueError("Write the model's id, as the provider knows it.")
    return name


class ProviderSettings(BaseModel):
    model_config = STRICT

    kind: Literal["anthropic", "bedrock", "vertex", "foundry"] = Field(
        "anthropic", description="anthropic is also any gateway that speaks the Messages API"
    )
    url: HttpUrl | None = Field(None, description="In place of the provider's usual address")
    region: Text | None = Field(None, description="For Bedrock and Vertex")
    project: Text | None = Field(None, description="For Vertex")
    resource: Text | None = Field(None, description="For Foundry")
    headers: dict[HeaderName, HeaderValue] = Field({}, description="Sent with each model call", repr=False)
    custom_headers: bool = Field(False, description="Whether those of ANTHROPIC_CUSTOM_HEADERS are sent too")
    key_command: Text | None = Field(None, description="Prints the key; it runs on the host", repr=False)
    credentials_from: Path | None = Field(None, description="Claude Code's settings, for the secrets in them")
    model: Annotated[Text, AfterValidator(_model)] | None = Field(None, description="For runs that name none")
    aliases: dict[Tier, Annotated[Text, AfterValidator(_model)]] = Field(
        {}, description="What `--model sonnet` and Claude Code's own choices become"
    )
    price_unknown_models: bool = Field(False, description="Price a new model as the dearest of its tier")

    def secrets(self) -> list[str]:
        """Those of the headers that look secret, and what the clouds' variables hold."""
        stated = [part for header in self.headers.items() for part in secrets_in_header(*header)]
        return [*stated, *filter(None, (os.environ.get(name, "").strip() for name in CLOUD_SECRETS))]
