"""The sandbox has what a test suite expects of a Linux machine, and of the image that a user built."""

import io
import uuid

import pytest

from runner.demo.script import bash, say
from tests.support.environment_fixtures import sh
from tests.support.origin import raw_origin

EXPECTATIONS = """
for tool in jq less g++ unzip zip xz wget ssh pkg-config file rsync micromamba; do command -v $tool; done
echo '#include <Python.h>' | g++ -fsyntax-only -xc++ $(python3-config --includes) -
touch /var/tmp/file
head -c 100M /dev/zero > /dev/shm/large
git init -q /tmp/other && git -C /tmp/other commit -q --allow-empty -m 'With an author'
python3 - <<'END'
import getpass, grp, locale, mimetypes, pwd, socket, threading, urllib.request, zoneinfo
from http.server import HTTPServer, SimpleHTTPRequestHandler
locale.setlocale(locale.LC_ALL, "en_US.UTF-8")
zoneinfo.ZoneInfo("Europe/Berlin"), pwd.getpwnam("nobody"), grp.getgrnam("nogroup"), getpass.getuser()
assert socket.getservbyname("https") == 443 and mimetypes.guess_type("a.webp")[0]
server = HTTPServer(("0.0.0.0", 0), SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in ("0.0.0.0", socket.gethostname(), "localhost"):
    urllib.request.urlopen(f"http://{host}:{server.server_port}/")
END
mkdir tool && cd tool && echo '{"name": "tool", "version": "1.0.0", "bin": "run.js"}' > package.json
printf '#!/usr/bin/env node\\nconsole.log("installed")' > run.js && npm install -g . >/dev/null && tool
"""


def test_what_suites_and_hooks_take_for_granted_is_there(covey):
    done = covey("exec", "--", "bash", "-ec", EXPECTATIONS)

    assert (done.returncode, done.stdout.split()[-1]) == (0, "installed"), done.stderr


@pytest.fixture
def own_image(engine, image):
    variables = (
        "PATH=/opt/sdk/bin:/usr/bin SDK_HOME=/opt/sdk A=image B=image C=image CARGO_HOME=/usr/local/cargo"
    )
    variables += " HOME=/root http_proxy=http://corp.test ANTHROPIC_API_KEY=baked"
    tag = f"covey-test:{uuid.uuid4().hex}"
    recipe = io.BytesIO(f"FROM {image}\nENV {variables}\n".encode())
    list(engine.daemon.api.build(fileobj=recipe, tag=tag, rm=True))
    yield tag
    engine.daemon.api.remove_image(tag)


def test_variables_come_from_the_image_the_environment_the_policy_and_the_runner(covey, project, own_image):
    project(
        'env = { B = "file", C = "file" }', settings=f'image = "{own_image}"', policy='sub.env.C = "policy"'
    )

    said = sh(
        covey, "app", "echo $PATH $SDK_HOME $A $B $C $HOME $http_proxy $CARGO_HOME; env | grep -c baked || :"
    )

    path, *rest = said.split()
    assert path.startswith("/opt/sdk/bin:/usr/bin:/usr/local/sbin:")
    assert rest == ["/opt/sdk", "image", "file", "policy", "/home/agent", "http://127.0.0.1:18701", "0"]


@pytest.mark.more
def test_an_images_variables_reach_the_agents_shell_and_the_proof_but_no_outer_run(
    covey, model, shop, own_image
):
    model.on("LOOK", bash('echo "[$SDK_HOME] $PATH"'), say("Done"))
    env = {"COVEY_IMAGE": own_image}

    covey("code", "shop", "LOOK", env=env)
    of_sub_run = model.requests[-1].last_result
    covey("run", "LOOK", env=env)

    assert of_sub_run.startswith("[/opt/sdk]") and "/opt/sdk/bin" in of_sub_run
    assert model.requests[-1].last_result.startswith("[] ") and "sdk" not in model.requests[-1].last_result
    assert covey("policy", "prove", "default", env=env).returncode == 0


def test_gits_ssh_addresses_become_https_where_that_is_allowed(covey):
    policy = covey.policy('sub.egress = [{ host = "git.test", ports = [22, 443] }, "ssh.test:22"]')
    urls = "ssh://git@git.test/team/dep.git git@git.test:team/dep.git git@ssh.test:dep.git"

    done = covey(
        "exec", "--policy", policy, "--", "sh", "-c", f"for u in {urls}; do git ls-remote --get-url $u; done"
    )

    assert done.stdout.split() == [*["https://git.test/team/dep.git"] * 2, "git@ssh.test:dep.git"]


def test_ssh_reaches_an_allowed_server_through_the_proxy(covey):
    heard = []
    with raw_origin(lambda sock: heard.append(sock.recv(100))) as server:
        rule = f'{{ host = "ssh.test", ports = [22], to = "127.0.0.1:{server.port}" }}'

        covey("exec", "--policy", covey.policy(f"sub.egress = [{rule}]"), "--", "ssh", "git@ssh.test")

    assert heard[0].startswith(b"SSH-2.0-")
