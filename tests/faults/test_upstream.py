"""The model's API, an allowed host or a git server resets its connections or falls silent."""

import socket
import struct
import threading

import pytest

from runner.demo.script import hold
from tests.support.covey_fixtures import wait_for
from tests.support.faults import WORK, Victim, ask_model, quick
from tests.support.origin import raw_origin

STREAM_START = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nevent: ping\ndata: {}\n\n"


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Silence:
    """Reads what it is sent and never answers."""

    def __init__(self):
        self.called, self.hung_up = threading.Event(), threading.Event()

    def __call__(self, connection):
        connection.settimeout(120)
        while connection.recv(1 << 16):
            self.called.set()
        self.hung_up.set()


def url_of(server):
    return f"http://127.0.0.1:{server.server_address[1]}"


@pytest.mark.parametrize("said", quick(STREAM_START, soak=[b""]), ids=lambda said: f"{len(said)} bytes")
@pytest.mark.more
def test_a_model_api_that_only_resets_fails_the_run_and_is_paid_for(scene, said):
    def talk(connection):
        connection.recv(1 << 20)
        connection.sendall(said)
        reset(connection)

    scene.covey.configure(
        f'[projects.shop]\nurl = "{scene.directory}/shop.git"\nsetup = "{WORK}"\n',
    )
    policy = scene.covey.policy("[models]\noutage_wait = 1")
    with raw_origin(talk) as api:
        scene.start("code", "shop", "FIX", "--policy", policy, env={"ANTHROPIC_BASE_URL": url_of(api)})
        task = scene.aftermath("failed")

    assert "broke off" in task["error"] and task["cost_usd"] == task["estimated_usd"] > 0


@pytest.mark.soak
def test_a_model_api_that_hangs_meets_the_time_limit_and_is_paid_for(scene):
    scene.model.on("FIX", hold())
    policy = scene.covey.policy("[sub]\nlimits = { timeout = 3 }")

    scene.start("exec", "--repo", "shop", "--policy", policy, "--", "sh", "-c", f"{WORK}; {ask_model('FIX')}")

    assert scene.aftermath("timeout")["cost_usd"] > 0


@pytest.mark.parametrize("how", quick("covey stop", soak=["Ctrl-C"]))
def test_a_stop_does_not_wait_for_a_silent_git_server_and_leaves_no_git_behind(scene, how):
    silence = Silence()
    with raw_origin(silence) as server:
        scene.start("code", f"{url_of(server)}/shop.git", "FIX")
        scene.wait_for(silence.called.is_set)

        if how == "Ctrl-C":
            scene.victim.ctrl_c()
        else:
            assert scene.json("stop", scene.record.id)["status"] == "stopped"

        scene.aftermath("stopped", worked=False)
        assert silence.hung_up.wait(30)


def test_ctrl_c_ends_the_git_of_a_command_that_has_no_task(covey, tmp_path):
    silence = Silence()
    with raw_origin(silence) as server:
        victim = Victim(("checkout", f"{url_of(server)}/shop.git"), {}, tmp_path)
        wait_for(silence.called.is_set)

        victim.ctrl_c()

        assert (victim.process.wait(60), victim.stderr.strip()) == (130, "")
        assert silence.hung_up.wait(30)
