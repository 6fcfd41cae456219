"""Promises 4 and 9: what leaves a real sandbox through the proxy and the gateway."""

import json

import pytest
from runner.demo import wire
from runner.demo.script import say
from tests.support.covey_fixtures import decisions, inside
from tests.support.origin import http_origin

CALLERS = """
import json, os, urllib.error, urllib.request
from concurrent.futures import ThreadPoolExecutor

URL = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"

def spend(caller):
    hour = {"type": "ephemeral", "ttl": "1h"}
    text = {"type": "text", "text": "spend " + "x" * 40_000, "cache_control": hour}
    body = {"model": "claude-opus-5-6", "max_tokens": 2000 + 500 * caller, "stream": caller % 2 == 0,
            "messages": [{"role": "user", "content": [text]}]}
    while True:
        try:
            urllib.request.urlopen(URL, json.dumps(body).encode()).read()
        except urllib.error.HTTPError as error:
            return error.code

print(json.dumps(list(ThreadPoolExecutor(20).map(spend, range(20)))))
"""


def test_twenty_parallel_callers_never_pass_the_cap_though_the_upstream_bills_the_most_it_can(covey, model):
    bills = []

    def dearest(request):
        prompt, output = wire.input_tokens(request), request.body["max_tokens"]
        lifetime, rate = ("1h", 8) if "1h" in request.text.splitlines() else ("5m", 5)
        bills.append((prompt * rate + output * 20) * 1.1 / 1e6)
        written = {f"ephemeral_{lifetime}_input_tokens": prompt}
        return (
            say("Spent.").using(cache_creation=written, output_tokens=output, inference_geo="us").after(0.1)
        )

    model.on("spend", dearest)
    done = covey("exec", "--budget", 5, "--", "python3", "-c", CALLERS)
    assert json.loads(done.stdout) == [402] * 20, done.stderr
    assert 4.8 < sum(bills) <= 5
    assert covey.json("ls")[0]["cost_usd"] == pytest.approx(sum(bills), abs=1e-4)


def test_traffic_leaves_only_to_a_listed_host_and_port_at_a_checked_address(covey):
    with http_origin() as listed, http_origin() as other:
        policy = covey.policy(f"""[sub]
egress = [
  {{ host = "x.test", ports = [80], to = "127.0.0.1:{listed.port}" }},
  {{ host = "localhost", ports = [{other.port}] }},
]
""")
        said = inside(
            covey,
            policy,
            f"""
            ask() {{ curl -s -o /dev/null -w '%{{http_code}} ' "$@" || echo -n "exit-$? "; }}
            ask http://x.test/
            ask http://x.test:{other.port}/
            ask http://www.x.test/
            ask --noproxy '' http://localhost:{other.port}/
            ask --noproxy '' http://127.0.0.1:{other.port}/
            ask --noproxy '*' http://127.0.0.1:{other.port}/
            """,
        )
    assert said.split() == ["200", "403", "403", "403", "403", "000", "exit-7"]
    assert (listed.connections, other.connections) == (1, 0)
    assert [(e["host"], e["cause"], e["rule"] and e["rule"].split(":")[-1]) for e in decisions(covey)] == [
        ("x.test", None, "4"),
        ("x.test", "unlisted", None),
        ("www.x.test", "unlisted", None),
        ("localhost", "private", "5"),
        ("127.0.0.1", "unlisted", None),
    ]
