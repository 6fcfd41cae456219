"""One spelling for each host, so that a policy and a request can be compared as text."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address

Address = IPv4Address | IPv6Address

_MAX_NAME = 253
# DNS allows the underscore, and real hosts have it, though host names by the book do not.
_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"0x[0-9a-f]*|[0-9]+")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{1,5}))?")


def normalise_host(text: str) -> str:
    """A lower-case ASCII name with no final dot, or an address in its usual form, without brackets.

    Raises ValueError with a reason that reads on from "it".
    """
    if len(text) > 4 * _MAX_NAME:
        raise ValueError(f"is longer than {_MAX_NAME} characters")
    if ":" in text or text.startswith("["):
        return _ipv6(text)
    name = (text.lower() if text.isascii() else _to_ascii(text)).removesuffix(".")
    if not name:
        raise ValueError("is empty")
    if len(name) > _MAX_NAME:
        raise ValueError(f"is longer than {_MAX_NAME} characters")
    labels = name.split(".")
    for label in labels:
        if not _LABEL.fullmatch(label):
            raise ValueError(_fault_of(label))
    # Resolvers read `127.1` and `0x7f000001` as addresses, so they must not pass as names.
    return _ipv4(labels) if _NUMBER.fullmatch(labels[-1]) else name


def split_authority(text: str, default_port: int | None = None) -> tuple[str, int]:
    """The normalised host and the port of `host:port` or `[v6]:port`. Raises ValueError."""
    match = _AUTHORITY.fullmatch(text)
    if not match:
        raise ValueError("is not of the form host:port")
    port = int(match[2]) if match[2] else default_port
    if port is None:
        raise ValueError("names no port")
    if not 0 < port < 65536:
        raise ValueError("has a port outside 1 to 65535")
    return normalise_host(match[1]), port


def join_authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def as_address(host: str) -> Address | None:
    """The address that a normalised host spells, or None for a name."""
    try:
        return ip_address(host)
    except ValueError:
        return None


def _to_ascii(text: str) -> str:
    import idna

    try:
        labels = idna.uts46_remap(text, std3_rules=False).split(".")
        return ".".join(label if label.isascii() else idna.alabel(label).decode() for label in labels)
    except ValueError:
        raise ValueError("is not a valid international domain name") from None


def _fault_of(label: str) -> str:
    if not label:
        return "has an empty part between dots"
    if stray := re.search(r"[^a-z0-9_-]", label):
        return f"contains {stray[0]!a}"
    if len(label) > 63:
        return "has a part longer than 63 characters"
    return "has a part that starts or ends with a hyphen"


def _ipv4(labels: list[str]) -> str:
    """As inet_aton reads it: up to four numbers in base 8, 10 or 16, the last filling what is left."""
    fault = ValueError("ends in a number but is not an IPv4 address")
    if len(labels) > 4 or not all(map(_NUMBER.fullmatch, labels)):
        raise fault
    try:
        *octets, rest = (int(x, 16 if x.startswith("0x") else 8 if x.startswith("0") else 10) for x in labels)
        return str(IPv4Address(bytes(octets) + rest.to_bytes(4 - len(octets))))
    except (ValueError, OverflowError):
        raise fault from None


def _ipv6(text: str) -> str:
    bare = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    try:
        address = IPv6Address(bare)
    except ValueError:
        raise ValueError("has a colon or bracket but is not an IPv6 address") from None
    if address.scope_id:
        raise ValueError("names a network interface")
    return str(address.ipv4_mapped or address)
