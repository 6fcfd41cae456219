"""What the gateway needs from a model provider. Replies come back in the Messages API's own format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from yarl import URL

from runner.providers.call import Envelope


@dataclass(frozen=True)
class ProviderRequest:
    url: URL
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)


class Provider(Protocol):
    """Its class takes the settings, and raises UsageError where they cannot work."""

    @property
    def base(self) -> URL:
        """Where its requests go."""

    @property
    def secrets(self) -> Sequence[str]:
        """What has to be taken out of its replies."""

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        """The call in this provider's form, with its credential. `path` is MESSAGES or COUNT_TOKENS."""
