from runner.audit.explain import explain_connection
from runner.config.settings import load_settings
from runner.policy.load import load_policy
from tests.support.origin import echo, live_proxy, own_ports, raw_origin


async def test_explain_agrees_with_the_live_proxy(tmp_path, policy_file, monkeypatch):
    with raw_origin(echo) as origin, raw_origin(echo) as service:
        to = f'to = "127.0.0.1:{origin.port}"'
        policy = load_policy(
            policy_file(
                f'sub.egress = [\n{{ host = "a.test", {to} }},\n'
                f'{{ host = "*.b.test", ports = [8443], {to} }},\n'
                f'{{ host = "own.test", to = "127.0.0.1:{service.port}" }},\n"127.0.0.1:{origin.port}"]'
            )
        )
        monkeypatch.setenv("COVEY_SERVICE__PORT", str(service.port))
        own = own_ports(load_settings())
        hosts = ["a.test", "A.Test.", "www.a.test", "b.test", "x.b.test", "x.y.b.test", "xb.test", "own.test"]
        targets = [f"{host}:{port}" for host in hosts for port in (443, 8443)] + [f"127.0.0.1:{origin.port}"]
        explained, live = {}, {}
        async with live_proxy(tmp_path, policy.sub.egress) as proxy:
            for target in targets:
                live[target] = (await (await proxy.client()).connect(target)).status
                explained[target] = explain_connection(policy, "sub", target, own.refusal).decision
    assert {target: {200: "allow", 403: "deny"}[status] for target, status in live.items()} == explained
    assert list(explained.values()).count("allow") == 4
