"""Real clients in real containers, through the proxy to servers on the host's loopback."""

import base64
import ssl

import pytest
import trustme

from runner.app import App
from runner.config.load import load_settings
from runner.config.reserved import PROXY_PORT
from runner.runs.spec import Command
from runner.store.task_request import TaskRequest
from runner.tasks.command import Exec
from runner.tasks.lifecycle import Driver
from runner.wall.clients import JAVA_TRUST_STORE
from runner.wall.egress.route import SystemResolver
from tests.support.covey_fixtures import decisions, inside
from tests.support.git import git, make_repo, write_files
from tests.support.origin import Names, company_proxy, http_origin
from tests.support.packages import publish_npm_package, publish_wheel
from tests.support.sandboxes import Capture


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def site(tmp_path, authority):
    """x.test, with and without TLS."""
    root = tmp_path / "site"
    write_files(root, {"hello": "hello"})
    with http_origin(root) as plain, http_origin(root, authority.issue_cert("x.test")) as secure:
        yield root, plain, secure


@pytest.fixture
def policy(covey, site, authority):
    _, plain, secure = site
    authority.cert_pem.write_to_path(covey.home / "ca.pem")
    covey.configure(f'ca_file = "{covey.home}/ca.pem"')
    return covey.policy(f"""[sub]
egress = [
  {{ host = "x.test", ports = [80], to = "127.0.0.1:{plain.port}" }},
  {{ host = "x.test", ports = [443], to = "127.0.0.1:{secure.port}" }},
]
""")


def test_curl_wget_urllib_and_nodes_fetch_use_the_proxy_and_trust_the_operators_ca(covey, policy):
    said = inside(
        covey,
        policy,
        """
        for url in http://x.test/hello https://x.test/hello; do
            curl -fsS $url; echo
            wget -qO- $url; echo
            python -c "import urllib.request as r; print(r.urlopen('$url').read().decode())"
            node -e "fetch('$url').then(r => r.text()).then(console.log)"
        done
        node -e "
            const server = require('http').createServer((_, r) => r.end('own'));
            server.listen(0, '127.0.0.1', async () => {
                console.log(await (await fetch('http://127.0.0.1:' + server.address().port)).text());
                await fetch('https://y.test/').catch(error => console.log(error.cause.message));
                process.exit();
            })"
        """,
    ).splitlines()
    assert said[:9] == ["hello"] * 8 + ["own"]
    assert "403" in said[9]


def test_a_jvm_is_told_of_the_proxy_and_of_a_trust_store_with_the_operators_ca(covey, policy, authority):
    options, store = inside(covey, policy, f"echo $JAVA_TOOL_OPTIONS; base64 -w0 {JAVA_TRUST_STORE}").split(
        "\n"
    )
    assert set(options.split()) >= {
        *(f"-D{scheme}.proxyHost=127.0.0.1" for scheme in ("http", "https")),
        *(f"-D{scheme}.proxyPort={PROXY_PORT}" for scheme in ("http", "https")),
        f"-Djavax.net.ssl.trustStore={JAVA_TRUST_STORE}",
    }
    assert base64.b64decode(store).startswith(bytes.fromhex("feedfeed"))
    assert ssl.PEM_cert_to_DER_cert(authority.cert_pem.bytes().decode()) in base64.b64decode(store)


def test_git_clone_npm_ci_and_pip_install_work_through_the_proxy(covey, policy, site):
    root = site[0]
    publish_wheel(root)
    git(make_repo(root / "app.git", publish_npm_package(root), bare=True), "update-server-info")
    said = inside(
        covey,
        policy,
        """
        git clone -q https://x.test/app.git && cd app
        npm ci --registry https://x.test --no-audit --no-update-notifier >&2
        node -e "require('greet')"
        pip install -q --disable-pip-version-check --index-url https://x.test/simple --target . greet
        python -m greet
        """,
    )
    assert said.splitlines() == ["from npm", "from pip"]
    assert {(event["host"], event["allowed"]) for event in decisions(covey)} == {("x.test", True)}


def test_a_real_client_that_names_another_server_in_its_hello_is_refused(covey, policy, site):
    said = inside(
        covey, policy, "curl -sSk --connect-to y.test:443:x.test:443 https://y.test/hello 2>&1 || :"
    )
    assert "access denied" in said
    assert site[2].requests == []


async def run_in_this_process(policy, script):
    output = Capture()
    work = Exec(Command(("sh", "-c", script), stdout=output))
    await Driver(load_settings(), App().backend).start(TaskRequest("exec", script, policy=policy), work)
    return output.data.decode()


async def test_a_company_proxy_is_chained_and_its_credentials_stay_on_the_host(
    covey, site, authority, monkeypatch
):
    # As on many such hosts, no outside name has an address.
    monkeypatch.setattr(SystemResolver, "__call__", lambda _, host: Names()(host))
    token = base64.b64encode(b"ann:hunter2").decode()
    authority.cert_pem.write_to_path(covey.home / "ca.pem")
    covey.configure(f'ca_file = "{covey.home}/ca.pem"')
    with company_proxy({"x.test:80": site[1].port, "x.test:443": site[2].port}, token) as company:
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:hunter2@127.0.0.1:{company.port}")
        script = "curl -sS http://x.test/hello https://x.test/hello http://y.test/; env; cat /proc/1/cmdline"
        said = await run_in_this_process(covey.policy('sub.egress = ["x.test"]'), script)
    assert said.startswith("hellohellocovey: y.test:80 is not on this run's allowlist")
    assert [head.split()[1] for head in company.requests] == ["http://x.test/hello", "x.test:443"]
    kept = said + "".join(path.read_text() for path in covey.state.tasks.glob("*/*.jsonl"))
    assert "hunter2" not in kept
    assert token not in kept


def test_explain_agrees_with_the_live_proxy(covey):
    with http_origin() as origin, http_origin() as service:
        covey.configure(f"service.port = {service.port}")
        policy = covey.policy(f"""[sub]
egress = [
  {{ host = "*.x.test", to = "127.0.0.1:{origin.port}" }},
  {{ host = "Bücher.test", ports = [8080], to = "127.0.0.1:{origin.port}" }},
  {{ host = "own.x.test", to = "127.0.0.1:{service.port}" }},
  {{ host = "127.0.0.1", ports = [{origin.port}], private = true }},
]
""")
        targets = [
            "A.b.X.test.:443",
            "xn--bcher-kva.test:8080",
            f"127.1:{origin.port}",
            "x.test:443",
            "a.x.test:22",
            "evilx.test:80",
            "own.x.test:80",
        ]
        send = f"socat -t 30 - TCP:127.0.0.1:{PROXY_PORT}"
        ask = rf"printf 'CONNECT %s HTTP/1.0\r\n\r\n' $t | {send} | sed -n 1p"
        said = inside(covey, policy, f"for t in {' '.join(targets)}; do {ask}; done")
        explained = [covey.json("policy", "explain", policy, target)["decision"] for target in targets]
    live = [{"200": "allow", "403": "deny"}[line.split()[1]] for line in said.splitlines()]
    assert live == explained == ["allow"] * 3 + ["deny"] * 4
