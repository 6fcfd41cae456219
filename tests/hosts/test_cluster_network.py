"""No run starts on a cluster until its own pod has shown that its network is closed."""

import json
import threading
from contextlib import contextmanager

import pytest

from runner.config.load import load_settings
from runner.demo.script import say
from tests.hosts.cluster import create, kubectl
from tests.hosts.isolation import call
from tests.support.covey_fixtures import wait_for
from tests.support.sandboxes import Running, descriptions, greeting_gate, run
from tests.support.service_fixtures import Service


@pytest.fixture
def by_policy(namespace, monkeypatch):
    monkeypatch.setenv("COVEY_KUBERNETES__LOCKDOWN", "network-policy")
    return namespace("restricted")


@contextmanager
def enforcing(namespace):
    """Stands in for a network plugin. It holds the selected pods to the ports of the runner's policy."""
    done, closed = threading.Event(), set()

    def enforce():
        while not done.wait(0.3):
            for policy in json.loads(kubectl("-n", namespace, "get", "networkpolicies", "-ojson"))["items"]:
                if policy["metadata"]["name"] != "covey-runs":
                    continue
                ((label, value),) = policy["spec"]["podSelector"]["matchLabels"].items()
                (ports,) = policy["spec"]["egress"][0]["ports"]
                pods = kubectl("-n", namespace, "get", "pods", f"-l{label}={value}", "-ojsonpath={..podIP}")
                for address in set(pods.split()) - closed:
                    closed.add(address)
                    rule = f"ip saddr {address} tcp dport != {ports['port']}-{ports['endPort']} drop"
                    chain = f"chain input {{ type filter hook input priority 0; {rule}; }}"
                    call("nft", f"table ip {namespace} {{ {chain}; }}")

    (plugin := threading.Thread(target=enforce)).start()
    try:
        yield
    finally:
        done.set()
        plugin.join()


@pytest.mark.short
def test_a_policy_that_is_accepted_and_not_enforced_is_found_out(covey, by_policy):
    done = covey("exec", "--", "echo", "ran")

    assert (done.returncode, done.stdout) == (125, "") and "does not enforce NetworkPolicy" in done.stderr
    assert not kubectl("-n", by_policy, "get", "pods", "-oname")


def test_under_an_enforced_policy_a_run_meets_the_restricted_standard(covey, by_policy):
    with enforcing(by_policy):
        done = covey("exec", "--", "echo", "ran")

    assert done.stdout == "ran\n", done.stderr


@pytest.mark.short
async def test_under_a_default_of_denial_a_pod_runs_with_an_owner_and_its_settings(
    by_policy, monkeypatch, request
):
    denial = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    create("NetworkPolicy", "deny-all", by_policy, "networking.k8s.io/v1", spec=denial)
    create("PriorityClass", by_policy, None, "scheduling.k8s.io/v1", value=-5)
    monkeypatch.setenv("COVEY_KUBERNETES__PRIORITY_CLASS", by_policy)
    monkeypatch.setenv("COVEY_KUBERNETES__ANNOTATIONS", '{"team": "night"}')
    monkeypatch.setenv("COVEY_KUBERNETES__TOLERATIONS", '[{"key": "sandboxes", "operator": "Exists"}]')
    backend = request.getfixturevalue("backend")

    with enforcing(by_policy):
        running = await Running(backend, "echo up; sleep 600").until_it_speaks()
    (pod,) = descriptions(backend)
    running.stop.set()
    await running.result()

    assert [owner["name"] for owner in pod["metadata"]["ownerReferences"]] == ["covey-runs"]
    assert (
        pod["metadata"]["annotations"].items()
        >= {"team": "night", "karpenter.sh/do-not-disrupt": "true"}.items()
    )
    assert pod["spec"]["priority"] == -5
    assert {"key": "sandboxes", "operator": "Exists"} in pod["spec"]["tolerations"]


def test_another_policy_that_selects_the_pod_is_named_and_holds_the_queue(covey, model, by_policy):
    model.on("", say("Done"))
    opening = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]}
    create("NetworkPolicy", "let-all-out", by_policy, "networking.k8s.io/v1", spec=opening)

    done = covey("exec", "--", "echo", "ran")

    assert (done.returncode, done.stdout) == (125, "") and "NetworkPolicy let-all-out selects" in done.stderr

    covey.configure("service.max_running = 1")
    service = Service(covey)
    tasks = [service("POST", "/api/tasks", task="Work").json()["task"] for _ in range(2)]
    wait_for(lambda: "let-all-out" in service("GET", "/healthz").text)
    assert service.status(tasks[1]) == "queued" and not model.requests

    kubectl("-n", by_policy, "delete", "networkpolicy", "let-all-out")
    with enforcing(by_policy):
        wait_for(lambda: [service.status(task) for task in tasks] == ["done", "done"], 180)


async def test_a_sandbox_has_no_token_no_credential_and_no_way_to_another_pod_or_its_gate(backend):
    listen = "socat TCP-LISTEN:4002,fork EXEC:true & echo up; sleep 600"
    other = await Running(
        backend, listen, name="other", gates=(greeting_gate(4001, "theirs"),)
    ).until_it_speaks()
    (pod,), runner = descriptions(backend), load_settings().kubernetes

    result = await run(
        backend,
        f"""
        ls /var/run/secrets /relay 2>/dev/null
        grep -rls -D skip 'PRIVATE [K]EY' /run /tmp /dev/shm
        ps -eo args= | grep 'cert=/[r]elay'
        socat -T2 -u TCP:localhost:4001 - 2>/dev/null
        socat -u /dev/null TCP:{pod["status"]["podIP"]}:4002,connect-timeout=2 2>/dev/null && echo pod
        socat -T2 -u OPENSSL:{runner.address},verify=0,snihost=4001,connect-timeout=2 - 2>/dev/null
        echo end
        """,
    )

    other.stop.set()
    await other.result()
    assert result.out == "end\n"


def test_a_projects_packages_are_refused_with_the_way_round(covey, project):
    project(settings='packages = ["tree"]')

    done = covey("exec", "--repo", "app", "--", "true")

    assert done.returncode == 125 and "push it where the nodes can pull it" in done.stderr
