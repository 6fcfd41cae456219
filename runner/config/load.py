"""Reads the host's settings: the environment first, then the TOML file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from runner.base.errors import UsageError
from runner.base.tomlfile import Key, TomlFile, merged, read_toml
from runner.config import claude_setup
from runner.config import settings_values as values
from runner.config.fields import explain_error, unknown_key
from runner.config.locate import anchored, find_config
from runner.config.settings import MODEL_CREDENTIALS, Settings


def load_settings(config: Path | None = None) -> Settings:
    """Raises UsageError with the file and line, or the variable, and the cause."""
    path = find_config(config)
    return settings_from(read_toml(path) if path else TomlFile("settings", "", {}), path)


def settings_from(file: TomlFile, path: Path | None) -> Settings:
    """As if `file` were saved at `path`."""
    _refuse_foreign_keys(file)
    folder = path.parent if path else Path()
    stated = values.with_absolute_paths(file.data, folder)
    stated = merged(stated, _from_claude_code(merged(stated, _environment()).get("provider"), folder))
    from_env = _environment()
    data = merged(merged(values.proxy_defaults(), stated), values.with_absolute_paths(from_env, Path()))

    def place(key: Key) -> str:
        key = (_FIELD_OF.get(str(key[0]), key[0]), *key[1:])
        if values.lookup(from_env, key[:2]):
            return _VARIABLE_OF.get(str(key[0])) or _variable(key)
        return "HTTPS_PROXY" if key == ("proxy",) and key not in file.lines else file.place(key)

    try:
        return Settings(**{**data, "config": path, "warnings": tuple(_overruled(file, stated, data))})
    except ValidationError as error:
        raise explain_error(error, Settings, place) from None


def _from_claude_code(provider: Any, folder: Path) -> dict[str, Any]:
    """What `credentials_from` and `custom_headers` add to that table."""
    if not isinstance(provider, dict):
        return {}
    added: dict[str, Any] = {}
    if isinstance(name := provider.get("credentials_from"), str):
        try:
            found = claude_setup.read_settings(path := anchored(name, folder).absolute())
        except UsageError as error:
            raise UsageError(f"provider.credentials_from: {error}") from None
        # Into the environment, since the clouds' libraries look nowhere else.
        os.environ.update(claude_setup.sign_in_variables(found))
        added["credentials_from"] = str(path)
        if found.get("apiKeyHelper") and "key_command" not in provider:
            added["key_command"] = found["apiKeyHelper"]
    if provider.get("custom_headers"):
        added["headers"] = claude_setup.custom_headers(os.environ.get(claude_setup.HEADERS, ""))
    return {"provider": added}


def _overruled(file: TomlFile, stated: dict[str, Any], data: dict[str, Any]) -> Iterator[str]:
    """A variable wins over the file, which whoever reviews the file would not see."""
    for key in file.lines:
        if key[-1] in ("ceiling", "policy") and len(key) in (1, 3):
            with suppress(LookupError, TypeError):
                own, held = (
                    reduce(lambda table, name: table[name], map(str, key), source)
                    for source in (stated, data)
                )
                if own != held:
                    variable = _variable(key)
                    yield f"{variable} is set, so the {key[-1]} is {held}, and not {own} ({file.place(key)})."


_VARIABLE_OF = {**MODEL_CREDENTIALS, "base_url": "ANTHROPIC_BASE_URL"}
_FIELD_OF = {variable: field for field, variable in _VARIABLE_OF.items()}


def _variable(key: Key) -> str:
    return "COVEY_" + "__".join(map(str, key)).upper()


def _environment() -> dict[str, Any]:
    try:
        found = EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise UsageError(
            f"A COVEY_ variable that stands for a table must hold JSON: {error}. Unset it."
        ) from None
    return {_FIELD_OF.get(key, key): value for key, value in found.items()}


def _refuse_foreign_keys(file: TomlFile) -> None:
    for key in file.lines:
        name = str(key[-1])
        if len(key) == 1 and (variable := MODEL_CREDENTIALS.get(_FIELD_OF.get(name, name))):
            raise file.error(key, f"Model credentials come from the environment only. Set {variable} there.")
        if len(key) == 1 and (name not in Settings.model_fields or name in ("config", "warnings")):
            raise file.error(key, unknown_key(Settings, key))
        if len(key) == 3 and key[0] in ("projects", "agents", "credentials") and name == "name":
            raise file.error(key, f"The name is the table's own, as in [{key[0]}.NAME]. Remove this key.")
