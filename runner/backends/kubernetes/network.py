"""The NetworkPolicy that closes the runs' pods, and that no other opens them again."""

from collections.abc import Mapping
from ipaddress import ip_network
from typing import Any

from runner.backends.kubernetes.cluster import Cluster
from runner.backends.kubernetes.pod import CLOSED
from runner.base.errors import SandboxError
from runner.config.backends import PORTS, Kubernetes

Json = dict[str, Any]

POLICY = "covey-runs"
_OURS = {"app.kubernetes.io/managed-by": "covey-runner"}


def require_sole_policy(cluster: Cluster, settings: Kubernetes, labels: Mapping[str, str]) -> None:
    """Where no chart has made the policy, the runner does. `labels` are a pod's."""
    policies = {policy["metadata"]["name"]: policy for policy in cluster.policies()}
    own, wanted = policies.pop(POLICY, None), _policy(settings)
    for name, other in policies.items():
        if selects(other["spec"].get("podSelector", {}), labels):
            raise SandboxError(
                f"The NetworkPolicy {name} selects the run's pod too, and policies add up. "
                f"Make it leave out pods with the label {next(iter(CLOSED))}."
            )
    if own is None:
        cluster.create(wanted)
    elif not _is_tight(own["spec"], wanted["spec"]):
        if not _OURS.items() <= own["metadata"].get("labels", {}).items():
            raise SandboxError(
                f"The NetworkPolicy {POLICY} does not allow just the runner's gates. Install it again."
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


def _policy(settings: Kubernetes) -> Json:
    gates = {"protocol": "TCP", "port": settings.port, "endPort": settings.port + PORTS - 1}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": POLICY, "labels": _OURS},
        "spec": {
            "podSelector": {"matchLabels": CLOSED},
            "policyTypes": ["Ingress", "Egress"],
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
