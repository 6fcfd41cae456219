"""Takes git's several spellings of a repository's address apart."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from runner.base.errors import UsageError
from runner.base.text import one_line

_DEFAULT_PORTS = {"https": 443, "http": 80, "ssh": 22, "git": 9418}
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_SCP = re.compile(r"(?:(?P<user>[^@/:]+)@)?(?P<host>\[[^/\]]+\]|[^@/:]+):(?P<path>(?!:).+)")
_HOST = re.compile(r"\w[\w.-]*|\[[0-9a-f:.]+\]")


@dataclass(frozen=True)
class Address:
    scheme: str
    """https, http, ssh, git or file."""
    path: str
    origin: str = ""
    """What stands before the path, without credentials."""
    host: str = ""
    port: int | None = None
    """None for the scheme's default."""
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    @property
    def url(self) -> str:
        return self.origin + self.path

    @property
    def is_web(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for all spellings of one repository. Forges ignore the case of a path."""
        if self.scheme == "file":
            return "", os.path.realpath(self.path).removesuffix("/.git")
        path = os.path.normpath("/" + unquote(self.path).lstrip("/")).lower()
        return self.host.rstrip("."), re.sub(r"(/?\.git)+$", "", path).rstrip("/")

    @property
    def name(self) -> str:
        return self.path.rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2] or self.host

    def same_repository(self, other: "Address") -> bool:
        return self.identity == other.identity and self.same_server(other)

    def same_server(self, other: "Address") -> bool:
        """A forge answers ssh and https on different ports, but two ports of one protocol are two servers."""
        same_protocol = self.scheme == other.scheme or (self.is_web and other.is_web)
        return self.identity[0] == other.identity[0] and (self.port == other.port or not same_protocol)


def parse_address(text: str) -> Address:
    """Anything that is not a URL is a local path."""
    if re.search(r"[\x00-\x1f\x7f]", text) or not text:
        raise _unusable(text, "it is empty or holds a control character")
    if _SCHEME.match(text):
        return _parse_url(text)
    if scp := _SCP.fullmatch(text):
        host = scp["host"].lower()
        if not _HOST.fullmatch(host) or text.startswith("-") or re.match(r"[^/]*@", scp["path"]):
            raise _unusable(text, "its host is not valid")
        return Address("ssh", scp["path"], f"{scp['user']}@{host}:" if scp["user"] else f"{host}:", host)
    return Address("file", os.path.abspath(os.path.expanduser(text)))


def _parse_url(text: str) -> Address:
    try:
        parts = urlsplit(text)
        port = parts.port
    except ValueError:
        raise _unusable(text, "its host or port is not valid") from None
    scheme = parts.scheme.replace("git+ssh", "ssh")
    if scheme == "file":
        return Address("file", os.path.abspath(unquote(parts.path)))
    if scheme not in _DEFAULT_PORTS:
        raise _unusable(text, f"{scheme} is not supported")
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname or ""
    if not _HOST.fullmatch(host) or parts.netloc.startswith("-"):
        raise _unusable(text, "its host is not valid")
    if parts.query or parts.fragment:
        raise _unusable(text, "it has a query or a fragment")
    if "@" in parts.path:
        # Most likely a password with a slash in it, which must not be taken for a part of the path.
        raise _unusable(text, "write @ in a path as %40, and / in a password as %2F")
    port = None if port == _DEFAULT_PORTS[scheme] else port
    login = f"{parts.username}@" if scheme == "ssh" and parts.username else ""
    origin = f"{scheme}://{login}{host}" + (f":{port}" if port else "")
    if scheme == "ssh":
        return Address(scheme, parts.path, origin, host, port)
    username, password = (unquote(part) if part else None for part in (parts.username, parts.password))
    return Address(scheme, parts.path, origin, host, port, username, password)


def _unusable(text: str, reason: str) -> UsageError:
    shown = re.sub(r"[?#].*", "", re.sub(r"(?s)^(\w+://)?.*@", r"\1", text))
    return UsageError(
        f"'{one_line(shown)}' is not a repository's address: {reason}. "
        "Give an https or ssh URL, a local repository or a project's name."
    )
