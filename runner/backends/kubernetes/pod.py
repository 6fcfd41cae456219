"""The wall: everything that the cluster is told about a sandbox."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from runner.backends.kubernetes.switchboard import LEASE, Switchboard
from runner.base.errors import UsageError
from runner.config.backends import Kubernetes
from runner.config.reserved import HOSTNAME
from runner.policy.hosts import join_authority
from runner.wall.spec import OUT_OF_REACH, RUN_DIR, Mount, SandboxSpec, sandbox_user

Json = dict[str, Any]

STATE_LABEL = "covey.state"
NAME_LABEL = "covey.sandbox"
CLOSED = {"covey.network": "closed"}
"""What the NetworkPolicy selects."""
OPEN = {"covey.network": "open"}
"""On the other pods, so that they can be let through to the runner where a namespace denies by default."""
_UNDISTURBED = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}

_AWAIT_RELAY = (
    f'until [ -e {RUN_DIR}/ready ]; do sleep 0.02; done; exec {RUN_DIR}/init {RUN_DIR}/init.sh "$@"'
)
_HELPER = {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
_TRIES_TO_BE_CLOSED = 5


@dataclass(frozen=True)
class Pods:
    settings: Kubernetes
    volume: Path
    """The root of the claim, as the runner sees it."""
    board: Switchboard

    def manifest(
        self,
        name: str,
        labels: Mapping[str, str],
        spec: SandboxSpec,
        mounts: Sequence[Mount],
        relay: Sequence[Mount],
        *,
        closed: bool,
        owner: Json | None,
    ) -> Json:
        """Only the pod that shows what an unrestricted one can reach is not `closed`. It runs no command."""
        settings, in_memory = self.settings, {"medium": "Memory", "sizeLimit": str(spec.limits.memory)}
        locks_itself = closed and settings.lockdown == "init"
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "labels": {**labels, **(CLOSED if closed and not locks_itself else OPEN)},
                "annotations": {**_UNDISTURBED, **settings.annotations},
                "ownerReferences": [owner] if owner else [],
            },
            "spec": {
                "restartPolicy": "Never",
                "hostname": HOSTNAME,
                "automountServiceAccountToken": False,
                "enableServiceLinks": False,
                "dnsPolicy": "None",
                "dnsConfig": {"nameservers": ["127.0.0.1"]},
                "terminationGracePeriodSeconds": 2,
                "nodeSelector": dict(settings.node_selector),
                "tolerations": [one.model_dump(exclude_none=True) for one in settings.tolerations],
                **({"priorityClassName": settings.priority_class} if settings.priority_class else {}),
                "imagePullSecrets": [{"name": secret} for secret in settings.pull_secrets],
                **({"runtimeClassName": settings.gvisor_class} if spec.runtime == "runsc" else {}),
                "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
                "topologySpreadConstraints": [
                    {
                        "maxSkew": 1,
                        "topologyKey": "kubernetes.io/hostname",
                        "whenUnsatisfiable": "ScheduleAnyway",
                        "labelSelector": {"matchLabels": {STATE_LABEL: labels[STATE_LABEL]}},
                    }
                ],
                "initContainers": [self._lockdown(spec)] * locks_itself,
                "containers": [
                    self._relay(spec, relay),
                    self._sandbox(spec, mounts, _TRIES_TO_BE_CLOSED if closed else 1),
                ],
                "volumes": [
                    {"name": "work", "persistentVolumeClaim": {"claimName": settings.claim}},
                    *({"name": name, "emptyDir": in_memory} for name in ("run", "tmp", "shm")),
                ],
            },
        }

    def _sandbox(self, spec: SandboxSpec, mounts: Sequence[Mount], tries: int) -> Json:
        limits, settings = spec.limits, self.settings
        probe = [join_authority(self.board.host, self.board.closed_port), str(tries)]
        return {
            **_container("sandbox", spec, ["/bin/sh", "-c", _AWAIT_RELAY, "sh", *probe], *sandbox_user()),
            # The kubelet mounts this file of the node's, writable and with no bound.
            "terminationMessagePath": OUT_OF_REACH,
            "resources": {
                "limits": {"memory": str(limits.memory), "cpu": _cpus(limits.cpus)},
                "requests": {
                    "memory": str(min(settings.memory_request, limits.memory)),
                    "cpu": _cpus(min(settings.cpu_request, limits.cpus)),
                },
            },
            "volumeMounts": [
                {"name": "run", "mountPath": RUN_DIR, "readOnly": True},
                {"name": "tmp", "mountPath": "/tmp"},
                {"name": "shm", "mountPath": "/dev/shm"},
                *map(self._mount, sorted(mounts, key=lambda mount: mount.target.count("/"))),
            ],
        }

    def _relay(self, spec: SandboxSpec, mounts: Sequence[Mount]) -> Json:
        runner, gates = (
            join_authority(self.board.host, self.board.port),
            (str(gate.port) for gate in spec.gates),
        )
        command = ["/bin/sh", "/relay/own/relay.sh", runner, str(LEASE), *gates]
        return {
            **_container("relay", spec, command, _relay_user(), _relay_user()),
            "volumeMounts": [{"name": "run", "mountPath": RUN_DIR}, *map(self._mount, mounts)],
        }

    def _lockdown(self, spec: SandboxSpec) -> Json:
        """A packet of a closed socket has no user, so it is every other user that is named."""
        ip, host, port = (
            f"ip{'6' * (ip_address(self.board.host).version == 6)}",
            self.board.host,
            self.board.port,
        )
        neighbours = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, packet-too-big } accept"
        rules = f"""table inet covey {{
            chain output {{
                type filter hook output priority 0; policy drop
                oif lo accept
                meta skuid != {_relay_user()} reject
                {ip} daddr {host} tcp dport {port} accept
                {neighbours}
            }}
            chain input {{
                type filter hook input priority 0; policy drop
                iif lo accept
                {ip} saddr {host} tcp sport {port} accept
                icmp type destination-unreachable accept
                {neighbours}
            }}
        }}"""
        container = _container("lockdown", spec, ["/usr/sbin/nft", rules], 0, 0)
        container["securityContext"]["capabilities"]["add"] = ["NET_ADMIN"]
        return container

    def _mount(self, mount: Mount) -> Json:
        """The kubelet would make a source that is missing."""
        if not (mount.source.is_relative_to(self.volume) and mount.source.exists()):
            raise UsageError(
                f"{mount.source} does not exist within work_dir, so no pod can mount it. Move it there."
            )
        place = str(mount.source.relative_to(self.volume))
        return {"name": "work", "subPath": place, "mountPath": mount.target, "readOnly": not mount.writable}


def _container(name: str, spec: SandboxSpec, command: list[str], uid: int, gid: int) -> Json:
    return {
        "name": name,
        "image": spec.image,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "workingDir": "/",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": _HELPER,
        "securityContext": {
            "runAsUser": uid,
            "runAsGroup": gid,
            "runAsNonRoot": uid != 0,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _relay_user() -> int:
    return sandbox_user()[0] + 1


def _cpus(count: float) -> str:
    return f"{math.floor(count * 1000)}m"
