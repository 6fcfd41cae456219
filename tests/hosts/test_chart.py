"""The chart, installed on two nodes and used through its API."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import requests

from runner.demo.sample import make_remote
from runner.demo.script import action, bash, hold, say
from runner.install.recipe import image_tag
from tests.hosts.cluster import CONTROL, NODES, create, kubectl, make_namespace
from tests.hosts.images import SERVICE
from tests.hosts.isolation import CLONE, call, succeeds
from tests.support import git_backend
from tests.support.covey_fixtures import API_KEY, wait_for
from tests.support.git import git
from tests.support.git_server import TOKEN
from tests.support.shop_fixtures import CHECK_OUT, SHOP, commit_lists, delegate

pytestmark = pytest.mark.timeout(600)

SERVICE_TOKEN = "service-token-7d20c9b4a1"
WITHOUT_KUBE_PROXY = {"KUBERNETES_SERVICE_HOST": CONTROL, "KUBERNETES_SERVICE_PORT": "6443"}


class Release:
    def __init__(self, namespace):
        self.namespace = namespace

    def pods(self, *selectors):
        return json.loads(kubectl("-n", self.namespace, "get", "pods", *selectors, "-ojson"))["items"]

    def ready(self):
        pods = self.pods("-lapp.kubernetes.io/name=covey")
        up = [pod for pod in pods if pod["status"].get("containerStatuses", [{}])[0].get("ready")]
        self.address = up and up[0]["status"]["podIP"]
        return self.address

    def __call__(self, method, path, **body):
        """By the pod's address, since this cluster has no kube-proxy."""
        headers = {"Authorization": f"Bearer {SERVICE_TOKEN}", "Host": f"covey.{self.namespace}.svc"}
        url = f"http://{self.address}:8642/api/{path}"
        reply = requests.request(method, url, json=body or None, headers=headers, timeout=30)
        assert reply.ok, reply.text
        return reply.json()

    def ended(self, task):
        def ending():
            state = self("GET", f"tasks/{task}")
            return state["status"] not in ("queued", "running") and state

        return wait_for(ending, 240)

    def covey(self, *words):
        return kubectl("-n", self.namespace, "exec", "deploy/covey", "--", "covey", *words)


@pytest.fixture
def remote(tmp_path, exposed):
    """The sample's repository, and its address behind a token."""
    program = shutil.copy(git_backend.__file__, tmp_path)
    with subprocess.Popen([sys.executable, program, TOKEN]) as server:
        port = wait_for(lambda: (tmp_path / "port").exists() and (tmp_path / "port").read_text())
        yield make_remote(tmp_path / "shop.git"), exposed(f":{port}", CONTROL) + "/shop.git"
        server.kill()


@pytest.fixture
def release(cluster, model, exposed, remote):
    make_namespace(name := f"chart-{os.urandom(3).hex()}", "privileged")
    for volume, mode in (("state", "ReadWriteOnce"), ("work", "ReadWriteMany")):
        os.chown(cluster.offer(f"{name}-{volume}", mode), 61000, 61000)  # A hostPath takes no fsGroup.
    create(
        "Secret", "keys", name, stringData={"ANTHROPIC_API_KEY": API_KEY, "COVEY_DAEMON_TOKEN": SERVICE_TOKEN}
    )
    create("Secret", "forge", name, stringData={"token": TOKEN})
    values = {
        "image": SERVICE,
        "sandboxImage": image_tag(),
        "settings": f'policy = "night.toml"\n[projects.shop]\nurl = "{remote[1]}"\n'
        'token_file = "/run/secrets/covey/forge/token"',
        "files": {"night.toml": 'version = 1\nextends = "default"'},
        "envFromSecrets": ["keys"],
        "filesFromSecrets": ["forge"],
        "env": {"ANTHROPIC_BASE_URL": exposed(model.url, CONTROL), **WITHOUT_KUBE_PROXY},
        "lockdown": "init",
        "acceptUnenforced": ["pids"],
        "drainSeconds": 1,
        "runs": {
            "cpuRequest": 0.1,
            "memoryRequest": "300m",
            "tolerations": [{"key": "pool", "value": "runs"}],
        },
        **{volume: {"storageClass": f"{name}-{volume}"} for volume in ("state", "work")},
    }
    call("helm", "-n", name, "install", "covey", CLONE / "deploy/chart", "-f", "-", input=json.dumps(values))
    release = Release(name)
    try:
        wait_for(release.ready)
        yield release
    finally:
        print(call("sh", "-c", f"kubectl -n {name} logs deploy/covey || kubectl -n {name} get events"))
        call("helm", "-n", name, "uninstall", "covey")


@pytest.mark.short
def test_a_task_checks_out_has_sub_runs_on_both_nodes_and_pushes(release, model, remote):
    nodes = {}

    def placed(name):
        def step(request):
            if not request.results:
                newest = max(release.pods("-lcovey.sandbox"), key=lambda pod: pod["status"]["startTime"])
                nodes[name] = newest["spec"]["nodeName"]
                assert {"key": "pool", "value": "runs"} in newest["spec"]["tolerations"]
                assert newest["spec"]["containers"][1]["resources"]["requests"] == {
                    "cpu": "100m",
                    "memory": str(300 << 20),
                }
            return bash(f"echo {name} > {name}.txt")

        return step

    def elsewhere(_):
        kubectl("cordon", nodes["first"])
        return delegate("SECOND")

    model.on("FIRST", placed("first"), say("Done"))
    model.on("SECOND", placed("second"), say("Done"))
    model.on("OUTER", CHECK_OUT, delegate("FIRST"), elsewhere, commit_lists("both"), say("Pushed"))

    try:
        task = release.ended(release("POST", "tasks", task="OUTER")["task"])
    finally:
        kubectl("uncordon", *NODES)

    assert task["status"] == "done", task
    assert set(nodes.values()) == set(NODES)
    assert git(remote[0], "diff", "--name-only", "main", "both").split() == ["first.txt", "second.txt"]
    assert {request.headers["x-api-key"] for request in model.requests} == {API_KEY}
    assert not release.pods("-lcovey.sandbox")
    account = f"--as=system:serviceaccount:{release.namespace}:covey"
    may = ("kubectl", "-n", release.namespace, "auth", "can-i", account)
    asked = ["create pods", "get secrets", "create pods --subresource=exec", "patch networkpolicies"]
    assert [succeeds(*may, *what.split()) for what in asked] == [True, False, False, False]


def test_a_killed_controller_comes_back_and_its_task_goes_on_with_its_work(release, model, remote):
    model.on("SUB", bash("echo kept > work.txt"), hold())
    model.on("OUTER", CHECK_OUT, delegate("SUB"))
    task = release("POST", "tasks", task="OUTER")["task"]
    wait_for(lambda: len(model.seen("SUB")) == 2, 180)
    commit = action(
        "git:commit", checkout_path=SHOP, branch="kept", message="Keep", changed_files=["work.txt"]
    )
    model.on("OUTER", lambda request: say("Pushed") if '"commit"' in request.text else commit)

    succeeds(
        "kubectl", "-n", release.namespace, "exec", "deploy/covey", "--", "pkill", "-KILL", "-x", "covey"
    )
    wait_for(lambda: "1" in kubectl("-n", release.namespace, "get", "pods", "-ojsonpath={..restartCount}"))
    wait_for(release.ready)

    wait_for(lambda: release("GET", f"tasks/{task}")["status"] == "done", 180)
    assert git(remote[0], "show", "kept:work.txt") == "kept"
    assert not release.pods("-lcovey.sandbox")
    assert json.loads(release.covey("doctor", "--json"))["ok"]
