"""How the host reaches a target system: through which proxy, and with what token."""

import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from runner.errors import UsageError
from runner.gates.company_proxy import is_exempt
from runner.settings import Settings


def proxy_for(settings: Settings, url: str) -> str | None:
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    addresses = []
    with suppress(ValueError):
        addresses.append(ip_address(host))
    if settings.proxy is None or is_exempt(settings.no_proxy, host, port, addresses):
        return None
    proxy = settings.proxy.get_secret_value()
    return proxy if "://" in proxy else f"http://{proxy}"


def bearer(token: str, owner: str) -> str:
    """The Authorization header. Checked here, because HTTP libraries quote a bad value in their error."""
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"The token of {owner} holds spaces or characters that no token has. Copy it again.")
    return f"Bearer {token}"
