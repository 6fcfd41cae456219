"""The only place that picks the provider."""

from collections.abc import Callable

from runner.base.errors import UsageError
from runner.config.claude_setup import HEADERS
from runner.config.settings import Settings
from runner.providers.anthropic import Anthropic
from runner.providers.bedrock import Bedrock
from runner.providers.credential import find_credential
from runner.providers.foundry import Foundry
from runner.providers.interface import Provider, variable
from runner.providers.key_command import KeyCommand
from runner.providers.vertex import Vertex

_PROVIDERS: dict[str, Callable[[Settings], Provider]] = {
    "anthropic": Anthropic,
    "bedrock": Bedrock,
    "foundry": Foundry,
    "vertex": Vertex,
}


def provider_of(settings: Settings) -> Provider:
    """Raises UsageError where the settings name no usable one."""
    stated = settings.provider
    if stated.custom_headers and not variable(HEADERS):
        raise UsageError(f"{HEADERS} is not set. Export it, or remove `provider.custom_headers`.")
    if stated.kind == "anthropic" and stated.key_command and not find_credential(settings):
        return KeyCommand(settings)
    return _PROVIDERS[settings.provider.kind](settings)
