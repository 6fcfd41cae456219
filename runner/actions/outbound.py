"""How the host reaches a target system: through which proxy, trusting whom, with what token."""

import re
import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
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


def tls_context(*ca_files: Path | None) -> ssl.SSLContext:
    """Trusts these authorities as well as the system's."""
    context = ssl.create_default_context()
    for path in filter(None, ca_files):
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise UsageError(
                f"Cannot read certificates from {path}: {error.strerror}. Set ca_file to a PEM file."
            ) from error
    return context


def bearer(token: str, owner: str) -> str:
    """The Authorization header. Checked here, because HTTP libraries quote a bad value in their error."""
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"The token of {owner} holds spaces or characters that no token has. Copy it again.")
    return f"Bearer {token}"
