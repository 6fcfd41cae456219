"""From a request's host and port to the checked addresses that may be dialled. Opens no connection."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Any, Literal

from runner.net.outbound import Outbound
from runner.policy.egress import decide_address, decide_egress, destination
from runner.policy.hosts import Address, as_address, join_authority
from runner.policy.tables import EgressRule
from runner.wall.egress.own_ports import OwnPorts

Resolver = Callable[[str], Awaitable[Sequence[str]]]
"""A name's addresses, best first. Raises OSError where it has none."""

RefusalKind = Literal[
    "unlisted", "private", "forbidden", "server_name", "credential", "not_stored", "read_only"
]
"""Why a request was refused. A line in the policy can cure the first two."""

_RESOLVE_TIMEOUT = 15
# Behind a company proxy, questions about outside names often get no answer at all.
_RESOLVE_TIMEOUT_CHAINED = 2
_REMEMBERED_SECONDS = 10


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    rule: EgressRule | None
    reason: str
    refused: RefusalKind | None = None
    addresses: tuple[Address, ...] = ()
    """Those that passed; in a refusal, the one that did not."""
    dial_port: int = 0
    chained: bool = False


class SystemResolver:
    """The host's resolver, on threads of its own, so that one run's slow names hold up no other run.

    Unlike `in_thread`, it gives up on a lookup that takes too long, and bounds a run's threads.
    An installer opens dozens of connections at once, and resolvers drop such bursts. So they share a lookup.
    """

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(8, "covey-resolver")
        self._recent: dict[str, asyncio.Future[list[Any]]] = {}

    async def __call__(self, host: str) -> list[str]:
        if host not in self._recent:
            self._recent[host] = asyncio.get_running_loop().run_in_executor(
                self._threads, socket.getaddrinfo, host.encode(), None, socket.AF_UNSPEC, socket.SOCK_STREAM
            )
            self._recent[host].add_done_callback(partial(self._forget_later, host))
        return [str(entry[4][0]) for entry in await asyncio.shield(self._recent[host])]

    def _forget_later(self, host: str, lookup: asyncio.Future[list[Any]]) -> None:
        if lookup.cancelled() or lookup.exception():
            del self._recent[host]
        else:
            lookup.get_loop().call_later(_REMEMBERED_SECONDS, self._recent.pop, host)


class Router:
    def __init__(
        self, rules: Sequence[EgressRule], outbound: Outbound, own_ports: OwnPorts, resolver: Resolver
    ) -> None:
        self._rules = rules
        self._outbound = outbound
        self._resolver = resolver
        self._own_ports = own_ports

    async def route(self, host: str, port: int) -> Route:
        """A name that no rule lists is never looked up, so DNS carries nothing out."""
        decision = decide_egress(self._rules, host, port)
        host, rule = decision.host, decision.rule
        if rule is None:
            return Route(host, port, None, decision.reason, "unlisted")
        if rule.redirect:
            return Route(host, port, rule, f"{join_authority(host, port)} is redirected to {rule.redirect}.")

        name, dial_port = destination(rule, host, port)
        by_name = self._chains(rule, host, port, ())
        found = await self.resolve(name, _RESOLVE_TIMEOUT_CHAINED if by_name else _RESOLVE_TIMEOUT)
        chained = self._chains(rule, host, port, found)
        faults = {address: fault for address in found if (fault := self._fault(rule, address, dial_port))}
        passed = tuple(address for address in found if address not in faults)
        # A company proxy picks an address itself, so there every one of them has to pass.
        if faults and (chained or not passed):
            address, (cause, why) = next(iter(faults.items()))
            return Route(
                host, port, rule, f"{join_authority(host, port)} is refused: {why}", cause, (address,)
            )
        reason = decision.reason + " The company proxy picks the address." * chained
        return Route(host, port, rule, reason, None, passed, dial_port, chained)

    async def resolve(self, name: str, timeout: float = _RESOLVE_TIMEOUT) -> list[Address]:
        if literal := as_address(name):
            return [literal]
        try:
            async with asyncio.timeout(timeout):
                return list(dict.fromkeys(map(ip_address, await self._resolver(name))))
        except OSError:
            return []

    def _fault(self, rule: EgressRule, address: Address, port: int) -> tuple[RefusalKind, str] | None:
        if own := self._own_ports.refusal(address, port):
            return "forbidden", own
        verdict = decide_address(rule, address)
        if verdict.allowed:
            return None
        return "private" if verdict.reach == "private" else "forbidden", verdict.reason

    def _chains(self, rule: EgressRule, host: str, port: int, addresses: Sequence[Address]) -> bool:
        return not rule.to and self._outbound.is_proxied(host, port, addresses)
