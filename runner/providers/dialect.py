"""Makes of Claude Code's request to Anthropic the one that it sends a cloud in that cloud's own mode."""

import json
import re
from collections.abc import Mapping

from runner.config.provider import ProviderSettings, Tier
from runner.providers.call import Envelope

_SMALL_MODELS = {
    "bedrock": "claude-haiku-4-5",
    "vertex": "claude-haiku-4-5-20251001",
    "foundry": "claude-haiku-4-5",
}
_ADDED = {"vertex": ["web-search-2025-03-05"], "foundry": ["web-search-2025-03-05"]}
_RENAMED = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}
# By cloud and model, how the names of the betas that it does not get begin.
_WITHHELD = (
    ("bedrock|vertex", "", ("mid-conversation-tool-changes-",)),
    ("bedrock|vertex", r"-4-[0-6]\b", ("thinking-display-updates-", "thinking-token-count-")),
    ("vertex", "", ("context-management-",)),
    ("vertex", r"haiku-4-5\b", ("interleaved-thinking-",)),
    ("vertex", r"opus-4-5\b", ("effort-",)),
)


def aliases_at(provider: ProviderSettings) -> dict[Tier, str]:
    """Those that stand for another model than at Anthropic."""
    small = _SMALL_MODELS.get(provider.kind)
    return {"haiku": small, **provider.aliases} if small else dict(provider.aliases)


def default_tier(provider: ProviderSettings) -> Tier | None:
    """Where it is not as at Anthropic: Sonnet on Foundry, unless only Opus has a deployment's name."""
    has_only_opus = "opus" in provider.aliases and "sonnet" not in provider.aliases
    return "sonnet" if provider.kind == "foundry" and not has_only_opus else None


def in_dialect(
    kind: str, envelope: Envelope, fields: Mapping[str, bytes]
) -> tuple[Envelope, Mapping[str, bytes]]:
    """It only takes from the body, so what was screened and reserved still holds."""
    if kind == "anthropic":
        return envelope, fields
    model, body = json.loads(fields["model"]), dict(fields)
    withheld = tuple(
        start
        for clouds, models, starts in _WITHHELD
        if re.fullmatch(clouds, kind) and re.search(models, model)
        for start in starts
    )
    if "context-management-" in withheld:
        body.pop("context_management", None)
    if "thinking-display-updates-" in withheld and b'"updates"' in body.get("thinking", b""):
        _leave_out(body, "thinking", "display")
    if "effort-" in withheld:
        _leave_out(body, "output_config", "effort")
    betas = [beta for beta in envelope.betas if not beta.startswith(withheld)]
    if kind != "foundry":
        betas = [_RENAMED.get(beta, beta) for beta in betas]
    return envelope.with_betas([*betas, *_ADDED.get(kind, [])] if betas else []), body


def _leave_out(body: dict[str, bytes], field: str, key: str) -> None:
    if isinstance(value := json.loads(body.get(field, b"null")), dict):
        del body[field]
        if rest := {name: one for name, one in value.items() if name != key}:
            body[field] = json.dumps(rest).encode()
