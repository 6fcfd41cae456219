"""From an address as a person pastes it to the URL that git clones, and the forge that is there."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import requests

from runner.base.errors import UsageError
from runner.checkout.core.address import Address, parse_address
from runner.checkout.sources.lookup import repository_root
from runner.config.settings import Settings
from runner.net.adapter import Adapter
from runner.net.outbound import Outbound

_KNOWN = {"github.com": "github", "gitlab.com": "gitlab", "gitea.com": "gitea", "codeberg.org": "gitea"}
_ROUTES = {"gitea": "api/v1/user", "gitlab": "api/v4/user", "github": "api/v3/user"}
_GITEA_PAGE = re.compile(
    "actions|activity|branches|commits?|compare|issues|labels|milestones|projects|pulls|releases|settings|"
    "src|tags|wiki"
)
_NO_SCHEME = re.compile(r"(?:localhost|[\w-]+(?:\.[\w-]+)+)(?::\d+)?/.+")
_SECONDS = (5, 10)
_MOST_BYTES = 4096


@dataclass(frozen=True)
class Place:
    url: str
    """It holds no secret."""
    forge: str | None = None
    api_url: str | None = None
    """Only where it does not follow from `url`."""
    was_asked: bool = False
    """Whether the forge is known only from the server's own word."""
    had_secret: bool = False


def read_address(text: str) -> Address:
    text = text.strip().removeprefix("git clone ").strip()
    if os.path.exists(os.path.expanduser(text)):
        return Address("file", os.path.abspath(os.path.expanduser(text)))
    if _NO_SCHEME.fullmatch(text):
        text = f"https://{text}"
    if re.match(r"(?i)https?://[^/?#]*/", text):
        text = re.sub(r"(?i)^(https?://)www\.(?=git(hub|lab)\.com/)", r"\1", re.split("[?#]", text)[0])
    address = parse_address(text)
    if address.scheme == "file" and not os.path.exists(address.path):
        raise UsageError(
            "There is no repository at that path. Give the address from your browser, such as "
            "https://github.com/acme/shop, a URL for cloning or a local repository."
        )
    return address


def find_place(address: Address, forge: str | None, settings: Settings, *, offline: bool) -> Place:
    if address.scheme == "file":
        if forge:
            raise UsageError("A local repository has no forge. Give its address on the forge instead.")
        return Place(str(repository_root(Path(address.path), settings.state)))
    parts = [part for part in address.path.split("/") if part]
    host = re.sub(r"^(alt)?ssh\.", "", address.host)
    known = "github" if host.endswith(".ghe.com") else _KNOWN.get(host)
    asked, depth = (None, 0) if known or offline else _ask(address, parts, forge, Outbound.of(settings))
    kind, had_secret = forge or known or asked, bool(address.username or address.password)
    if not (kind and address.is_web):
        return Place(address.url, kind, None, not (forge or known), had_secret)
    parts = _of_repository(parts, kind, depth if asked else None)
    if len(parts) < depth + 2:
        raise UsageError(f"That address names no repository. Give one such as {address.origin}/acme/shop.")
    api_url = "/".join([address.origin, *parts[:depth], "api/v4"]) if kind == "gitlab" and depth else None
    url = f"{address.origin}/{'/'.join(parts).removesuffix('.git')}.git"
    return Place(url, kind, api_url, not (forge or known), had_secret)


def _of_repository(parts: list[str], forge: str, depth: int | None) -> list[str]:
    """Without the page that the browser was on. `depth` is that of the forge's own sub-path, if known."""
    if forge == "gitlab":
        return parts[: parts.index("-")] if "-" in parts else parts
    if forge == "github" or depth is not None:
        return parts[: (depth or 0) + 2]
    return parts[:2] + list(takewhile(lambda part: not _GITEA_PAGE.fullmatch(part), parts[2:]))


def _ask(address: Address, parts: list[str], forge: str | None, outbound: Outbound) -> tuple[str | None, int]:
    """The forge, and the depth of its sub-path. Each refuses a call without a token in its own words."""
    origin = address.origin if address.is_web else f"https://{address.host}"
    depths = range(min(3, max(1, len(parts) - 1)) if address.is_web else 1)
    with Adapter(outbound, _SECONDS).serving(requests.Session()) as session, suppress(OSError):
        for depth in depths:
            for kind in [forge] if forge else _ROUTES:
                url = "/".join([origin, *parts[:depth], _ROUTES[kind]])
                with session.get(url, allow_redirects=False, stream=True) as reply:
                    if reply.status_code in (401, 403) and _refuses_as(reply) == kind:
                        return kind, depth
    return None, 0


def _refuses_as(reply: requests.Response) -> str | None:
    body = next(reply.iter_content(_MOST_BYTES), b"")
    if "X-GitHub-Request-Id" in reply.headers or b'"documentation_url"' in body:
        return "github"
    if "X-Gitlab-Meta" in reply.headers or b'"401 Unauthorized"' in body:
        return "gitlab"
    return "gitea" if b"/api/swagger" in body or b"Only signed in user" in body else None
