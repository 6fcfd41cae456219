"""Services and forwards: listening before the run starts, on its loopback alone, and gone with it."""

import json
import socket

import pytest

from runner.demo.script import bash, say
from tests.support.environment_fixtures import FILE, conda_package, sh
from tests.support.git import write_files
from tests.support.origin import echo, raw_origin

WEB = '[services]\napi = { command = "sleep 1; exec python3 -m http.server 8123", port = 8123 }'


@pytest.mark.everywhere
@pytest.mark.more
def test_a_service_is_ready_before_the_model_is_asked_and_the_run_is_told(covey, model, project):
    project(WEB)
    model.on("ASK", bash("curl -fsS localhost:8123/a.txt"), say("Done"))

    assert covey.json("code", "app", "ASK")["status"] == "done"

    assert model.requests[-1].last_result == "a"
    assert "Already listening on 127.0.0.1 for this run: api on port 8123." in model.requests[0].text


@pytest.mark.more
def test_a_service_is_on_the_sandboxs_own_loopback(covey, project):
    with socket.create_server(("127.0.0.1", 0)) as taken_on_the_host:
        port = taken_on_the_host.getsockname()[1]
        project(WEB.replace("8123", str(port)))

        assert sh(covey, "app", f"curl -fsS localhost:{port}/a.txt") == "a\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo cannot start; exit 3", "It exited with 3 before it listened on port 8123."),
        ("echo cannot start; sleep 600", "Nothing listened on port 8123 within 2s."),
    ],
)
@pytest.mark.more
def test_a_service_that_never_listens_is_named_before_any_money_is_spent(
    covey, model, project, command, cause
):
    project(f'check = "true"\n[services]\napi = {{ command = "{command}", port = 8123, timeout = "2s" }}')

    done = covey.json("code", "app", "Anything")

    assert (done["status"], done["check"], model.requests) == ("failed", None, [])
    assert done["error"].startswith(f"{FILE}:3: services.api: {cause} Check its `command`")
    assert done["error"].endswith("cannot start")


@pytest.mark.everywhere
@pytest.mark.more
def test_a_forward_brings_an_allowed_service_to_loopback_on_the_record(covey):
    with raw_origin(echo) as outside:
        rule = f'{{ host = "db.test", ports = [5432], to = "127.0.0.1:{outside.port}", forward = 6543 }}'
        policy = covey.policy(f"sub.egress = [{rule}]")

        done = covey("exec", "--policy", policy, "--", "socat", "-", "TCP:127.0.0.1:6543", input="hello")

    assert (done.stdout, outside.connections) == ("hello", 1), done.stderr
    (decision,) = covey.events(covey.json("ls")[0]["task"], "egress")
    assert (decision["host"], decision["port"], decision["allowed"]) == ("db.test", 5432, True)


@pytest.mark.more
def test_a_service_cannot_have_a_forwards_port(covey, project):
    project(WEB, policy='sub.egress = [{ host = "db.test", ports = [1], forward = 8123 }]')

    assert (
        "The policy forwards the port 8123 to db.test" in covey("exec", "--repo", "app", "--", "true").stderr
    )


@pytest.mark.more
def test_a_service_is_reached_by_its_names_once_its_init_has_run(covey, project):
    api = 'command = "exec python3 -m http.server 8123", port = 8123'
    project(f'services.api = {{ {api}, aliases = "shop", init = "echo seeded >b.txt" }}')

    assert sh(covey, "app", "curl -fsS --noproxy '*' api:8123/a.txt shop:8123/b.txt") == "a\nseeded\n"


@pytest.mark.more
def test_an_init_that_fails_is_named(covey, project):
    project(WEB.replace("port =", 'init = "echo no such table; false", port ='))

    error = covey("exec", "--repo", "app", "--", "true").stderr

    assert "services.api: It listened on port 8123, but" in error and "no such table" in error


@pytest.mark.more
def test_logs_keep_a_line_whole_that_came_in_pieces(covey):
    covey(
        "exec", "--", "sh", "-c", "printf 'test res'; sleep 0.3; printf 'ult\\n\\nla'; sleep 0.3; printf st"
    )

    assert covey("logs", covey.json("ls")[0]["task"]).stdout.endswith("│ test result\n│ \n│ last\n")


@pytest.mark.more
def test_a_sub_run_whose_change_broke_a_service_is_told_so_and_can_mend_it(covey, model, project):
    declared = 'check = "true"\nservices.api = { command = "sh api.sh", port = 8123 }'
    project(declared, {"api.sh": "exec python3 -m http.server 8123\n"})
    mends = bash("git checkout api.sh; echo b >b.txt")
    model.on("BREAK", bash("echo 'echo bad port; exit 4' >api.sh"), say("Done"), mends, say("Mended"))

    done = covey.json("code", "app", "BREAK")

    assert (done["status"], done["result"], done["check"]["verdict"]) == ("done", "Mended", "passed")
    told = model.requests[-1].text
    assert "The run goes on without the service api." in told and "bad port" in told
    assert "the change keeps it from starting" in told


@pytest.mark.more
def test_a_service_that_needs_other_libraries_than_the_tools_is_installed_apart(covey, project, tmp_path):
    folder = tmp_path / "channel/conda-forge/noarch"
    index = json.loads((folder / "repodata.json").read_text())
    server = '#!/bin/sh\nexec python3 -m http.server 6379 -d "$(dirname "$(readlink -f "$0")")"\n'
    content, record = conda_package("redis-server", "7", {"bin/redis-server": server}, ["greeter 1.0"])
    index["packages"]["redis-server-7-0.tar.bz2"] = record
    write_files(folder, {"redis-server-7-0.tar.bz2": content, "repodata.json": json.dumps(index)})
    project('tools = ["greeter=2.0"]\nservices.cache = "redis >=7"')

    assert sh(covey, "app", "greeter; curl -fsS localhost:6379/greeter | sh") == "greeter 2.0\ngreeter 1.0\n"
