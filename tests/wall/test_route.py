"""Decisions alone: nothing here opens a connection."""

import asyncio
import socket
from ipaddress import ip_address

import pytest

from runner.config.service import ServiceSettings
from runner.config.settings import Settings
from runner.net.outbound import Outbound
from runner.policy.tables import EgressRule
from runner.wall.egress.route import Router, SystemResolver
from tests.support.origin import Names, own_ports

PUBLIC = "8.8.8.8"
COMPANY = "http://proxy.test:3128"


async def route(addresses, rule=None, port=443, **settings):
    names = Names({"x.test": addresses} if addresses else {})
    host = Settings(**settings)
    router = Router([EgressRule(host="x.test", **(rule or {}))], Outbound.of(host), own_ports(host), names)
    return await router.route("x.test", port)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        (PUBLIC, None),
        ("64:ff9b::808:808", None),
        ("10.0.0.1", "private"),
        ("64:ff9b::a00:1", "private"),
        ("::ffff:10.0.0.1", "private"),
        ("169.254.1.1", "forbidden"),
        ("fe80::1%lo", "forbidden"),
    ],
)
async def test_an_allowed_name_is_judged_by_its_address(address, cause):
    assert (await route([address])).refused == cause


async def test_only_the_addresses_that_pass_are_dialled():
    assert (await route(["10.0.0.1", PUBLIC, "169.254.1.1"])).addresses == (ip_address(PUBLIC),)


async def test_a_name_in_to_is_resolved_and_checked_too():
    rule = EgressRule(host="x.test", to="inner.test:8080")
    for address, cause in [("10.0.0.1", None), ("169.254.1.1", "forbidden")]:
        found = await Router(
            [rule], Outbound(), own_ports(Settings()), Names({"inner.test": [address]})
        ).route("x.test", 443)
        assert (found.refused, found.addresses) == (cause, (ip_address(address),))


@pytest.mark.parametrize("port", [8642, 2375, 2376])
@pytest.mark.parametrize("address", ["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "64:ff9b::7f00:1"])
async def test_no_rule_reaches_the_service_or_the_engine(address, port):
    by_name = await route([address], {"private": True, "ports": (port,)}, port)
    by_pin = await route([], {"to": f"[{address}]:{port}" if ":" in address else f"{address}:{port}"})
    assert (by_name.refused, by_pin.refused) == ("forbidden", "forbidden")


def test_the_same_ports_of_another_host_stay_open():
    ports = own_ports(Settings(service=ServiceSettings(port=9000)))
    assert "covey serve" in ports.refusal("127.0.0.1", 9000)
    assert [ports.refusal("203.0.113.7", port) for port in (9000, 2375)] == [None, None]


def test_a_tcp_docker_host_is_out_of_reach(monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "tcp://engine.test:4243")
    ports = own_ports(Settings())
    assert all("engine" in ports.refusal(address, 4243) for address in ("127.0.0.1", "172.17.0.9"))
    assert ports.refusal("127.0.0.1", 4244) is None


async def test_behind_a_company_proxy_every_address_has_to_pass():
    assert (await route([PUBLIC, "10.0.0.1"], proxy=COMPANY)).refused == "private"


async def test_a_name_that_only_the_company_proxy_can_resolve_is_handed_to_it():
    found = await route([], proxy=COMPANY)
    assert (found.refused, found.chained) == (None, True)


@pytest.mark.parametrize(
    ("no_proxy", "chained"),
    [
        ("", True),
        ("*", False),
        ("a.test, X.TEST", False),
        (".test", False),
        ("*.test", False),
        ("est,,<local>", True),
        ("x.test:443", False),
        ("x.test:80", True),
        ("::1,10.0.0.0/8", False),
        ("10.1.0.0/16", True),
    ],
)
async def test_no_proxy_names_what_goes_direct(no_proxy, chained):
    found = await route(["10.0.0.1"], {"private": True}, proxy=COMPANY, no_proxy=no_proxy)
    assert found.chained is chained


async def test_pinned_names_and_loopback_never_go_to_the_company_proxy():
    assert not (await route([], {"to": "10.0.0.1:80"}, proxy=COMPANY)).chained
    assert not (await route(["127.0.0.1"], {"private": True}, proxy=COMPANY)).chained


async def test_the_system_resolver_knows_localhost():
    assert "127.0.0.1" in await SystemResolver()("localhost")


async def test_a_burst_of_connections_shares_one_lookup_and_a_failed_one_is_not_remembered(monkeypatch):
    answers = [socket.gaierror(), [(0, 0, 0, "", ("192.0.2.1", 0))]]

    def lookup(*_):
        if isinstance(answer := answers.pop(0), OSError):
            raise answer
        return answer

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    resolver = SystemResolver()
    with pytest.raises(OSError):
        await resolver("x.test")

    assert await asyncio.gather(*(resolver("x.test") for _ in range(64))) == [["192.0.2.1"]] * 64
