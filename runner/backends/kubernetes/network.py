"""The NetworkPolicy that closes the runs' pods, and that no other opens them again."""

from collections.abc import Mapping
from ipaddress import ip_network
from typing import Any

from runner.backends.kubernetes.cluster import Cluster, Passing
from runner.backends.kubernetes.pod import CLOSED, OPEN
from runner.base.errors import SandboxError
from runner.config.backends import PORTS, Kubernetes

Json = dict[str, Any]

POLICY = "covey-runs"
_TO_RUNNER = "covey-to-runner"
_KIND = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
_OURS = {"app.kubernetes.io/managed-by": "covey-runner"}


def require_sole_policy(cluster: Cluster, settings: Kubernetes, labels: Mapping[str, str]) -> Json:
    """The owner for a pod with these labels. Where no chart has made the policies, the runner does.

    EKS applies policies only to pods that have an owner. Owned by the policy, they also end with it.
    """
    policies = {policy["metadata"]["name"]: policy for policy in cluster.policies()}
    others = {
        name: policy["spec"]
        for name, policy in policies.items()
        if name != POLICY and selects(policy["spec"].get("podSelector", {}), labels)
    }
    if CLOSED.items() <= labels.items():
        for name in (name for name, spec in others.items() if _allows_something(spec)):
            raise SandboxError(
                f"The NetworkPolicy {name} selects the run's pod too, and what policies allow adds up. "
                f"Make it leave out pods with the label {next(iter(CLOSED))}."
            )
    elif any("Egress" in spec.get("policyTypes", ()) for spec in others.values()):
        # The pod that shows the closed port to be reachable must get past the namespace's default of denial.
        _keep(cluster, policies, _policy(_TO_RUNNER, OPEN, ["Egress"], settings, 2 * PORTS))
    _keep(cluster, policies, _policy(POLICY, CLOSED, ["Ingress", "Egress"], settings, PORTS))
    for policy in policies.values() if POLICY in policies else cluster.policies():
        if policy["metadata"]["name"] == POLICY:
            return {**_KIND, "name": POLICY, "uid": policy["metadata"]["uid"]}
    raise Passing(f"The NetworkPolicy {POLICY} was removed as soon as it was made. Find what removes it.")


def _allows_something(spec: Json) -> bool:
    """Rules count only for the policy's types, which the API server fills in."""
    return any(spec.get(kind.lower()) for kind in spec.get("policyTypes") or ("Ingress", "Egress"))


def _keep(cluster: Cluster, policies: Mapping[str, Json], wanted: Json) -> None:
    name = wanted["metadata"]["name"]
    if (own := policies.get(name)) is None:
        cluster.create(wanted)
    elif not _is_tight(own["spec"], wanted["spec"]):
        if not _OURS.items() <= own["metadata"].get("labels", {}).items():
            raise SandboxError(
                f"The NetworkPolicy {name} does not allow just the runner's gates. Install it again."
            )
        cluster.replace_policy({**wanted, "metadata": own["metadata"]})


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    def holds(key: str, operator: str, values: tuple[str, ...] = ()) -> bool:
        is_there = key in labels and (operator.endswith(("Exists", "Exist")) or labels[key] in values)
        return is_there != ("Not" in operator)

    expressions = selector.get("matchExpressions", ())
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        holds(**one) for one in expressions
    )


def _policy(name: str, labels: Json, kinds: list[str], settings: Kubernetes, ports: int) -> Json:
    gates = {"protocol": "TCP", "port": settings.port, "endPort": settings.port + ports - 1}
    return {
        **_KIND,
        "metadata": {"name": name, "labels": _OURS},
        "spec": {
            "podSelector": {"matchLabels": labels},
            "policyTypes": kinds,
            "egress": [{"to": [{"ipBlock": {"cidr": str(ip_network(settings.host))}}], "ports": [gates]}],
        },
    }


def _is_tight(spec: Json, wanted: Json) -> bool:
    """A chart names the controller by its labels, since its address changes."""
    match spec.get("egress"):
        case [{"to": [{"podSelector": {"matchLabels": dict(labels)}} as peer], "ports": ports}] if (
            labels and len(peer) == 1
        ):
            spec = {**spec, "egress": [{"to": wanted["egress"][0]["to"], "ports": ports}]}
    return spec == wanted
