"""What the gateway needs from a model provider. Replies come back in the Messages API's own format."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Protocol

from yarl import URL

from runner.base.errors import UsageError
from runner.config.settings_values import http_url
from runner.providers.call import Envelope


@dataclass(frozen=True)
class ProviderRequest:
    url: URL
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)


class Provider(Protocol):
    """Its class takes the settings, connects to nothing, and raises UsageError where they cannot work."""

    @property
    def base(self) -> URL:
        """Where its requests go."""

    @property
    def login(self) -> str:
        """Where its credential comes from, in words."""

    @property
    def secrets(self) -> Sequence[str]:
        """What has to be taken out of its replies."""

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        """The call in this provider's form, with its credential. `path` is MESSAGES or COUNT_TOKENS.

        Raises Refusal where no credential can be had.
        """


def variable(*names: str) -> str:
    """The first of the host's variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def required(stated: str | None, key: str, *variables: str) -> str:
    """A value that becomes a part of the provider's address."""
    value = stated or variable(*variables)
    if not (value.isascii() and value.replace("-", "").replace(".", "").replace(":", "").isalnum()):
        raise UsageError(f"The provider needs a valid {key}. Set `provider.{key}`, or {variables[0]}.")
    return value


def base_url(text: str) -> URL:
    """Without a final /v1, which the gateway adds and other clients want written."""
    advice = "Correct `provider.url`, or the variable that gives it, such as ANTHROPIC_BASE_URL."
    try:
        url = URL(http_url(text).rstrip("/").removesuffix("/v1"))
    except ValueError:
        raise UsageError(f"The provider's base URL is not an http:// or https:// URL. {advice}") from None
    if url.user or url.password or url.query_string:
        raise UsageError(f"The provider's base URL may hold no login and no query. {advice}")
    return url


def below(base: URL, path: str) -> URL:
    return base.with_path(base.raw_path.rstrip("/") + path, encoded=True)


def library(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise UsageError(
            f"Signing in to {extra} needs {module}. Install it: pip install 'covey-runner[{extra}]'"
        ) from None
