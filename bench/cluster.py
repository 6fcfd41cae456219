"""Sandboxes as pods. Run by `make bench-cluster`, on the test's two nodes."""

import json
import os
import resource
import ssl
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import trustme

import runner
from bench import gateway, memory, proxy
from bench.startup import COVEY, medians, scratch_state
from runner.backends.kubernetes.cluster import Cluster, Json
from runner.base.processes import allow_many_files
from runner.config.load import load_settings

RUNS = 30
REQUESTS = 200
Row = tuple[str, float, float | None, float | None]


def _true() -> None:
    if (result := runner.exec(["true"])).exit_code != 0:
        raise RuntimeError(result.error)


def _our_pod() -> Json:
    with mock.patch.object(Cluster, "create", autospec=True, side_effect=Cluster.create) as create:
        _true()
    return create.call_args.args[1]


def _without_us(shape: Json, *argv: str) -> str:
    """The output of a pod with the same containers and kinds of mount, once it is gone."""
    pod = json.loads(json.dumps(shape))
    name = pod["metadata"]["name"] = f"plain-{os.urandom(4).hex()}"
    for container in (*pod["spec"]["initContainers"], *pod["spec"]["containers"]):
        container["command"] = ["true"]
        for mount in container.get("volumeMounts", ()):
            if "subPath" in mount:
                mount["subPath"] = "plain/file" if mount["mountPath"].startswith("/etc/") else "plain"
    container["command"] = ["sh", "-c", '"$@" >/tmp/said', "sh", *argv]
    container["terminationMessagePath"] = "/tmp/said"
    with closing(Cluster(load_settings().kubernetes.namespace)) as cluster:
        cluster.create(pod)
        while not (ended := _ending(cluster.pod(name))):
            time.sleep(0.1)
        cluster.delete(name, grace=0)
    if ended["exitCode"]:
        raise RuntimeError(f"The plain pod failed: {ended}")
    return ended.get("message", "")


def _ending(pod: Json) -> Json | None:
    states = {one["name"]: one["state"] for one in pod["status"].get("containerStatuses", ())}
    return states.get("sandbox", {}).get("terminated")


def _cpu(*argv: str) -> tuple[float, str]:
    """The controller's CPU seconds for `covey exec`, and the command's output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([COVEY, "exec", *argv], stdin=subprocess.DEVNULL, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), output


def _downloads(shape: Json, scratch: Path, idle: float, scheme: str) -> list[Row]:
    host, policy = load_settings().kubernetes.host, scratch / "policy.toml"
    trustme.CA().issue_cert("x.test").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    curl = (*proxy.CURL, "--insecure", "--proxytunnel")
    with proxy.origin(host, tls if scheme == "https" else None) as port:
        policy.write_text(f'version = 1\nsub.egress = [{{ host = "x.test", to = "{host}:{port}" }}]\n')
        gated = [_cpu("--policy", str(policy), "--", *curl, f"{scheme}://x.test/") for _ in range(3)]
        direct = [_without_us(shape, *curl, f"{scheme}://{host}:{port}/") for _ in range(3)]
    ours = statistics.median(proxy.seconds_in(said) for _, said in gated)
    theirs = statistics.median(map(proxy.seconds_in, direct))
    each = (statistics.median(cpu for cpu, _ in gated) - idle) / (proxy.MIB * 2**20 / 1e6)
    return [
        (f"{proxy.MIB} MiB by {scheme} through the gate, beside a pod's own download", ours, theirs, 4.0),
        ("the controller's CPU for each MB of that", each, None, None),
    ]


def _request_cpu(scratch: Path) -> float:
    (repo := scratch / "repo").mkdir()
    (repo / "body").write_bytes(gateway.conversation())
    git = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(["sh", "-ec", git], cwd=repo, check=True)
    ask = "curl -fsS -o /dev/null --data-binary @body $ANTHROPIC_BASE_URL/v1/messages"
    with (
        gateway.upstream() as port,
        mock.patch.dict(os.environ, ANTHROPIC_BASE_URL=f"http://127.0.0.1:{port}", ANTHROPIC_API_KEY="x"),
    ):
        few, many = (
            _cpu("--repo", str(repo), "--", "sh", "-ec", f"for _ in $(seq {count}); do {ask}; done")[0]
            for count in (1, REQUESTS + 1)
        )
    return (many - few) / REQUESTS


def measure() -> list[Row]:
    host = json.loads(os.environ.get("TEST_HOST_SETTINGS", "{}").replace("{worker}", "main"))
    if not host:
        sys.exit("This benchmark needs a cluster. Run `make bench-cluster`.")
    allow_many_files()
    with mock.patch.dict(os.environ, host):
        one = memory.resident_with(1)
        growth = round((memory.resident_with(RUNS) - one) / (RUNS - 1))
        with scratch_state() as state:
            (plain := load_settings().state.shared / "plain").mkdir(exist_ok=True)
            (plain / "file").touch()
            shape = _our_pod()
            theirs, ours = medians([lambda: _without_us(shape, "true"), _true], 9)
            idle = statistics.median(_cpu("--", "true")[0] for _ in range(3))
            return [
                ("a sandbox running `true`, beside a pod of the same shape", ours, theirs, 1 + 3 / theirs),
                *_downloads(shape, state.root, idle, "https"),
                *_downloads(shape, state.root, idle, "http"),
                ("its CPU for each model request of 200 KB", _request_cpu(state.root), None, None),
                (f"its growth for each of {RUNS} runs at once, none failing", growth, 3_000_000, 1.0),
            ]
