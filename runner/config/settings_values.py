"""Checks on single values of the settings. No message quotes a value that may be a secret."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from runner.base.credentials import url_holds_secret
from runner.base.state import shipped
from runner.base.tomlfile import Key
from runner.config.fields import Text
from runner.config.locate import anchored

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
NAME_RULE = "Use up to 64 ASCII letters, digits and . _ -, starting with a letter or a digit."

# As git reads it: a colon before any slash makes a remote.
_REMOTE = re.compile(r"[^/]+:")


def _name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError(f"This name becomes a folder's. {NAME_RULE}")
    return name


def _git_url(url: str) -> str:
    if url_holds_secret(url):
        raise ValueError("The URL holds a secret. Take it out, and name it with token_env or token_file.")
    if url.startswith("-") or re.match(r"[\w+.-]+::", url) or not url.isprintable():
        raise ValueError("Write an https or ssh URL, or a local path.")
    return url


def http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise ValueError("Write a whole URL, starting with https:// or http://.")
    return url


def _secret(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not re.fullmatch(r"[ -~]+", value):
        raise ValueError("A token is one line of ASCII. Copy it again.")
    return SecretStr(value)


def _secret_url(secret: SecretStr) -> SecretStr:
    return SecretStr(http_url(secret.get_secret_value().strip()))


def _proxy_url(secret: SecretStr | None) -> SecretStr | None:
    """An empty value means no proxy, whatever HTTPS_PROXY says."""
    url = secret.get_secret_value().strip() if secret else ""
    return SecretStr(http_url(url if "://" in url else f"http://{url}")) if url else None


def _header_value(value: str) -> str:
    if not re.fullmatch(r"[ -~]+", value):
        raise ValueError("A header's value is one line of ASCII.")
    return value


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ValueError("A header's name has letters, digits and - alone.")
    if name.lower().startswith("content-") or name.lower() in {"host", "connection", "transfer-encoding"}:
        raise ValueError("The runner sets this header itself. Remove it.")
    return name.lower()


def _author(author: str) -> str:
    if not re.fullmatch(r"[^<>\n]+ ?<[^<>\s]+>", author):
        raise ValueError('Write it as "Name <address@example.com>".')
    return author


def _cron(expression: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        cause = str(error) or "It never fires"
        raise ValueError(f'{cause}. Write minute, hour, day, month and weekday, as in "0 2 * * *".') from None
    return expression


def _zone(name: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'This host knows no time zone {name!r}. Write it like "Europe/Berlin".') from None
    return name


Name = Annotated[str, AfterValidator(_name)]
GitUrl = Annotated[Text, AfterValidator(_git_url)]
HttpUrl = Annotated[Text, AfterValidator(http_url)]
Secret = Annotated[SecretStr, AfterValidator(_secret)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_url)]
ProxyUrl = Annotated[SecretStr | None, AfterValidator(_proxy_url)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[Text, AfterValidator(_header_value)]
Author = Annotated[Text, AfterValidator(_author)]
Cron = Annotated[Text, AfterValidator(_cron)]
Zone = Annotated[Text, AfterValidator(_zone)]


def proxy_defaults() -> dict[str, str]:
    """The usual variables, which hold where the settings say nothing."""
    names = {"proxy": "https_proxy", "no_proxy": "no_proxy"}
    return {key: os.environ.get(name) or os.environ.get(name.upper(), "") for key, name in names.items()}


def lookup(data: Any, key: Key) -> bool:
    """Whether the data has a value at the key, or on the way to it."""
    for part in key:
        if not isinstance(data, Mapping):
            break
        if part not in data:
            return False
        data = data[part]
    return True


def _always(_: str) -> bool:
    return True


def _is_policy_file(reference: str) -> bool:
    return "/" in reference or not os.path.exists(shipped("policies") / f"{reference}.toml")


_IS_PATH: dict[str, Callable[[str], bool]] = {
    **dict.fromkeys(
        (
            "state_dir",
            "work_dir",
            "prices",
            "ca_file",
            "signing_key",
            "harness_dir",
            "agents.brief",
            "credentials.token_file",
        ),
        _always,
    ),
    **{f"projects.{key}": _always for key in ("token_file", "app_key", "ssh_key", "known_hosts", "ca_file")},
    **dict.fromkeys(("policy", "ceiling", "projects.policy", "agents.policy"), _is_policy_file),
    "agents.harness_dir": bool,
    "projects.url": lambda url: not _REMOTE.match(url),
    "mcp.command": lambda command: "/" in command,
}


def with_absolute_paths(data: Any, folder: Path, way: tuple[str, ...] = ()) -> Any:
    """The raw settings with each path taken from `folder`, and `~` expanded."""
    if isinstance(data, Mapping):
        return {key: with_absolute_paths(value, folder, (*way, key)) for key, value in data.items()}
    is_path = _IS_PATH.get(".".join(way[::2])) if len(way) in (1, 3) else None
    if not (is_path and isinstance(data, str) and is_path(data.strip())):
        return data
    # What is no path goes on as a list, for the model to refuse with its line.
    return str(anchored(data.strip(), folder).absolute()) if data.strip() and "\0" not in data else []
