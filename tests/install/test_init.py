"""The tools here read only what the test wrote, and every index is on loopback."""

import ensurepip
import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from runner.base.errors import UsageError
from runner.config.load import load_settings
from runner.install.asking import Setup
from runner.install.init import draft, policy_text, settings_text
from runner.install.package_tools import ask_tools
from runner.install.public_indexes import PublicIndexes
from runner.policy.load import load_policy
from tests.support.origin import http_origin, raw_origin

pytestmark = pytest.mark.slow

PASSWORD = "hunter2-hunter2"


PUBLIC = PublicIndexes(
    pip="https://python.test/simple",
    pip_older="https://old-python.test/",
    pip_files_host="files.python.test",
    npm="https://registry.npm.test",
    yarn_host="registry.yarn.test",
    cargo="https://crates.test/",
    go="https://proxy.go.test",
    maven="https://maven.test/maven2",
    maven_older="https://old-maven.test/maven2",
    gradle_plugins="https://plugins.gradle.test/m2/",
)


def unreachable(*_, **__):
    raise UsageError("No way out.")


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A host with an empty home and no tools. Adds a tool: the real one, or a script."""
    folder, path = tmp_path / "bin", os.environ["PATH"]
    folder.mkdir()
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "NPM_", "CARGO_", "GO", "CONDA_", "UV_", "COREPACK_")):
            monkeypatch.delenv(name)
    for name, value in {"HOME": tmp_path, "PATH": folder, "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("npm_config_globalconfig", str(tmp_path / "no-npmrc"))

    # Nothing listens there. Without it, the address of conda-forge would be fetched.
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "http://127.0.0.1:9")

    # A name would mean that a tool fell back on its public index. That must end the test before any request.
    monkeypatch.setattr("runner.install.init.resolve", pytest.fail)

    monkeypatch.setattr("runner.install.package_tools.pip_command", list)
    monkeypatch.setattr("runner.install.indexes.public_indexes", unreachable)

    def add(name, script=None):
        command = script or f'exec {shutil.which(name, path=path)} "$@"'
        (folder / name).write_text(f"#!/bin/sh\nPATH='{path}'\n{command}\n")
        (folder / name).chmod(0o755)

    return add


@pytest.fixture
def mirror(tmp_path):
    """An index for each tool, whose downloads are on a second server."""
    root = tmp_path / "mirror"
    (root / "simple/pip").mkdir(parents=True)
    with http_origin(root) as index, http_origin() as files:
        download = f"http://127.0.0.1:{files.port}"
        (root / "simple/pip/index.html").write_text(
            f'<a href="{download}/pip-1-py3-none-any.whl#sha256=0">x</a>'
        )
        (root / "ms").write_text(json.dumps({"versions": {"1": {"dist": {"tarball": f"{download}/ms.tgz"}}}}))
        (root / "config.json").write_text(json.dumps({"dl": f"{download}/crates"}))
        index.files, index.url = files, f"http://me:{PASSWORD}@127.0.0.1:{index.port}"
        yield index


def configure_pip(tools, home, url, monkeypatch):
    (home / "pip.conf").write_text(f"[global]\nindex-url = {url}/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
    # Ours is the one that Python bundles, since a virtual environment may have no pip.
    variables = f"PYTHONDONTWRITEBYTECODE= PYTHONPATH={bundled_pip(home.parent)}"
    tools("pip", f'{variables} exec {sys.executable} -m pip "$@"')


def bundled_pip(folder):
    if not (folder / "bundled-pip").exists():
        places = (sysconfig.get_config_var("WHEEL_PKG_DIR"), Path(ensurepip.__file__).with_name("_bundled"))
        wheel = next(wheel for place in places if place for wheel in Path(place).glob("pip-*.whl"))
        shutil.unpack_archive(wheel, folder / "bundled-pip", "zip")
    return folder / "bundled-pip"


def configure_npm(tools, home, url, _):
    (home / ".npmrc").write_text(f"registry={url}/\n//127.0.0.1/:_authToken={PASSWORD}\n")
    tools("npm")


def configure_cargo(tools, home, url, _):
    (home / ".cargo").mkdir()
    (home / ".cargo/config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "ours"\n[source.ours]\nregistry = "sparse+{url}/"\n'
    )
    tools("cargo", "exit 1")


@pytest.mark.parametrize("configure", [configure_pip, configure_npm, configure_cargo])
def test_init_allows_the_index_and_its_download_host_and_writes_no_credential(
    tools, mirror, tmp_path, monkeypatch, offline_covey, configure
):
    configure(tools, tmp_path, mirror.url, monkeypatch)
    done = offline_covey("init")
    assert done.status == 0, done.err
    settings = load_settings()
    policy = load_policy(settings.policy)
    assert [rule.to for rule in policy.sub.egress] == [
        f"127.0.0.1:{port}" for port in (mirror.port, mirror.files.port)
    ]
    assert policy.guard == load_policy("default").guard
    assert not any("127.0.0.1" in value for value in policy.sub.env.values())
    assert PASSWORD not in done.out + done.err + "".join(
        path.read_text() for path in settings.config.parent.iterdir()
    )
    assert not any("Authorization" in headers for _, headers in mirror.requests)


def test_conda_forge_is_opened_for_preparing_only_and_uv_keeps_its_own_index(
    tools, mirror, tmp_path, monkeypatch, offline_covey
):
    configure_pip(tools, tmp_path, mirror.url, monkeypatch)
    offline_covey("init", "--offline")
    policy = load_policy(load_settings().policy)
    assert [rule.to for rule in policy.setup.egress] == ["127.0.0.1:9"]
    assert policy.sub.env["CONDA_CHANNEL_ALIAS"] == "http://host.internal:9"
    assert "UV_DEFAULT_INDEX" not in policy.sub.env


def test_without_a_conda_on_the_host_the_address_is_learnt_from_a_library(monkeypatch, tmp_path):
    monkeypatch.delenv("CONDA_CHANNEL_ALIAS", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    (index,) = dict(ask_tools())["conda-forge"].indexes
    assert index.startswith("https://") and index.endswith("/conda-forge/")


def test_under_the_written_policy_a_sandboxs_pip_reaches_the_mirror(
    covey, tools, mirror, tmp_path, monkeypatch
):
    configure_pip(tools, tmp_path, mirror.url, monkeypatch)
    assert covey("init", "--offline").returncode == 0
    done = covey("exec", "--", "python3", "-m", "pip", "index", "versions", "pip", env={"PATH": os.defpath})
    assert "Available versions: 1" in done.stdout, done.stderr


@pytest.fixture
def written(tools, monkeypatch, offline_covey):
    """Runs `init` with PUBLIC as the public indexes, and gives each host's redirect."""
    monkeypatch.setattr("runner.install.indexes.public_indexes", lambda *_, **__: PUBLIC)

    def run():
        policy = offline_covey("init", "--offline", "--json").json["policy"]
        assert offline_covey("policy", "check", policy, "--fail-on", "low").status == 0
        assert all(rule.read_only for rule in load_policy(policy).egress("setup"))
        return {rule.host: rule.redirect for rule in load_policy(policy).sub.egress}

    return run


