"""Tells what looks like a secret, and takes known ones out of text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

# A local server's key is often a plain word, which must not vanish from code or from a file's name.
SHORTEST_REAL_SECRET = 16
_SHORTEST_SECRET = 6

_NAME = re.compile(
    r"(?:^|[_.:-])(?:(?:auth|access|api)?token|secret|pass(?:word|wd|phrase)?|pat|auth|authorization|cookie|credentials?"
    r"|(?:api|access|private|secret)?key)(?:$|[_.:-])|password$",
    re.IGNORECASE,
)
_NOT_THE_VALUE = re.compile(r"_(?:file|path|dir|url|id|name|type|sock|env)$", re.IGNORECASE)
_TOKEN = re.compile(
    r"\b(?:sk-[\w-]{16,}|gh[pousr]_\w{16,}|github_pat_\w{16,}|gl[a-z]{2,4}-[\w-]{16,}|xox[a-z]-[\w-]{10,}"
    r"|npm_[A-Za-z0-9]{30,}|pypi-[\w-]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,}\.eyJ)|PRIVATE KEY-----"
)
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)=("[^"]*"|'[^']*'|\S+)""")
_FIELD = re.compile(r"""(?<![\w-])([\w-]+)["']?\s*[:=]\s*["']?([^\s"',;&{}\[\]]+)""")
_SCHEME = re.compile(r"""\b(?:bearer|basic|token) +([^\s"',;]+)""", re.IGNORECASE)
_URL_USER = re.compile(r"(?<=://)([^/\s]*)@")


def url_password(url: str) -> str | None:
    found = _URL_USER.search(url)
    return (unquote(found[1].partition(":")[2]) or None) if found else None


def secrets_in_url(url: str) -> list[str]:
    """Its password, and what looks like a token in its user name, path or query."""
    if "://" not in url:
        return []
    place, _, query = without_userinfo(url).partition("://")[2].partition("?")
    login = found[1] if (found := _URL_USER.search(url)) else ""
    named = [value for name, value in parse_qsl(query) if looks_secret(name, value) or is_opaque(value)]
    opaque = filter(is_opaque, (login, *place.split("/")[1:]))
    return list(filter(None, (url_password(url), login.partition(":")[2], *named, *opaque)))


def parts_of_header(value: str) -> set[str]:
    """The value, and each value within it, that is long enough to be a secret. A JSON key is none."""
    words = re.split(r"""[\s"',;&{}\[\]]+""", re.sub(r'"[\w-]+"\s*:', " ", value))
    inner = (part for word in words for part in re.split("[:=@]", word))
    return {part for part in (value, *words, *inner) if len(part) >= _SHORTEST_SECRET}


def secrets_in_header(name: str, value: str) -> list[str]:
    """What looks like a secret in a header's value, which may be JSON or a list of pairs."""
    whole = value.split()[-1:] if looks_secret(name, value) else []
    named = [part for key, part in _FIELD.findall(value) if looks_secret(key, part)]
    signed = [part for part in _SCHEME.findall(value) if len(part) >= _SHORTEST_SECRET]
    return [*whole, *named, *signed, *filter(_TOKEN.match, parts_of_header(value))]


def secrets_in_json(value: Any, name: str = "") -> Iterator[str]:
    """What looks like a secret in a program's configuration. A `${VARIABLE}` is none."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in_json(item, key)
    elif isinstance(value, list):
        for before, item in zip(["", *value], value, strict=False):
            yield from secrets_in_json(item, before if str(before).startswith("--") else "")
    elif isinstance(value, str):
        found = [value] if looks_secret(name, value) else secrets_in_command(value)
        found += secrets_in_url(value) if name == "url" else []
        yield from (one for one in found if "$" not in one or _TOKEN.search(one))


def is_opaque(word: str) -> bool:
    """Whether it holds a long run of letters and digits, as a token does and a name does not."""
    runs = re.findall(r"[A-Za-z0-9]{16,}", word) if re.fullmatch(r"\w[\w+=.-]*", word) else ()
    return any(not (run.isalpha() or run.isdigit()) for run in runs)


def spellings(secret: str) -> set[str]:
    """As it is, in JSON and in a URL."""
    escaped = json.dumps(secret)[1:-1]
    in_url = (quote(secret, safe, errors="replace") for safe in ("", "/"))
    return {secret, escaped, escaped.replace("/", "\\/"), *in_url}


def url_holds_secret(url: str) -> bool:
    """Whether the URL has a password, or a token in the place of the user's name."""
    found = _URL_USER.search(url)
    return bool(found and (url_password(url) or _TOKEN.search(found[1])))


def without_userinfo(text: str) -> str:
    """The text with the user name and password taken out of each URL in it."""
    return _URL_USER.sub("", text)


def masked(name: str, value: str) -> str:
    """A variable's value, fit for a report."""
    return "[looks like a secret]" if looks_secret(name, value) else value


def masked_command(command: str) -> str:
    """A shell command, without the logins in its URLs and the values of what looks like a secret."""

    def mask(found: re.Match[str]) -> str:
        return f"{found[1]}=[secret]" if looks_secret(found[1].lstrip("-"), found[2]) else found[0]

    return _ASSIGNMENT.sub(mask, without_userinfo(command))


def secrets_in_command(command: str) -> list[str]:
    """The values that `masked_command` hides, and the passwords in its URLs."""
    named = ((name.lstrip("-"), value.strip("\"'")) for name, value in _ASSIGNMENT.findall(command))
    values = [value for name, value in named if looks_secret(name, value)]
    return [*values, *filter(None, map(url_password, command.split()))]


def looks_secret(name: str, value: str) -> bool:
    """Guess whether a variable is a secret, from its name or the shape of its value."""
    if _TOKEN.search(value) or url_password(value):
        return True
    return len(value) >= _SHORTEST_SECRET and bool(_NAME.search(name)) and not _NOT_THE_VALUE.search(name)


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]")
    return text


def redacted(value: Any, secrets: Sequence[str]) -> Any:
    """As `scrubbed`, for every text in a JSON value."""
    match value:
        case str():
            return scrubbed(value, secrets)
        case Mapping():
            return {redacted(key, secrets): redacted(item, secrets) for key, item in value.items()}
        case list() | tuple():
            return [redacted(item, secrets) for item in value]
        case _:
            return value
