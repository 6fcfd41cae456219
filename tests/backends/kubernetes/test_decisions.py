"""What the runner makes of a cluster's objects. tests/hosts has the same on a real one."""

import pytest

from runner.backends.kubernetes import status
from runner.backends.kubernetes.network import require_sole_policy, selects
from runner.backends.kubernetes.pod import OPEN
from runner.base.errors import SandboxError
from runner.config.backends import Kubernetes

LABELS = {"covey.network": "closed", "tier": "a"}
SETTINGS = Kubernetes(namespace="n", claim="c", address="10.0.0.5:8643")


def expression(key, operator, *values):
    return {
        "matchExpressions": [{"key": key, "operator": operator, **({"values": values} if values else {})}]
    }


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({}, True),
        ({"matchLabels": {"tier": "a"}}, True),
        ({"matchLabels": {"tier": "a", "app": "x"}}, False),
        (expression("tier", "In", "a", "b"), True),
        (expression("tier", "NotIn", "a"), False),
        (expression("app", "NotIn", "x"), True),
        (expression("covey.network", "Exists"), True),
        (expression("covey.network", "DoesNotExist"), False),
        (expression("app", "DoesNotExist"), True),
    ],
)
def test_selectors(selector, expected):
    assert selects(selector, LABELS) == expected


class Namespace:
    def __init__(self, **others):
        self.named = {name: {"metadata": {"name": name}, "spec": spec} for name, spec in others.items()}

    def policies(self):
        return list(self.named.values())

    def create(self, policy):
        self.named[policy["metadata"]["name"]] = {**policy, "metadata": {**policy["metadata"], "uid": "u-1"}}

    replace_policy = create


DENY_ALL = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}


@pytest.mark.parametrize(
    "other", [DENY_ALL, DENY_ALL | {"egress": []}, {"policyTypes": ["Ingress"], "egress": [{}]}]
)
def test_a_policy_that_allows_nothing_is_no_obstacle_and_ours_owns_the_pod(other):
    owner = require_sole_policy(Namespace(other=other), SETTINGS, LABELS)
    assert (owner["kind"], owner["name"], owner["uid"]) == ("NetworkPolicy", "covey-runs", "u-1")


@pytest.mark.parametrize("rules", [{"egress": [{"ports": [{"port": 53}]}]}, {"ingress": [{}]}])
def test_a_policy_that_allows_something_is_refused(rules):
    with pytest.raises(SandboxError, match="NetworkPolicy other selects"):
        require_sole_policy(Namespace(other=DENY_ALL | rules), SETTINGS, LABELS)


def test_the_pod_that_must_reach_the_closed_port_is_let_past_a_default_of_denial():
    require_sole_policy(namespace := Namespace(other=DENY_ALL), SETTINGS, OPEN)
    made = namespace.named["covey-to-runner"]["spec"]
    assert selects(made["podSelector"], OPEN) and not selects(made["podSelector"], LABELS)
    assert made["egress"][0]["ports"] == [{"protocol": "TCP", "port": 8643, "endPort": 8674}]


@pytest.mark.parametrize(
    "loosened",
    [
        {"egress": [{}]},
        {"ingress": [{}]},
        {"policyTypes": ["Ingress"]},
        {"podSelector": {"matchLabels": {"app": "x"}}},
        {
            "egress": [
                {"to": [{"podSelector": {}}], "ports": [{"protocol": "TCP", "port": 8643, "endPort": 8658}]}
            ]
        },
    ],
)
def test_a_loosened_policy_is_mended_if_the_runner_made_it_and_else_refused(loosened):
    require_sole_policy(namespace := Namespace(), SETTINGS, LABELS)
    made = namespace.named["covey-runs"]
    namespace.named["covey-runs"] = {**made, "spec": made["spec"] | loosened}
    require_sole_policy(namespace, SETTINGS, LABELS)
    assert namespace.named["covey-runs"] == made

    namespace.named["covey-runs"] = {"metadata": {"name": "covey-runs"}, "spec": made["spec"] | loosened}
    with pytest.raises(SandboxError, match="does not allow just"):
        require_sole_policy(namespace, SETTINGS, LABELS)


def test_an_ending_that_the_cluster_made_up_is_none():
    def pod(reason):
        state = {"terminated": {"exitCode": 137, "reason": reason}}
        return {"status": {"containerStatuses": [{"name": "sandbox", "state": state}]}}

    assert status.ending_of(pod("ContainerStatusUnknown")) is None
    assert status.ending_of(pod("OOMKilled"))["exitCode"] == 137


@pytest.mark.parametrize(
    "address", ["covey.svc:8643", "127.0.0.1:8643", "0.0.0.0:1", "10.0.0.5", "10.0.0.5:65530"]
)
def test_an_address_that_no_pod_could_use_is_refused(address):
    with pytest.raises(ValueError, match="Pods have no DNS"):
        Kubernetes(namespace="n", claim="c", address=address)


@pytest.mark.parametrize(("finished", "expected"), [("02:00:00", True), ("02:00:05", False), (None, False)])
def test_an_eviction_does_not_undo_an_ending_that_came_before_it(finished, expected):
    evicted = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": "2026-01-01T02:00:05Z"}
    state = {"terminated": {"exitCode": 0, "finishedAt": f"2026-01-01T{finished}Z"}} if finished else {}
    pod = {"status": {"conditions": [evicted], "containerStatuses": [{"name": "sandbox", "state": state}]}}

    assert status.ended_undisturbed({**pod, "metadata": {"deletionTimestamp": ""}}) == expected
    assert not status.ended_undisturbed({**pod, "metadata": {}})
