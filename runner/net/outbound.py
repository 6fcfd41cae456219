"""The one rule for the host's own connections: through which proxy they go, and whom they trust."""

import os
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from runner.base.errors import UsageError
from runner.config.settings import Project, Settings
from runner.config.settings_values import proxy_defaults
from runner.policy.hosts import Address, split_authority

CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
"""Finds certificates alone, since a PEM file may hold a private key too."""


@dataclass(frozen=True)
class Outbound:
    proxy: str | None = field(default=None, repr=False)
    no_proxy: str = ""
    ca_file: Path | None = None
    project_ca: Path | None = None
    state_dir: Path | None = None
    """Where a server's rate limit and its replies are kept."""

    @classmethod
    def of(cls, settings: Settings) -> "Outbound":
        proxy = settings.proxy.get_secret_value() if settings.proxy else None
        return cls(proxy, settings.no_proxy, settings.ca_file, state_dir=settings.state_dir)

    @classmethod
    def of_environment(cls, ca_file: Path | None = None) -> "Outbound":
        """For a host that has no settings yet."""
        usual = proxy_defaults()
        return cls(usual["proxy"] or None, usual["no_proxy"], ca_file)

    def to(self, project: Project) -> "Outbound":
        return replace(self, project_ca=project.ca_file)

    @property
    def _authorities(self) -> list[Path]:
        return list(filter(None, (self.ca_file, self.project_ca)))

    def is_proxied(self, host: str, port: int, addresses: Sequence[Address]) -> bool:
        """Never for loopback, which would be the proxy's own, or for what NO_PROXY lists."""
        if not self.proxy or host == "localhost" or any(address.is_loopback for address in addresses):
            return False
        entries = self.no_proxy.replace(",", " ").split()
        return not any(_exempts(entry, host, port, addresses) for entry in entries)

    def proxy_for(self, url: str) -> str | None:
        """The proxy's URL, or None for a direct connection."""
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        addresses = []
        with suppress(ValueError):
            addresses.append(ip_address(host))
        if not (self.proxy and self.is_proxied(host, port, addresses)):
            return None
        return self.proxy if "://" in self.proxy else f"http://{self.proxy}"

    def tls(self) -> ssl.SSLContext:
        """Trusts the operator's authorities as well as the system's. It reads files, so it blocks."""
        context = ssl.create_default_context()
        for path in self._authorities:
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise UsageError(
                    f"Cannot read certificates from {path}: {error.strerror}. Set ca_file to a PEM file."
                ) from error
        return context

    def bundle(self) -> bytes | None:
        """For a program that takes one file in place of the system's. None where that one will do."""
        if not self._authorities:
            return None
        self.tls()  # Says which file cannot be used.
        paths = (Path(ssl.get_default_verify_paths().cafile or os.devnull), *self._authorities)
        return b"\n".join(found for path in paths for found in CERTIFICATE.findall(path.read_bytes())) + b"\n"

    def proxy_env(self, direct: str | None = None) -> dict[str, str]:
        hosts = ",".join(filter(None, ["localhost,127.0.0.1,::1", direct, self.no_proxy]))
        return {"https_proxy": self.proxy, "http_proxy": self.proxy, "no_proxy": hosts} if self.proxy else {}

    def git_env(self, url: str) -> dict[str, str]:
        """Git decides anew after a redirect, so it gets the proxy with the hosts that go without it."""
        env = self.proxy_env(None if self.proxy_for(url) else urlsplit(url).hostname)
        return env | self._trusting("GIT_SSL_CAINFO", "GIT_PROXY_SSL_CAINFO")

    def pip_env(self) -> dict[str, str]:
        return self.proxy_env() | self._trusting("PIP_CERT")

    def _trusting(self, *variables: str) -> dict[str, str]:
        return dict.fromkeys(variables, _as_file(bundle)) if (bundle := self.bundle()) else {}


@cache
def _as_file(content: bytes) -> str:
    """It is in memory, and goes with the process."""
    descriptor = os.memfd_create("authorities")
    os.write(descriptor, content)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def bearer(token: str, owner: str) -> str:
    """The Authorization header. Checked here, because HTTP libraries quote a bad value in their error."""
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"The token of {owner} holds spaces or characters that no token has. Copy it again.")
    return f"Bearer {token}"


def _exempts(entry: str, host: str, port: int, addresses: Sequence[Address]) -> bool:
    """An entry of NO_PROXY is `*`, a domain with all below it, an address, a range, or host:port."""
    if entry == "*":
        return True
    with suppress(ValueError):
        network = ip_network(entry, strict=False)
        return any(address in network for address in addresses)
    try:
        domain, its_port = split_authority(entry.lstrip("*."), port)
    except ValueError:
        return False
    return its_port == port and f".{host}".endswith(f".{domain}")
