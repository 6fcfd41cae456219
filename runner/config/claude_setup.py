"""How this host's own Claude Code is set up. Its stored login is in other files, which are never read."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.base.errors import UsageError
from runner.base.tomlfile import read_text

HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
CLOUDS = {"MANTLE": "bedrock", "BEDROCK": "bedrock", "FOUNDRY": "foundry", "VERTEX": "vertex"}
_SIGN_IN = re.compile(
    rf"ANTHROPIC_(FOUNDRY_)?(API_KEY|AUTH_TOKEN)|CLAUDE_CODE_OAUTH_TOKEN|{HEADERS}"
    r"|(AWS|AZURE)_(?!(DEFAULT_)?REGION$)[A-Z_]+|GOOGLE_APPLICATION_CREDENTIALS"
)


def settings_path() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute() / "settings.json"


def read_settings(path: Path) -> dict[str, Any]:
    """With an `env` that holds only text."""
    try:
        found = json.loads(read_text(path).strip() or "{}")
        env = {name: value for name, value in found.get("env", {}).items() if isinstance(value, str | int)}
    except (ValueError, AttributeError, RecursionError):
        raise UsageError(f"{path} does not hold Claude Code's settings as JSON. Correct it.") from None
    return {
        **found,
        "env": {name: str(value).strip() for name, value in env.items() if "\0" not in str(value)},
    }


def secrets_in(found: dict[str, Any]) -> list[str]:
    """The names of what `provider.credentials_from` reads from these settings."""
    names = [name for name, value in found["env"].items() if value and _SIGN_IN.fullmatch(name)]
    return [*names, *["apiKeyHelper"] * bool(found.get("apiKeyHelper"))]


def sign_in_variables(found: dict[str, Any]) -> dict[str, str]:
    """With the gateway's address, so that its key goes nowhere else."""
    names = (*secrets_in(found), "ANTHROPIC_BASE_URL")
    return {name: value for name, value in found["env"].items() if value and name in names}


def switch_in(env: dict[str, str]) -> str | None:
    """The variable that sends Claude Code to a cloud."""
    names = (f"CLAUDE_CODE_USE_{name}" for name in CLOUDS)
    return next((name for name in names if env.get(name, "").lower() in ("1", "true", "yes", "on")), None)


def custom_headers(text: str) -> dict[str, str]:
    """Each is a line of the form `Name: value`."""
    pairs = (line.partition(":") for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs if value.strip()}


def advice_to_init() -> str:
    """Empty unless the host's own Claude Code has a way to the model that `covey init` can take over."""
    sign = switch_in(dict(os.environ))
    with suppress(UsageError):
        found = read_settings(path := settings_path())
        if names := [*filter(None, [switch_in(found["env"])]), *secrets_in(found)]:
            sign = f"{names[0]} in {path}"
    if not sign:
        return ""
    return (
        f" This host's own Claude Code is set up with {sign}. `covey init` takes that over; "
        "where you have settings already, `covey init --provider` prints the lines to add."
    )
