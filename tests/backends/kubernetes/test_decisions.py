"""What the runner makes of a cluster's objects. tests/hosts has the same on a real one."""

import pytest

from runner.backends.kubernetes import status
from runner.backends.kubernetes.network import require_sole_policy, selects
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
    def __init__(self):
        self.policy = None

    def policies(self):
        return [self.policy] if self.policy else []

    def create(self, policy):
        self.policy = policy

    replace_policy = create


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
    made = namespace.policy
    namespace.policy = {**made, "spec": made["spec"] | loosened}
    require_sole_policy(namespace, SETTINGS, LABELS)
    assert namespace.policy == made

    namespace.policy = {"metadata": {"name": "covey-runs"}, "spec": made["spec"] | loosened}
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
