"""Real clients in real containers read from hosts that want a credential."""

import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import trustme

import runner
from runner.runs import run
from tests.support.covey_fixtures import inside
from tests.support.git import git, make_repo
from tests.support.git_server import TOKEN, git_server
from tests.support.origin import http_origin
from tests.support.packages import publish_crate, publish_npm_package, publish_wheel


@pytest.fixture
def index(covey, tmp_path, monkeypatch):
    """Configures https://x.test, and gives a policy in whose `section` it is open."""
    root, authority = tmp_path / "site", trustme.CA()
    authority.cert_pem.write_to_path(covey.home / "ca.pem")
    publish_wheel(root)
    publish_crate(root)
    monkeypatch.setenv("INDEX_TOKEN", TOKEN)
    with http_origin(root, authority.issue_cert("x.test"), f"Bearer {TOKEN}") as server:

        def configure(section="sub", settings="", lent=', credential = "index"'):
            credential = '[credentials.index]\nhosts = ["x.test"]\ntoken_env = "INDEX_TOKEN"'
            covey.configure(f'ca_file = "{covey.home}/ca.pem"\n{credential}\n{settings}')
            rule = f'{{ host = "x.test", to = "127.0.0.1:{server.port}"{lent} }}'
            return covey.policy(f"[{section}]\negress = [{rule}]")

        configure.project = publish_npm_package(root)
        yield configure


@pytest.mark.more
def test_pip_uv_and_npm_install_and_never_hold_the_token(covey, index, tmp_path):
    repo = make_repo(tmp_path / "app", index.project)
    checkout = Path(covey.json("checkout", repo)["path"])
    shutil.copy(Path(sys.executable).with_name("uv"), checkout)  # The image has none.
    script = f"""
        pip install -q --index-url https://x.test/simple greet && python -c 'import greet'
        ./uv pip install -q --target by-uv -i https://x.test/simple greet && python by-uv/greet.py
        npm ci --silent --no-audit && node -e 'require("greet")'
        curl -s -o /dev/null -w '%{{http_code}}\\n' -d x https://x.test/simple/
        cat /proc/[0-9]*/environ /run/covey/files/* 2>/dev/null | grep -ac '{TOKEN[:-1]}[7]' || true
    """

    done = covey("exec", "--repo", checkout, "--policy", index(), "--", "bash", "-ec", script)

    assert done.stdout.splitlines() == ["from pip", "from pip", "from npm", "403", "0"], done.stderr
    assert subprocess.run(["grep", "-rlF", TOKEN, covey.state.root]).returncode == 1


@pytest.mark.more
def test_without_the_credential_the_same_host_refuses(covey, index):
    status = inside(covey, index(lent=""), "curl -s -o /dev/null -w '%{http_code}' https://x.test/simple/")
    assert status == "401"


@pytest.mark.more
def test_setup_can_use_a_credential_that_the_run_after_it_cannot(covey, index, tmp_path):
    repo = make_repo(tmp_path / "app.git", {"a.txt": "a"}, bare=True)
    setup = "pip install -q --index-url https://x.test/simple greet"
    policy = index("setup", f'[projects.app]\nurl = "{repo}"\nsetup = "{setup}"')

    script = "python -c 'import greet'; curl -s https://x.test/simple/ || echo closed"
    done = covey("exec", "--repo", "app", "--policy", policy, "--", "sh", "-c", script)

    assert done.stdout.splitlines() == ["from pip", "closed"], done.stderr


