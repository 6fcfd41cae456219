"""The only place that picks the provider."""

from collections.abc import Callable

from runner.config.settings import Settings
from runner.providers.anthropic import Anthropic
from runner.providers.bedrock import Bedrock
from runner.providers.foundry import Foundry
from runner.providers.interface import Provider
from runner.providers.vertex import Vertex

_PROVIDERS: dict[str, Callable[[Settings], Provider]] = {
    "anthropic": Anthropic,
    "bedrock": Bedrock,
    "foundry": Foundry,
    "vertex": Vertex,
}


def provider_of(settings: Settings) -> Provider:
    """Raises UsageError where the settings name no usable one."""
    return _PROVIDERS[settings.provider.kind](settings)
