"""A cluster's faults give a true status and lose no work. One at a time, since some hit all pods."""

import json
from pathlib import Path

import pytest

from runner.demo.script import bash, hold, say
from tests.hosts.cluster import create, kubectl
from tests.support.covey_fixtures import wait_for
from tests.support.sandboxes import descriptions


def refusal(covey, **env):
    done = covey("exec", "--", "echo", "ran", env=env)
    assert (done.returncode, done.stdout) == (125, "")
    return done.stderr


def on_node(name):
    return {"COVEY_KUBERNETES__NODE_SELECTOR": json.dumps({"kubernetes.io/hostname": name})}


def test_a_pod_that_no_node_takes_is_given_up_with_the_schedulers_reason(covey, backend):
    said = refusal(covey, **on_node("none"), COVEY_KUBERNETES__START_TIMEOUT="2s")

    assert "cannot be scheduled" in said and "node affinity/selector" in said
    assert not descriptions(backend)


def test_an_image_that_cannot_be_pulled_is_named(covey, cluster, backend):
    said = refusal(covey, COVEY_IMAGE="127.0.0.1:9/missing:1")

    assert "127.0.0.1:9/missing:1" in said and "Push the image" in said
    assert not descriptions(backend)


def test_a_quota_is_waited_for_and_then_named(covey, namespace):
    name = namespace("privileged")
    create("ResourceQuota", "few", name, spec={"hard": {"pods": "0"}})
    wait_for(lambda: kubectl("-n", name, "get", "quota", "few", "-ojsonpath={.status.used}"))

    waiting = covey.start("exec", "--", "echo", "ran")
    assert "exceeded quota: few" in refusal(covey, COVEY_KUBERNETES__START_TIMEOUT="3s")
    kubectl("-n", name, "delete", "quota", "few")

    assert waiting.communicate(timeout=100)[0] == "ran\n"


@pytest.mark.short
def test_an_evicted_run_says_so_and_goes_on_with_its_work(covey, model, shop, backend):
    model.on("WORK", bash("touch work"), hold())
    running = covey.start("code", "shop", "WORK", "--json")
    wait_for(lambda: len(model.seen("WORK")) == 2)
    (pod,) = (pod["metadata"] for pod in descriptions(backend))

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}}
    path = f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}/eviction"
    kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))

    ended = json.loads(running.communicate(timeout=100)[0])
    assert (ended["status"], ended["changed_files"]) == ("failed", ["work"]) and "evicted" in ended["error"]
    model.on("WORK", say("Done"))
    resumed = covey.json("resume", ended["task"])
    assert (resumed["status"], resumed["changed_files"]) == ("done", ["work"])


def test_a_run_that_ends_while_the_api_server_is_away_keeps_its_output_and_status(covey, shop, cluster):
    checkout = Path(covey.json("checkout", "shop")["path"])
    script = "touch held; until [ -e release ]; do sleep 0.1; done; echo all; rm held; exit 3"
    running = covey.start("exec", "--repo", checkout, "--", "sh", "-c", script)
    wait_for((checkout / "held").exists)

    with cluster.without_its_api():
        (checkout / "release").touch()
        wait_for(lambda: not (checkout / "held").exists())
        starting = covey.start("exec", "--", "echo", "ran")

    assert (running.communicate(timeout=150)[0], running.returncode) == ("all\n", 3)
    assert starting.communicate(timeout=150)[0] == "ran\n"


@pytest.mark.parametrize("runner_dies", [False, True])
def test_a_checkout_waits_for_a_pod_whose_node_is_cut_off(covey, shop, cluster, monkeypatch, runner_dies):
    checkout = Path(covey.json("checkout", "shop")["path"])
    monkeypatch.setenv(*on_node("node1").popitem())
    beat = "touch work; while :; do date +%N > beat; sleep 0.05; done"
    first = covey.start("exec", "--repo", checkout, "--", "sh", "-c", beat)
    wait_for((checkout / "beat").exists)

    with cluster.cut_off("node1"):
        if runner_dies:
            first.kill()
        else:
            assert "node node1" in first.communicate(timeout=100)[1] and first.returncode == 125
        first.wait()
        alone = "rm beat; sleep 1; ! test -e beat && ls work"
        second = covey("exec", "--repo", checkout, "--", "sh", "-c", alone, env=on_node("node2"))

    assert second.stdout == "work\n", second.stderr
    assert covey.json("ls")[1]["status"] == ("lost" if runner_dies else "failed")