def test_a_host_without_any_client_gets_each_public_index_read_only(written):
    opened = ("python", "registry.npm", "crates", "proxy.go", "sum.go", "maven", "old-maven")

    assert written() == {
        **{f"{name}.test": None for name in (*opened, "plugins.gradle", "plugins-artifacts.gradle")},
        "old-python.test": "https://python.test/",
        "registry.yarn.test": "https://registry.npm.test/",
    }


def test_behind_mirrors_every_public_name_leads_to_its_mirror(written, tools, tmp_path, monkeypatch):
    configure_pip(tools, tmp_path, "https://corp.test/py", monkeypatch)
    configure_cargo(tools, tmp_path, "https://corp.test/crates", None)
    monkeypatch.setenv("npm_config_registry", "https://corp.test/npm/")

    assert {host: url for host, url in written().items() if url} == {
        **dict.fromkeys(("python.test", "old-python.test"), "https://corp.test/py/"),
        **dict.fromkeys(("registry.npm.test", "registry.yarn.test"), "https://corp.test/npm/"),
        "crates.test": "https://corp.test/crates/",
    }


@pytest.mark.parametrize("unsigned", [True, False])
def test_corepack_checks_signatures_unless_the_host_has_it_not_to(
    written, tools, tmp_path, monkeypatch, unsigned
):
    configure_npm(tools, tmp_path, "https://corp.test", None)
    if unsigned:
        monkeypatch.setenv("COREPACK_INTEGRITY_KEYS", "")

    written()

    assert load_policy(load_settings().policy).sub.env.get("COREPACK_INTEGRITY_KEYS") == (
        "0" if unsigned else None
    )


def test_the_files_that_a_python_lock_names_come_from_a_mirror_with_the_same_layout(mirror, tmp_path):
    file = f"../../packages/packages/ab/cd/{'e' * 60}/pip-1-py3-none-any.whl"
    (tmp_path / "mirror/simple/pip/index.html").write_text(f'<a href="{file}">x</a>')
    pip = Setup([f"http://127.0.0.1:{mirror.port}/simple"], files_host="files.python.test")

    found = draft([("pip", pip)], lambda _: [])

    assert found.egress["files.python.test", 443].redirect == f"http://host.internal:{mirror.port}/packages/"


def test_where_the_public_indexes_cannot_be_learnt_a_note_names_the_next_step(tools, offline_covey):
    said = offline_covey("init", "--offline").out

    assert "None is opened for pip, npm, cargo, go, maven" in said and "covey init --force" in said


