import tomllib
from itertools import permutations

import pytest

from runner.policy.egress import covers, decide_address, decide_egress
from runner.policy.tables import EgressRule

RULES = [EgressRule(host="x.test"), EgressRule(host="*.y.test"), EgressRule(host="xn--bcher-kva.test")]


@pytest.mark.parametrize(
    ("host", "port", "allowed"),
    [
        ("X.Test.", 443, True),
        ("x.test", 80, True),
        ("Bücher.test", 443, True),
        ("a.b.y.test", 443, True),
        ("y.test", 443, False),
        ("evily.test", 443, False),
        ("x.test.evil.test", 443, False),
        ("evilx.test", 443, False),
        ("x.test", 22, False),
        ("*.y.test", 443, False),
        ("evil.test/.y.test", 443, False),
    ],
)
def test_only_the_listed_host_and_port_pass(host, port, allowed):
    assert decide_egress(RULES, host, port).allowed is allowed


@pytest.mark.parametrize(
    ("host", "port", "words"),
    [
        ("www.x.test", 443, '"x.test", covers that host alone'),
        ("y.test", 443, '"*.y.test", covers only names below y.test'),
        ("x.test", 22, '"x.test", lists only the ports [80, 443]'),
    ],
)
def test_a_refusal_names_the_near_miss(host, port, words):
    assert words in decide_egress(RULES, host, port).reason


@pytest.mark.parametrize(("host", "port"), [("Z.test.", 443), ("x.test", 22), ("10.1", 80), ("[::1]", 81)])
def test_the_line_in_a_refusal_lets_the_request_pass(host, port):
    line = decide_egress(RULES, host, port).reason.split("in the policy: ")[1]
    entry = tomllib.loads(f"entry = {line}")["entry"]
    rule = EgressRule(host=entry) if isinstance(entry, str) else EgressRule(**entry)
    assert decide_egress([*RULES, rule], host, port).allowed


def test_the_most_specific_rule_wins_whatever_the_order():
    exact, narrow, wide = (EgressRule(host=host) for host in ("a.b.x.test", "*.b.x.test", "*.x.test"))
    for rules in permutations([exact, narrow, wide]):
        winners = [decide_egress(rules, host, 443).rule for host in ("a.b.x.test", "c.b.x.test", "b.x.test")]
        assert winners == [exact, narrow, wide]


def test_of_two_equal_rules_the_first_wins():
    first, second = EgressRule(host="x.test"), EgressRule(host="x.test", private=True)
    assert decide_egress([first, second], "x.test", 443).rule is first


@pytest.mark.parametrize("ip", ["8.8.8.8", "2606:4700::1", "64:ff9b::808:808", "::ffff:8.8.8.8"])
def test_a_public_address_passes(ip):
    assert decide_address(RULES[0], ip).allowed


@pytest.mark.parametrize(
    ("ip", "network"),
    [
        ("10.0.0.1", "10.0.0.0/8"),
        ("127.0.0.2", "127.0.0.0/8"),
        ("::1", "::1/128"),
        ("fd12::1", "fc00::/7"),
        ("100.64.0.1", "100.64.0.0/10"),
        ("64:ff9b::a00:1", "10.0.0.0/8"),
        ("::ffff:10.0.0.1", "10.0.0.0/8"),
        ("2002:a00:1::", "10.0.0.0/8"),
    ],
)
def test_a_private_address_needs_the_rule_to_say_so(ip, network):
    refused = decide_address(RULES[0], ip)
    assert not refused.allowed
    assert network in refused.reason
    assert '{ host = "x.test", private = true }' in refused.reason
    assert decide_address(EgressRule(host="x.test", private=True), ip).allowed


@pytest.mark.parametrize(
    "ip", ["169.254.1.1", "fe80::1", "64:ff9b::a9fe:101", "fd00:ec2::254", "0.0.0.0", "::", "224.0.0.1"]
)
def test_link_local_and_its_like_never_pass(ip):
    assert not decide_address(EgressRule(host="x.test", private=True), ip).allowed
    pinned = EgressRule(host="x.test", to=f"[{ip}]:80" if ":" in ip else f"{ip}:80")
    assert not decide_egress([pinned], "x.test", 80).allowed
    assert "add to egress" not in decide_egress([], ip, 80).reason


def test_a_listed_address_is_judged_like_a_resolved_one():
    assert not decide_egress([EgressRule(host="10.0.0.1")], "10.1", 80).allowed
    assert decide_egress([EgressRule(host="10.0.0.1", private=True)], "10.1", 80).allowed
    assert not covers("*.8.8", "8.8.8.8")