@pytest.mark.more
def test_git_clones_and_cannot_push(covey, image, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TOKEN", TOKEN)
    (root := tmp_path / "git").mkdir()
    with git_server(image, root, tls=True, names=["git.test"]) as server:
        _, library = server.add("lib", {"lib.txt": "shared\n"})
        server.add("vault", {"key.txt": "secret\n"})
        covey.configure(
            f'ca_file = "{server.ca_file}"\n[credentials.git]\nhosts = ["git.test"]\n'
            'paths = ["/lib.git/"]\ntoken_env = "GIT_TOKEN"\nuser = "reader"'
        )
        address = server.origin.removeprefix("https://")
        rule = f'{{ host = "git.test", to = "{address}", credential = "git", methods = ["POST"] }}'
        script = """
            git clone -q https://git.test/lib.git && cat lib/lib.txt
            git -C lib push origin HEAD:refs/heads/mine 2>&1 | grep -c 'No run pushes'
            git clone https://git.test/vault.git 2>&1 | grep -c 'not among the .paths'
        """
        said = inside(covey, covey.policy(f"[sub]\negress = [{rule}]"), script)

        assert said.split() == ["shared", "1", "1"] and git(library, "branch").split() == ["*", "main"]
        assert all(request["path"].startswith("/lib.git/") for request in server.requests())


@pytest.mark.more
@pytest.mark.parametrize("lends", [True, False])
def test_real_clients_are_answered_from_stored_downloads(covey, image, tmp_path, monkeypatch, lends):
    monkeypatch.setenv("TOKEN", TOKEN)
    (root := tmp_path / "git").mkdir()
    site, authority = tmp_path / "site", trustme.CA()
    publish_wheel(site)
    checkout = Path(covey.json("checkout", make_repo(tmp_path / "app", publish_npm_package(site)))["path"])
    shutil.copy(Path(sys.executable).with_name("uv"), checkout)
    script = f"""
        mkdir /tmp/w; cp package*.json uv /tmp/w; cd /tmp/w
        pip install -q --no-cache-dir -t by-pip -i https://x.test/simple greet && python by-pip/greet.py
        ./uv pip install -q -n --target by-uv -i https://x.test/simple greet && python by-uv/greet.py
        npm ci --silent --cache cache && node -e 'require("greet")'
        git clone -q {"git@git.test:" if lends else f"https://me:{TOKEN}@git.test/"}lib.git; cat lib/lib.txt
    """

    def said(script, prepares):
        def in_sandbox(task, spec, *rest):
            return real(task, replace(spec, prepares=prepares, downloads=tmp_path / "downloads"), *rest)

        monkeypatch.setattr(run, "_in_sandbox", in_sandbox)
        done = runner.exec(["bash", "-ec", f"exec 2>&1; {script}"], repo=checkout, policy=policy)
        return done.stdout.decode()

    real, lent = run._in_sandbox, ', credential = "both"' * lends
    with (
        git_server(image, root, tls=True, names=["git.test"]) as server,
        http_origin(site, authority.issue_cert("x.test")) as packages,
    ):
        server.add("lib", {"lib.txt": "from git\n"})
        (ca := tmp_path / "ca.pem").write_bytes(authority.cert_pem.bytes() + server.ca_file.read_bytes())
        credential = 'hosts = ["git.test", "x.test"]\ntoken_env = "TOKEN"\nuser = "reader"'
        covey.configure(f'ca_file = "{ca}"\n[credentials.both]\n{credential}')
        hosts = {"git.test": server.origin.removeprefix("https://"), "x.test": f"127.0.0.1:{packages.port}"}
        rules = ", ".join(f'{{ host = "{host}", to = "{to}"{lent} }}' for host, to in hosts.items())
        policy = covey.policy(f"[setup]\negress = [{rules}]")
        assert said(script, prepares=True) == "from pip\nfrom pip\nfrom npm\nfrom git\n"

    assert said(script, prepares=False) == "from pip\nfrom pip\nfrom npm\nfrom git\n"
    assert "not among the stored downloads" in said("curl -s https://x.test/new", prepares=False)
    assert subprocess.run(["grep", "-rlF", TOKEN, tmp_path / "downloads"]).returncode == 1


@pytest.mark.long
@pytest.mark.timeout(900)
def test_cargo_fetches_from_a_registry_that_wants_a_token(covey, index, tmp_path):
    covey.seconds = 800
    assert covey("init", env={"XDG_CONFIG_HOME": str(tmp_path)}).returncode == 0
    manifest = '[package]\nname = "a"\n[lib]\npath = "a.rs"\n[dependencies]\n'
    files = {
        "Cargo.toml": manifest + 'greet = { version = "1", registry = "corp" }',
        ".cargo/config.toml": '[registries.corp]\nindex = "sparse+https://x.test/crates/"',
    }
    repo = make_repo(tmp_path / "app.git", files, bare=True)
    policy = Path(index(settings=f'[projects.app]\nurl = "{repo}"\ntools = ["rust"]\nsetup = "cargo fetch"'))
    policy.write_text(f'extends = "{tmp_path}/covey/policy.toml"\n{policy.read_text()}')
    if own := tomllib.loads((tmp_path / "covey/covey.toml").read_text()).get("ca_file"):
        (covey.home / "ca.pem").write_text((covey.home / "ca.pem").read_text() + Path(own).read_text())

    script = "cat ~/.cargo/registry/src/*/greet-1.0.0/src/lib.rs"
    done = covey("exec", "--repo", "app", "--policy", policy, "--", "sh", "-c", script)

    assert done.stdout == "// from cargo", done.stderr
