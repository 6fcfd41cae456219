"""A real Kubernetes with two nodes. The tests, and the control plane, share a network namespace.

It has no DNS, no kube-proxy and no storage driver, and its network plugin does not enforce NetworkPolicy.
"""

import json
import os
import secrets
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import trustme
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from runner.install.recipe import image_tag
from tests.hosts.images import PAUSE
from tests.hosts.isolation import call, hierarchies, spawn, succeeds
from tests.support.covey_fixtures import wait_for
from tests.support.published import conda_programs

CONTROL = "10.77.0.1"
NODES = {"node1": 1, "node2": 2}
WORKERS = ("main", "gw0", "gw1", "gw2")
"""Each process of pytest has a volume of its own."""


def programs():
    kubernetes = (f"kubernetes-{part}=1.34" for part in ("server", "node", "client"))
    return conda_programs(*kubernetes, "etcd", "cni-plugins", "kubernetes-helm")


def kubectl(*words, **options):
    return call("kubectl", *words, **options)


def create(kind, name, namespace="default", api="v1", labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    body = {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}
    kubectl("create", "-f", "-", input=json.dumps(body))


def make_namespace(name, standard):
    create("Namespace", name, labels={"pod-security.kubernetes.io/enforce": standard})
    wait_for(lambda: succeeds("kubectl", "-n", name, "get", "serviceaccount", "default"))


def _write(path, content):
    path.write_text(json.dumps(content))
    return path


class Cluster:
    def __init__(self, home):
        self.home = home
        self.kubeconfig = home / "kubeconfig"

    def start(self, tools, images):
        """Gives the settings for the tests."""
        call("ip", "link", "add", "switch", "type", "bridge")
        call("ip", "address", "add", f"{CONTROL}/24", "dev", "switch")
        call("ip", "link", "set", "switch", "up")
        self._write_credentials()
        with ThreadPoolExecutor() as pool:
            nodes = [pool.submit(self._start_node, name, tools, images) for name in NODES]
            self._start_control_plane()
            for node in nodes:
                node.result()
        make_namespace("runs", "privileged")
        for worker in WORKERS:
            self.claim("runs", worker)
        return {
            "COVEY_BACKEND": "kubernetes",
            "COVEY_IMAGE": image_tag(),
            "COVEY_WORK_DIR": str(self.volume("runs-{worker}")),
            "COVEY_ACCEPT_UNENFORCED": '["pids"]',
            "COVEY_KUBERNETES__NAMESPACE": "runs",
            "COVEY_KUBERNETES__CLAIM": "{worker}",
            "COVEY_KUBERNETES__ADDRESS": f"{CONTROL}:8643",
            "COVEY_KUBERNETES__LOCKDOWN": "init",
            "COVEY_KUBERNETES__CPU_REQUEST": "0.01",
            "COVEY_KUBERNETES__MEMORY_REQUEST": "32MiB",
        }

    def volume(self, name):
        return self.home / "volumes" / name

    def offer(self, name, mode="ReadWriteMany"):
        """A volume of the storage class `name`, which both nodes see."""
        (folder := self.volume(name)).mkdir(parents=True)
        spec = {"accessModes": [mode], "capacity": {"storage": "1Ti"}, "hostPath": {"path": str(folder)}}
        create("PersistentVolume", name, spec={**spec, "storageClassName": name})
        return folder

    def claim(self, namespace, name):
        folder = self.offer(f"{namespace}-{name}")
        spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
        create("PersistentVolumeClaim", name, namespace, spec={**spec, "storageClassName": folder.name})
        return folder

    @contextmanager
    def cut_off(self, node):
        call("ip", "link", "set", node, "nomaster")
        try:
            yield
        finally:
            call("ip", "link", "set", node, "master", "switch")

    @contextmanager
    def without_its_api(self):
        os.kill(int((self.home / "api.pid").read_text()), signal.SIGKILL)
        try:
            yield
        finally:
            self._start_api()

    def _write_credentials(self):
        authority, token = trustme.CA(), secrets.token_hex()
        authority.cert_pem.write_to_path(self.home / "ca.pem")
        authority.issue_cert(CONTROL).private_key_and_cert_chain_pem.write_to_path(self.home / "api.pem")
        key = ec.generate_private_key(ec.SECP256R1())
        signer = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        (self.home / "signer.pem").write_bytes(signer)
        (self.home / "tokens").write_text(f"{token},test,test,system:masters\n")
        server = {"server": f"https://{CONTROL}:6443", "certificate-authority": str(self.home / "ca.pem")}
        parts = {"cluster": server, "user": {"token": token}, "context": {"cluster": "test", "user": "test"}}
        config = {f"{kind}s": [{"name": "test", kind: value}] for kind, value in parts.items()}
        _write(self.kubeconfig, {"apiVersion": "v1", "kind": "Config", "current-context": "test", **config})
        self.kubeconfig.chmod(0o600)

    def _program(self, name, flags, inside=()):
        words = [f"--{flag}={value}" for flag, value in flags.items()]
        return spawn(self.home / f"{name}.log", *inside, name, *words)

    def _start_api(self):
        flags = {
            "etcd-servers": "http://127.0.0.1:2379",
            "advertise-address": CONTROL,
            "authorization-mode": "RBAC",
            "token-auth-file": self.home / "tokens",
            "service-account-issuer": "https://cluster.test",
            "service-cluster-ip-range": "10.79.0.0/24",
            "kubelet-preferred-address-types": "InternalIP",
            **dict.fromkeys(("tls-cert-file", "tls-private-key-file"), self.home / "api.pem"),
            **{f"service-account-{use}key-file": self.home / "signer.pem" for use in ("", "signing-")},
        }
        (self.home / "api.pid").write_text(str(self._program("kube-apiserver", flags).pid))
        wait_for(lambda: succeeds("kubectl", "get", "--raw", "/readyz"))

    def _start_control_plane(self):
        self._program("etcd", {"data-dir": self.home / "etcd", "unsafe-no-fsync": "true"})
        self._start_api()
        alone = {"kubeconfig": self.kubeconfig, "leader-elect": "false", "secure-port": 0}
        self._program("kube-scheduler", alone)
        self._program("kube-controller-manager", {**alone, "root-ca-file": self.home / "ca.pem"})

    def _start_node(self, name, tools, images):
        number, home = NODES[name], self.home / name
        (home / "cni").mkdir(parents=True)
        inside = self._connect(name, number)
        addresses = {"type": "host-local", "subnet": f"10.78.{number}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
        plugin = {"type": "ptp", "ipam": {**addresses, "dataDir": str(home / "addresses")}}
        _write(home / "cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [plugin]})
        (home / "containerd.toml").write_text(_RUNTIME.format(home=home, tools=tools.parent, pause=PAUSE))
        self._program("containerd", {"config": home / "containerd.toml"}, inside)
        wait_for((home / "socket").exists)
        call(*inside, "ctr", "-a", home / "socket", "-n", "k8s.io", "images", "import", images)

        config = {
            **_KUBELET,
            "containerRuntimeEndpoint": f"unix://{home}/socket",
            "cgroupRoot": self._control_group(name),
        }
        flags = {"config": _write(home / "kubelet.json", config), "kubeconfig": self.kubeconfig}
        flags |= {"hostname-override": name, "node-ip": f"10.77.0.1{number}", "root-dir": home / "kubelet"}
        self._program("kubelet", flags, inside)
        wait_for(lambda: succeeds("kubectl", "wait", "--for=condition=Ready", f"node/{name}", "--timeout=1s"))

    def _connect(self, name, number):
        """Make the node's namespaces, and give the command that enters them."""
        holder = spawn(self.home / "nodes.log", "unshare", "--net", "--mount", "sleep", "infinity").pid
        wait_for(lambda: Path(f"/proc/{holder}/comm").read_text() == "sleep\n")
        call("ip", "link", "add", name, "master", "switch", "type", "veth", "peer", "eth0", "netns", holder)
        call("ip", "link", "set", name, "up")
        call("ip", "route", "add", f"10.78.{number}.0/24", "via", f"10.77.0.1{number}")
        inside = ("nsenter", "--net", "--mount", "--target", holder)
        call(*inside, "sh", "-ec", _NODE.format(own=number, other=3 - number))
        return inside

    def _control_group(self, node):
        name = self.home.parent.name
        for root in hierarchies():
            for group in (root / name, root / name / node):
                group.mkdir(exist_ok=True)
                for file in ("cpuset.cpus", "cpuset.mems") if root.name == "cpuset" else ():
                    (group / file).write_text((root / file).read_text())
        return f"/{name}/{node}"


_NODE = """
for folder in /run /var/log; do mount -t tmpfs none $folder; done
mkdir -p /var/lib/kubelet; mount -t tmpfs none /var/lib/kubelet
mount --make-rshared /
ip link set lo up; ip link set eth0 up; ip address add 10.77.0.1{own}/24 dev eth0
ip route add 10.78.{other}.0/24 via 10.77.0.1{other}
echo 1 >/proc/sys/net/ipv4/ip_forward
"""
_RUNTIME = """
version = 2
root = "{home}/images"
grpc.address = "{home}/socket"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
cni = {{ conf_dir = "{home}/cni", bin_dir = "{tools}/lib/cni" }}
disable_hugetlb_controller = true
restrict_oom_score_adj = true
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "oomScoreAdj": 0,
    "resolvConf": "",
    **dict.fromkeys(("failCgroupV1", "failSwapOn", "makeIPTablesUtilChains"), False),
}
