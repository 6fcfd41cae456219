"""A GitHub App's installation tokens, for git and for the API. Each is for one repository, and an hour."""

import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote

import requests
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from runner.base.credentials import without_userinfo
from runner.base.errors import OutageError, TargetError, UsageError
from runner.base.stop import unless_stopped
from runner.base.tomlfile import read_text
from runner.checkout.core.address import Address, parse_address
from runner.config.secret_source import MINTED
from runner.config.settings import Project
from runner.net.adapter import Adapter
from runner.net.outbound import Outbound

_RENEW_BEFORE = 600
_ADVICE = {401: "Check app_id, app_key and this host's clock", 404: "Install the App on the repository"}


@dataclass(frozen=True)
class Installation:
    account: str
    expires: float
    token: str = field(repr=False)


_issued: dict[object, Installation] = {}
_issuing: dict[object, threading.Lock] = {}
"""One for each key, so that a silent server keeps no other project waiting."""


def github_api(git: Address) -> str:
    host = "github.com" if git.host in {"ssh.github.com", "www.github.com"} else git.host
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return f"{git.origin if git.is_web else f'https://{host}'}/api/v3"


def installation_of(project: Project, outbound: Outbound) -> Installation:
    """It blocks."""
    key = project.url, project.api_url, project.app_id, project.app_key

    def current() -> Installation:
        with _issuing.setdefault(key, threading.Lock()):
            if key not in _issued or _issued[key].expires - _RENEW_BEFORE < time.time():
                _issued[key] = _issue(project, outbound)
                MINTED.append(_issued[key].token)
            return _issued[key]

    return unless_stopped(current)


def _issue(project: Project, outbound: Outbound) -> Installation:
    git = parse_address(project.url)
    api = without_userinfo(project.api_url).rstrip("/") if project.api_url else github_api(git)
    path = git.path.strip("/").removesuffix(".git")
    headers = {"Authorization": f"Bearer {_assertion(project)}", "Accept": "application/vnd.github+json"}
    failure = f"{api} issued no token to the App of project {project.name}"
    with Adapter(outbound.to(project)).serving(requests.Session()) as session:

        def ask(method: str, route: str, body: object = None) -> Any:
            reply = session.request(method, api + route, headers=headers, json=body, allow_redirects=False)
            status = reply.status_code
            if status >= 500 or status == 429 or (status == 403 and "rate limit" in reply.text.lower()):
                raise OutageError(f"{failure} ({status}). Try again later.").of(project.name)
            if status >= 300:
                raise TargetError(f"{failure} ({status}). {_ADVICE.get(status, 'Check the App')}.")
            return reply.json()

        try:
            found = ask("GET", f"/repos/{quote(path)}/installation")
            only = {"repositories": [path.rpartition("/")[2]]}
            made = ask("POST", f"/app/installations/{int(found['id'])}/access_tokens", only)
            expires = datetime.fromisoformat(made["expires_at"]).timestamp()
            return Installation(f"{found['app_slug']}[bot]", expires, str(made["token"]))
        except (requests.RequestException, ValueError, LookupError, TypeError) as error:
            message = f"{failure} ({type(error).__name__}). Check its url and the network."
            is_down = isinstance(error, requests.ConnectionError | requests.Timeout)
            if is_down and not isinstance(error, requests.exceptions.SSLError):
                raise OutageError(message).of(project.name) from None
            raise TargetError(message) from None


def _assertion(project: Project) -> str:
    assert project.app_key
    now = int(time.time())
    claims = {"iss": str(project.app_id), "iat": now - 60, "exp": now + 480}
    try:
        return jwt.encode({"alg": "RS256"}, claims, RSAKey.import_key(read_text(project.app_key).strip()))
    except (ValueError, TypeError, JoseError):
        raise UsageError(f"{project.app_key} is no private RSA key. Download the App's key again.") from None
