"""The egress decision: first by host and port, then by the address that the name stands for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Literal

from runner.base.text import one_line
from runner.policy.hosts import Address, as_address, join_authority, normalise_host, split_authority
from runner.policy.tables import EgressRule

DEFAULT_PORTS = (443, 80)

Reach = Literal["public", "private", "never"]

# Our own table, as `ipaddress` changes its mind between Python releases. The first match holds.
_RANGES: tuple[tuple[Reach, str, str], ...] = (
    ("never", "link-local", "169.254.0.0/16 fe80::/10"),
    ("never", "cloud metadata", "100.100.100.200/32 168.63.129.16/32 192.0.0.192/32"),
    ("never", "cloud metadata", "fd00:ec2::/32 fd20:ce::254/128"),
    ("never", "multicast", "224.0.0.0/4 ff00::/8"),
    ("never", "reserved", "0.0.0.0/8 255.255.255.255/32"),
    ("private", "loopback", "127.0.0.0/8 ::1/128"),
    ("private", "private", "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10"),
    ("private", "carrier-grade NAT", "100.64.0.0/10"),
    ("private", "documentation", "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20"),
    ("private", "special-purpose", "192.0.0.0/24 192.88.99.0/24 198.18.0.0/15 240.0.0.0/4 2001::/23"),
    ("public", "public", "0.0.0.0/0 2000::/3"),
    ("never", "reserved", "::/0"),
)
_NETWORKS = [(reach, name, ip_network(text)) for reach, name, texts in _RANGES for text in texts.split()]
_NAT64 = IPv6Network("64:ff9b::/96")


@dataclass(frozen=True, slots=True)
class EgressDecision:
    allowed: bool
    host: str
    port: int
    rule: EgressRule | None
    """The rule that holds for this host and port, even where its address was then refused."""
    reason: str
    near_miss: EgressRule | None = None


@dataclass(frozen=True, slots=True)
class AddressDecision:
    allowed: bool
    reach: Reach
    reason: str


def decide_egress(rules: Sequence[EgressRule], host: str, port: int) -> EgressDecision:
    """Decide all that can be decided without a resolver. The address of a name is judged later."""
    try:
        host = normalise_host(host)
    except ValueError as error:
        shown = one_line(host, 80)
        return EgressDecision(False, shown, port, None, f'The host "{shown}" {error}.')
    rule = winning_rule(rules, host, port)
    if rule is None:
        near = _nearest_miss(rules, host)
        return EgressDecision(False, host, port, None, _refusal(host, port, near), near)
    target = join_authority(host, port)
    if address := as_address(destination(rule, host, port)[0]):
        verdict = decide_address(rule, address)
        if not verdict.allowed:
            return EgressDecision(False, host, port, rule, f"{target} is refused: {verdict.reason}")
    return EgressDecision(True, host, port, rule, f'{target} is allowed by "{rule.host}".')


def winning_rule(rules: Sequence[EgressRule], host: str, port: int) -> EgressRule | None:
    """Of the rules for this host and port: the exact name, else the longest wildcard; the first of equals.

    No second rule, for another port or by a wildcard, lets a run write to a host that is read-only.
    """
    covering = [rule for rule in rules if covers(rule.host, host)]
    matching = (rule for rule in covering if port in rule.ports)
    winner = max(matching, key=lambda rule: (rule.host == host, len(rule.host)), default=None)
    if winner and not winner.read_only:
        for rule in covering:
            # One name can be pinned to several servers, port by port.
            same_server = port in rule.ports or not (rule.to and winner.to) or rule.to == winner.to
            if rule.read_only and rule.host in (host, winner.host) and same_server:
                return winner.model_copy(update={"read_only": True, "methods": ()})
    return winner


def covers(pattern: str, host: str) -> bool:
    """`*.x` covers every name below x, but neither x itself nor any address."""
    if pattern.startswith("*."):
        return host.endswith(pattern[1:]) and as_address(host) is None
    return pattern == host


def destination(rule: EgressRule, host: str, port: int) -> tuple[str, int]:
    """Where an allowed request goes."""
    return split_authority(rule.to, port) if rule.to else (host, port)


def decide_address(rule: EgressRule, ip: Address | str) -> AddressDecision:
    """A private address needs `private` or `to`. Link-local and metadata addresses never pass."""
    reach, fact = classify(ip_address(ip))
    if reach != "private":
        return AddressDecision(reach == "public", reach, f"{fact}.")
    if rule.private or rule.to:
        return AddressDecision(True, reach, f"{fact}, which the rule permits.")
    line = egress_line(rule.host, rule.ports, private=True, read_only=rule.read_only)
    return AddressDecision(False, reach, f"{fact}. If that is meant, write the rule as: {line}")


def classify(address: Address) -> tuple[Reach, str]:
    """Which rules can reach the address, and a clause that says why."""
    judged = embedded_ipv4(address) or address
    reach, name, network = next(row for row in _NETWORKS if judged in row[2])
    if reach == "public":
        return reach, f"{address} is public"
    fact = f"{address} is in the {name} range {network}"
    return reach, f"{fact}, which never passes, even with private = true" if reach == "never" else fact


def embedded_ipv4(address: Address) -> IPv4Address | None:
    """The IPv4 address that an IPv6 address is another spelling of, or is translated to."""
    if not isinstance(address, IPv6Address):
        return None
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def egress_line(host: str, ports: Collection[int], *, private: bool = False, read_only: bool = False) -> str:
    """The entry of an `egress` list that allows this normalised host."""
    fields = [f'host = "{host}"']
    if not set(ports) <= set(DEFAULT_PORTS):
        fields.append(f"ports = {sorted(ports)}")
    if private:
        fields.append("private = true")
    if read_only:
        fields.append("read_only = true")
    return f'"{host}"' if len(fields) == 1 else "{ " + ", ".join(fields) + " }"


def line_to_add(host: str, ports: Collection[int], *, read_only: bool = False) -> str | None:
    """The entry that would let a refused host pass, or None where no entry can."""
    address = as_address(host)
    reach = classify(address)[0] if address else "public"
    return (
        None
        if reach == "never"
        else egress_line(host, ports, private=reach == "private", read_only=read_only)
    )


def _refusal(host: str, port: int, near: EgressRule | None) -> str:
    parts = [f"{join_authority(host, port)} is not on this run's allowlist."]
    if near and covers(near.host, host):
        parts.append(f'The nearest rule, "{near.host}", lists only the ports {sorted(near.ports)}.')
    elif near and near.host.startswith("*."):
        parts.append(f'The nearest rule, "{near.host}", covers only names below {near.host[2:]}.')
    elif near:
        parts.append(f'The nearest rule, "{near.host}", covers that host alone.')
    if line := line_to_add(host, [port]):
        parts.append(f"To allow it, add to egress in the policy: {line}")
    else:
        parts.append(f"{classify(ip_address(host))[1]}.")
    return " ".join(parts)


def _nearest_miss(rules: Sequence[EgressRule], host: str) -> EgressRule | None:
    """A rule for this host on other ports, else the one that shares most of its domain."""
    if same_host := [rule for rule in rules if covers(rule.host, host)]:
        return same_host[0]
    if as_address(host):
        return None
    related = (rule for rule in rules if _shared_labels(rule.host, host) >= 2)
    return max(related, key=lambda rule: _shared_labels(rule.host, host), default=None)


def _shared_labels(one: str, other: str) -> int:
    pairs = list(zip(reversed(one.split(".")), reversed(other.split(".")), strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))
