"""Makes settings of the way in which this host's own Claude Code reaches the model."""

import os
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import ValidationError

from runner.base.credentials import secrets_in_url
from runner.base.errors import UsageError
from runner.base.tomlfile import quoted
from runner.config import claude_setup as own
from runner.config.provider import ProviderSettings, Tier
from runner.providers.interface import base_url
from runner.providers.prices import spellings

# By kind, each key with the variables that give it, in Claude Code's order.
_KEYS: dict[str, dict[str, tuple[str, ...]]] = {
    "anthropic": {"url": ("ANTHROPIC_BASE_URL",)},
    "bedrock": {
        "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
        "url": ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL",),
    },
    "foundry": {"resource": ("ANTHROPIC_FOUNDRY_RESOURCE",), "url": ("ANTHROPIC_FOUNDRY_BASE_URL",)},
    "vertex": {
        "region": ("CLOUD_ML_REGION",),
        "project": ("ANTHROPIC_VERTEX_PROJECT_ID", "GCLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT"),
        "url": ("ANTHROPIC_VERTEX_BASE_URL",),
    },
}
_UNUSED_VARIABLES = ("VERTEX_REGION_", "CLAUDE_CODE_SKIP_", "CLAUDE_CODE_CLIENT_")
_UNUSED_KEYS = ("awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "modelOverrides")


@dataclass
class Takeover:
    provider: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def take(self, key: str, value: Any, source: str) -> None:
        """A table's entries add up."""
        try:
            ProviderSettings.model_validate({key: value})
        except ValidationError:
            self.notes.append(f"{source} was left out, since `provider.{key}` cannot take its value.")
        else:
            self.provider[key] = self.provider.get(key, {}) | value if isinstance(value, dict) else value

    @property
    def is_private(self) -> bool:
        """A part of a gateway's path may be a secret."""
        return bool(secrets_in_url(self.provider.get("url", "")))

    def text(self) -> str:
        """It ends with a table, so it goes below the top-level keys."""
        table = dict(self.provider)
        # As `base_url`, it still gives way to ANTHROPIC_BASE_URL.
        top = f"base_url = {quoted(table.pop('url'))}\n" if "url" in table and "kind" not in table else ""
        lines = "".join(f"{key} = {_value(value)}\n" for key, value in table.items())
        return top + (lines and f"\n[provider]\n{lines}")


def take_over() -> Takeover:
    """As in Claude Code, the `env` of its settings wins over the environment."""
    found, path = Takeover(), own.settings_path()
    stated: dict[str, Any] = {"env": {}}
    try:
        if os.path.exists(path):
            stated = own.read_settings(path)
    except UsageError as error:
        return Takeover(notes=[f"Claude Code's set-up was not taken over. {error}"])
    env = {name: value.strip() for name, value in os.environ.items()} | stated["env"]
    switch = own.switch_in(env)
    kind = own.CLOUDS[switch.removeprefix("CLAUDE_CODE_USE_")] if switch else "anthropic"
    try:
        _take_place(found, kind, env)
    except UsageError as error:
        # With the rest alone, requests and credentials would go around the company's gateway.
        return Takeover(notes=[f"Claude Code's set-up was not taken over. {error}"])
    _take_models(found, kind, env, stated.get("model"))
    if own.custom_headers(env.get(own.HEADERS, "")):
        # Any of them may be a secret without looking like one.
        found.take("custom_headers", True, own.HEADERS)
        if not stated["env"].get(own.HEADERS):
            found.notes.append(f"{own.HEADERS} was not copied. Set it wherever covey runs.")
    if names := own.secrets_in(stated):
        found.take("credentials_from", str(path), str(path))
        found.notes.append(f"These are read from {path}, and were not copied: {', '.join(names)}.")
    unused = [name for name in env if name.startswith(_UNUSED_VARIABLES) and env[name]]
    if unused := [*unused, *(key for key in _UNUSED_KEYS if key in stated)]:
        found.notes.append(f"These have no counterpart here, and were left out: {', '.join(unused)}.")
    if switch == "CLAUDE_CODE_USE_BEDROCK":
        found.notes.append(
            "Runs use Bedrock's Messages endpoint. It needs bedrock-mantle:CreateInference, and takes no ARN."
        )
    if found.provider:
        found.notes.insert(0, f"Taken from this host's Claude Code: {', '.join(found.provider)}.")
    return found


def _take_place(found: Takeover, kind: str, env: dict[str, str]) -> None:
    if kind != "anthropic":
        found.take("kind", kind, kind)
    for key, names in _KEYS[kind].items():
        if name := next(filter(env.get, names), None):
            if key == "url":
                base_url(env[name])  # It refuses one with a login.
            found.take(key, env[name], name)
    if kind == "bedrock" and env.get("ANTHROPIC_BEDROCK_BASE_URL") and not env.get(_KEYS[kind]["url"][0]):
        raise UsageError(
            "ANTHROPIC_BEDROCK_BASE_URL names Bedrock's older Invoke API, which is not supported. "
            "If that gateway also speaks the Messages API, name its address in `provider.url`."
        )


def _take_models(found: Takeover, kind: str, env: dict[str, str], stated: Any) -> None:
    def spelt(model: Any) -> Any:
        """Bedrock's Messages endpoint takes no inference profile, and no ARN."""
        if (
            kind != "bedrock"
            or not isinstance(model, str)
            or (model.startswith("anthropic.") and ":" not in model)
        ):
            return model
        plain = model.removesuffix("[1m]")
        return "" if model.startswith("arn:") else spellings(plain)[-1] + model.removeprefix(plain)

    if (model := env.get("ANTHROPIC_MODEL") or stated) and model != "default":
        found.take("model", spelt(model), "ANTHROPIC_MODEL" if env.get("ANTHROPIC_MODEL") else "model")
    older = {"ANTHROPIC_SMALL_FAST_MODEL": "haiku"}
    for name, tier in (
        older | {f"ANTHROPIC_DEFAULT_{one.upper()}_MODEL": one for one in get_args(Tier)}
    ).items():
        if env.get(name):
            found.take("aliases", {tier: spelt(env[name])}, name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {quoted(one)}" for key, one in value.items()) + " }"
    return "true" if value is True else quoted(value)
