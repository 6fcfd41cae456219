"""The ports that no policy can open: the runner's own listeners and the engine's."""

import errno
import os
import socket
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from runner.policy.egress import classify, embedded_ipv4
from runner.policy.hosts import Address, join_authority

# The engine's API without and with TLS, and a swarm's.
_ENGINE_PORTS = (2375, 2376, 2377)


class OwnPorts:
    def __init__(self, service_port: int, listeners: Path) -> None:
        """`listeners` has a file for each port that the service has really taken."""
        self._service_port = service_port
        self._listeners = listeners
        self._engine = urlsplit(os.environ.get("DOCKER_HOST", ""))

    def refusal(self, ip: Address | str, port: int) -> str | None:
        """Why nothing may connect there, or None."""
        address = ip_address(ip)
        owner = self._owner(embedded_ipv4(address) or address, port)
        return owner and f"{join_authority(str(address), port)} belongs to {owner}, which no rule can open."

    def _owner(self, address: Address, port: int) -> str | None:
        if self._is_docker_host(address, port) or (port in _ENGINE_PORTS and _is_this_host(address)):
            return "the container engine"
        # Looked up each time, as the service may start after this run did.
        listening = port == self._service_port or (self._listeners / str(port)).exists()
        return "covey serve" if listening and _is_this_host(address) else None

    def _is_docker_host(self, address: Address, port: int) -> bool:
        if self._engine.scheme not in ("tcp", "http", "https") or port != (self._engine.port or 2375):
            return False
        # DOCKER_HOST may hold a name. The engine shares our kernel, so any address nearby may be it.
        nearby = classify(address)[0] != "public"
        return nearby or str(address) == self._engine.hostname or _is_this_host(address)


def _is_this_host(address: Address) -> bool:
    """Only the host's own addresses can be bound. Nothing is sent, and any doubt counts as yes."""
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError as error:
        return address.is_loopback or error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True
