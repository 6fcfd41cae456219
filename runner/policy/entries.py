"""Brings egress entries, guard conditions and variables, as people write them, into one form."""

import re
from typing import Any

from runner.config.fields import Misplaced, as_text, listed
from runner.config.reserved import GATE_PORTS, GATE_PORTS_TAKEN
from runner.policy.hosts import as_address, join_authority, normalise_host, split_authority

_ENTRY = re.compile(r"(?:([a-z][a-z0-9+.-]*)://)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)


def egress_entry(value: Any) -> Any:
    """A table with a normalised host, from a table, a host, `host:port` or a pasted URL."""
    entry = {"host": value} if isinstance(value, str) else value
    if not isinstance(entry, dict) or not isinstance(entry.get("host"), str):
        return entry
    host, port = host_pattern(entry["host"])
    if port is None:
        return {**entry, "host": host}
    if listed(entry.get("ports", port)) not in ([port], (port,)):
        raise ValueError(f'The host names port {port}, and `ports` differs. Write host = "{host}".')
    return {**entry, "host": host, "ports": (port,)}


def host_pattern(text: str) -> tuple[str, int | None]:
    match = _ENTRY.fullmatch(text.strip())
    assert match
    scheme, authority, rest = match.groups()
    if "@" in text:
        raise ValueError("An entry holds no user name or password. Write the host alone.")
    if scheme and scheme.lower() not in ("http", "https"):
        raise ValueError('Only an http or https URL stands for a host. Write "host:port".')
    if authority.startswith("."):
        raise ValueError(f'For the names below {authority[1:]}, write "*{authority}".')
    prefix = "*." if authority.startswith("*.") else ""
    name = authority.removeprefix(prefix)
    if "*" in name:
        raise ValueError(f'{authority!r}: a wildcard is a whole first part before a domain: "*.example.com".')
    host, port = _host_and_port(name)
    if rest not in ("", "/"):
        shown = join_authority(host, port) if port else host
        raise ValueError(
            f'A rule covers a whole host, never a path or a range of addresses. Write "{prefix}{shown}".'
        )
    if prefix and as_address(host):
        raise ValueError("A wildcard covers names, never addresses. List each address.")
    return prefix + host, port


def pinned_address(text: str) -> str:
    """The `to` of a rule: a host or an address, with or without a port."""
    if "@" in text or "/" in text:
        raise ValueError('Write an address and a port, such as "127.0.0.1:8080".')
    host, port = _host_and_port(text.strip())
    if port:
        return join_authority(host, port)
    return f"[{host}]" if ":" in host else host


def redirect_url(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~+%@/-]*)?", text, re.ASCII):
        raise ValueError('Write a URL without a login or a query, such as "https://mirror.example.com/npm/".')
    return text.rstrip("/") + "/"


def methods(value: Any) -> Any:
    """In one order and case, without those that only read."""
    value = listed(value)
    if not (isinstance(value, list | tuple) and all(isinstance(method, str) for method in value)):
        return value
    return sorted({method.strip().upper() for method in value} - {"GET", "HEAD"})


def check_forward(local_port: int, host: str, ports: tuple[int, ...]) -> None:
    if host.startswith("*."):
        raise Misplaced(
            ("forward",), f"A forward leads to one host, and {host} is a wildcard. Name the host."
        )
    if len(set(ports)) > 1:
        raise Misplaced(
            ("forward",),
            f"A forward leads to one port, and this entry has {list(ports)}. "
            "Name one in `ports`, and write an entry for each further port.",
        )
    if local_port in GATE_PORTS:
        raise Misplaced(("forward",), GATE_PORTS_TAKEN)


def _host_and_port(text: str) -> tuple[str, int | None]:
    try:
        if text.count(":") == 1 or "]:" in text:
            return split_authority(text)
        return normalise_host(text), None
    except ValueError as error:
        raise ValueError(
            f'The host {text!r} {error}. Write one host an entry, like "docs.example.com".'
        ) from None


def conditions(value: Any) -> Any:
    """Each condition of `when` as a list of texts, with `paths` relative to the repository's root."""
    if not isinstance(value, dict):
        return value
    result = {}
    for key, globs in value.items():
        globs = listed(globs)
        if isinstance(globs, list | tuple):
            globs = [
                _path(glob) if key == "paths" and isinstance(glob, str) else as_text(glob) for glob in globs
            ]
            if not globs:
                raise Misplaced((key,), "An empty list matches nothing. Add a glob, or remove the guard.")
        result[key] = globs
    return result


def _path(glob: str) -> str:
    if "\\" in glob:
        raise Misplaced(
            ("paths",), f"{glob!r}: separate folders with /, and write ? for a literal backslash."
        )
    plain = re.sub(r"^(\.?/)+", "", glob.strip())
    return f"{plain}*" if plain.endswith("/") or not plain else plain