def test_a_policy_of_an_earlier_init_is_told_what_it_lacks(tmp_path, offline_covey):
    (policy := tmp_path / "earlier.toml").write_text(
        'version = 1\nextends = "default"\nsub.env.npm_config_registry = "https://npm.test/"\n'
        'sub.egress = [{ host = "npm.test", ports = [443], why = "npm index" }]'
    )

    said = offline_covey("policy", "check", str(policy))

    assert said.status == 1 and "writable-index" in said.out and "read_only = true" in said.out
    assert "idle-rule" not in said.out


def test_offline_asks_no_index(tools, mirror, tmp_path, offline_covey):
    configure_cargo(tools, tmp_path, mirror.url, None)
    assert len(offline_covey("init", "--offline", "--json").json["egress"]) == 1
    assert mirror.connections == 0


def test_pip_without_configuration_names_its_default_index(tools, tmp_path, monkeypatch):
    configure_pip(tools, tmp_path, "", monkeypatch)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    setup = dict(ask_tools())["pip"]
    assert [url.startswith("https://") and url.endswith("/simple") for url in setup.indexes] == [True]


def test_cargo_and_go_are_understood_and_a_broken_tool_is_a_note(tools):
    tools("cargo", "echo 'failed to download from `https://index.test/config.json`' >&2; exit 101")
    tools("go", """echo '{"GOPROXY": "https://a.test|b.test,direct", "GOSUMDB": "sum.test+abc"}'""")
    tools("npm", "echo nonsense")
    found = draft(ask_tools(), None)
    assert [host for host, _ in found.egress] == ["index.test", "a.test", "b.test", "sum.test"]
    assert any(note.startswith("npm: It gave no answer") for note in found.notes)


def test_a_mirror_at_a_private_address_is_marked_and_a_token_in_a_path_is_left_out(tmp_path):
    urls = ["https://corp.test:8443/a1b2c3d4e5f6g7h8/npm/", "https://public.test/", "https://never.test/"]
    addresses = {"corp.test": ["10.1.2.3"], "public.test": ["8.8.8.8"], "never.test": ["224.0.0.1"]}
    found = draft(
        [("npm", Setup(others=urls, env={"npm_config_registry": urls[0], "A": urls[1]}))], addresses.get
    )
    (tmp_path / "p.toml").write_text(policy_text(found))
    sub = load_policy(tmp_path / "p.toml").sub
    assert [(rule.host, rule.ports, rule.private) for rule in sub.egress] == [
        ("corp.test", (8443,), True),
        ("public.test", (443,), False),
    ]
    assert sub.env == {"A": urls[1]}


def test_an_index_that_fails_is_a_note(mirror):
    found = draft([("go", Setup([f"http://127.0.0.1:{mirror.port}"]))], lambda _: [])
    assert len(found.egress) == 1
    assert any("it answered 404" in note for note in found.notes)


@pytest.mark.parametrize(
    ("answer", "ports", "note"),
    [
        ("302 Found\r\nLocation: http://127.0.0.1:{store}/file", 2, None),
        ("302 Found\r\nLocation: file:///a-secret", 1, "(InvalidSchema)"),
        ("401 No", 1, "it wants a credential"),
        ("nonsense a-secret", 1, "(ConnectionError)"),
    ],
)
def test_a_redirect_names_a_download_host_and_a_failure_repeats_no_url(answer, ports, note):
    def talk(sock):
        sock.recv(1 << 16)
        sock.sendall(f"HTTP/1.1 {answer.format(store=store.port)}\r\nContent-Length: 0\r\n\r\n".encode())

    with http_origin() as store, raw_origin(talk) as index:
        found = draft([("maven", Setup([f"http://127.0.0.1:{index.port}"]))], lambda _: [])

    assert [port for _, port in found.egress] == [index.port, store.port][:ports]
    assert [note in one for one in found.notes if "may be missing" in one] == ([True] if note else [])
    assert "a-secret" not in str(found.notes)


def test_nothing_is_overwritten_unasked_and_settings_are_only_added_to(tools, settings_file, offline_covey):
    settings = settings_file("# mine")
    policy = settings.with_name("policy.toml")
    assert 'policy = "policy.toml"' in offline_covey("init").out
    policy.write_text("# edited")
    assert (offline_covey("init").status, policy.read_text()) == (0, "# edited")
    assert offline_covey("init", "--force").status == 0
    assert load_policy(policy).budget.usd == 10
    assert settings.read_text().splitlines()[:2] == ["# mine", 'policy = "policy.toml"']


