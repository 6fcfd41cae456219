"""A run takes all that its limits allow: processes, memory, gates and output. Each load is bounded."""

import shlex
import subprocess

import pytest

from runner.config.reserved import ACTION_PORT, GATEWAY_PORT, PROXY_PORT
from runner.demo.script import bash, say
from tests.support.covey_fixtures import COMMAND
from tests.support.faults import SOAK, STAY, WORK, ask_model
from tests.support.shop_fixtures import CHECK_OUT, SHOP, curl, delegate

# It calls the gateway while no process can be made, so that the relay's own fork fails too.
FORK_BOMB = f"""
import os, signal, socket, time
children = []
try:
    while len(children) < 500:
        children.append(os.fork() or time.sleep(100) or os._exit(0))
except BlockingIOError:
    with socket.create_connection(("127.0.0.1", {GATEWAY_PORT})) as caller:
        caller.recv(1)
for child in children:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
print(len(children))
"""

FLOOD = """
import random, socket, sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

seed, rounds, *ports = map(int, sys.argv[1:])
rng = random.Random(seed)

def post(path, body, length=None):
    head = b"POST %b HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: %d\\r\\n\\r\\n"
    return head % (path, length or len(body)) + body

REQUESTS = [
    b"",
    rng.randbytes(2000),
    b"GET / HTTP/1.1\\r\\nX: " + b"x" * 200_000,
    b"GET / HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n" * 200,
    b"CONNECT unlisted.test:443 HTTP/1.1\\r\\nHost: unlisted.test:443\\r\\n\\r\\n",
    post(b"/v1/messages", b"{", 1 << 40),
    post(b"/v1/messages", b"[" * 50_000),
    post(b"/actions/no/such", b"{}"),
    post(b"/actions/git/checkout", b'{"project": "shop"}'),
]

def send(job):
    with suppress(OSError), socket.create_connection(("127.0.0.1", job[0]), 0.2) as connection:
        connection.sendall(job[1])
        return bool(connection.recv(100))

for port in ports:
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(300 if rounds > 100 else 80)]
    for connection in idle:
        connection.close()
    list(ThreadPoolExecutor(16).map(send, [(port, rng.choice(REQUESTS)) for _ in range(rounds)]))
print("flooded")
"""


def in_shop(scene, limits, script, *args):
    policy = scene.covey.policy(f"[sub]\nlimits = {{ {limits} }}")
    scene.start("exec", "--repo", "shop", "--policy", policy, "--", "sh", "-c", f"{WORK}; {script}", *args)


def test_a_fork_bomb_stays_within_its_limit_and_the_gates_outlive_it(scene):
    scene.model.on("AFTERWARDS", say("Yes"))
    ask = ask_model("AFTERWARDS").replace("curl", "curl --retry 5 --retry-connrefused")
    in_shop(scene, "pids = 48, cpus = 0.5", f'python3 -c "$0"; {ask}', FORK_BOMB)

    scene.aftermath("done")

    children, status = scene.victim.stdout.split()
    assert int(children) < 48 and status == "200"


@pytest.mark.soak
def test_a_memory_hog_is_ended_and_told_why(scene):
    in_shop(scene, 'memory = "64m"', "exec python3 -c 'hog = [b\"x\" * 2**20 for _ in range(512)]'")

    assert "memory limit" in scene.aftermath("failed")["error"]


@pytest.mark.more
def test_after_a_flood_on_each_gate_the_job_goes_on(scene):
    numbers = (
        f"{scene.rng.randrange(1 << 32)} {1000 if SOAK else 60} {PROXY_PORT} {GATEWAY_PORT} {ACTION_PORT}"
    )
    through_the_proxy = "curl -s -o /dev/null -w ' %{http_code}' http://unlisted.test"
    scene.model.on("FIX", bash(WORK), say("Fixed"))
    flood = bash(f"python3 - {numbers} <<'END' && {through_the_proxy}\n{FLOOD}END")
    scene.model.on("OUTER", flood, CHECK_OUT, delegate("FIX"), say("Done"))

    scene.start("run", "OUTER")

    scene.aftermath("done")
    assert scene.model.seen("OUTER")[-1].results[0].split() == ["flooded", "403"]


@pytest.mark.soak
def test_a_sub_run_that_floods_its_stdout_with_tiny_lines_holds_up_neither_its_outer_run_nor_a_stop(scene):
    stdout = "/proc/$(pgrep -ox claude)/fd/1"
    scene.model.on("FIX", bash(WORK), bash(f"yes '{{}}' | head -c 200m > {stdout} & {STAY}"))
    start = curl("dev:agent", {"cwd": SHOP, "task": "FIX"})
    calls = f"while :; do {curl('covey:wiki_search', {'query': 'x'})}; done >/dev/null"
    scene.model.on("OUTER", CHECK_OUT, bash(f"{start} & timeout 100 sh -c {shlex.quote(calls)}"))
    scene.start("run", "OUTER")
    scene.wait_until_it_stays()
    scene.wait_for(lambda: scene.record.recording_path.stat().st_size > 1 << 20)

    calls_so_far = len(scene.events("action_ended"))
    scene.wait_for(lambda: len(scene.events("action_ended")) > calls_so_far + 10)
    scene.victim.ctrl_c()

    scene.aftermath("stopped")


def test_a_reader_that_stops_reading_does_not_hold_exec_past_its_time_limit(covey):
    policy = covey.policy("[sub]\nlimits = { timeout = 1 }")
    command = [COMMAND, "exec", "--policy", policy, "--", "head", "-c", "20m", "/dev/zero"]

    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.wait(60) == 125

    assert covey.json("ls")[0]["status"] == "timeout"