def test_logins_become_credentials_that_name_a_secret_and_hold_none(tools, tmp_path, monkeypatch):
    configure_pip(tools, tmp_path, f"https://me:{PASSWORD}@pip.test", monkeypatch)
    (tmp_path / ".npmrc").write_text("registry=https://npm.test/\n//npm.test/:_authToken=${NPM_TOKEN}\n")
    tools("npm")
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo/config.toml").write_text(
        '[registries.corp]\nindex = "sparse+https://cargo.test/"\n[source.crates-io]\nreplace-with = "corp"'
    )
    (tmp_path / ".cargo/credentials.toml").write_text(f'[registries.corp]\ntoken = "{PASSWORD}"')
    tools("cargo", "exit 1")
    tools("uv", "exit 1")
    for name, value in {"INDEX": "corp=https://uv.test/simple", "INDEX_CORP_PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"UV_{name}", value)
    monkeypatch.setenv("NPM_TOKEN", PASSWORD)

    found = draft(ask_tools(offline=True), None)
    (tmp_path / "policy.toml").write_text(policy_text(found))
    (tmp_path / "covey.toml").write_text(settings_text(found))

    credentials = load_settings(tmp_path / "covey.toml").credentials
    assert {one.hosts[0]: (one.token_env, one.user) for one in credentials.values()} == {
        "pip.test": ("PIP_TEST_TOKEN", "me"),
        "uv.test": ("UV_INDEX_CORP_PASSWORD", "__token__"),
        "npm.test": ("NPM_TOKEN", None),
        "cargo.test": ("CARGO_TEST_TOKEN", None),
    }
    assert {rule.credential for rule in load_policy(str(tmp_path / "policy.toml")).sub.egress} == set(
        credentials
    )
    assert PASSWORD not in policy_text(found) + settings_text(found) + "".join(found.notes)
    assert any("PIP_TEST_TOKEN" in note for note in found.notes)


@pytest.mark.parametrize("login", ["tokenvalue:x-oauth-basic", "tokenvalue", "tokenvalue0123456789abcdef:x"])
def test_a_token_in_the_place_of_a_name_is_not_copied(tools, tmp_path, monkeypatch, login):
    tools("uv", "exit 1")
    (file := Path(os.environ["XDG_CONFIG_HOME"], "uv/uv.toml")).parent.mkdir(parents=True)
    file.write_text(f'index-url = "https://{login}@uv.test/simple"')

    found = draft(ask_tools(offline=True), None)

    assert "UV_TEST_TOKEN" in settings_text(found)
    assert "tokenvalue" not in policy_text(found) + settings_text(found) + "".join(found.notes)


@pytest.fixture
def git_logins(tools, tmp_path, monkeypatch):
    tools("git")
    (file := tmp_path / ".gitconfig").write_text(
        '[credential "https://named.test/team"]\nusername = pat\n'
        f'[url "https://ci:{PASSWORD}@rewritten.test/"]\ninsteadOf = https://rewritten.test/\n'
        f'[http "https://header.test/"]\nextraHeader = Authorization: Bearer {PASSWORD}\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(file))
    (tmp_path / ".git-credentials").write_text(f"https://me:{PASSWORD}@stored.test:8443\r\nnonsense\r\n")


def test_a_git_login_is_pointed_out_and_opens_nothing(git_logins, offline_covey):
    said = offline_covey("init", "--offline", "--json").json

    assert said["egress"] == [] and PASSWORD not in str(said)
    for host in ("named.test", "rewritten.test", "header.test", "stored.test:8443"):
        assert f"--git https://{host}/GROUP/" in "".join(said["notes"])


def test_a_named_git_host_gets_a_credential_for_those_paths_alone(git_logins, offline_covey):
    wanted = ["named.test/team", "stored.test:8443/a/", "stored.test:8443/b/lib.git", "new.test/c/"]

    said = offline_covey("init", "--offline", "--json", *(f"--git=https://{url}" for url in wanted)).json

    credentials = load_settings(Path(said["settings"])).credentials
    assert {one.hosts[0]: (one.user, one.paths) for one in credentials.values()} == {
        "named.test": ("pat", ("/team/",)),
        "stored.test": ("me", ("/a/", "/b/lib.git/")),
        "new.test": ("oauth2", ("/c/",)),
    }
    rules = load_policy(said["policy"]).sub.egress
    assert [(rule.credential, *rule.ports) for rule in rules] == [
        *zip(credentials, (443, 8443, 443), strict=True)
    ]
    assert PASSWORD not in f"{said}{Path(said['settings']).read_text()}{Path(said['policy']).read_text()}"


@pytest.mark.parametrize(
    "url", ["https://git.test/", f"http://me:{PASSWORD}@git.test/a", "git@git.test:a", "https://git.test/../"]
)
def test_a_git_host_without_https_and_a_path_is_refused(git_logins, offline_covey, url):
    refused = offline_covey("init", "--offline", "--git", url)

    assert refused.status == 2 and "Give an https URL with a path" in refused.err
    assert PASSWORD not in refused.err
