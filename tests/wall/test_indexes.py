"""The host's indexes reach a sub-run as files, below all that its project says."""

import subprocess

import pytest

from runner.policy.tables import EgressRule, SubPolicy
from runner.wall.clients import jdk_files
from runner.wall.indexes import LOWERED, client_setup
from runner.wall.spec import FILES_DIR, HOME, Mount

MIRROR = "https://mirror.test/simple"


@pytest.mark.parametrize("name", sorted(LOWERED))
def test_an_index_of_the_policy_is_no_variable_and_the_projects_own_stays_one(name):
    rules = SubPolicy(env={name: MIRROR})

    assert name not in client_setup("sub", rules, {}).env
    assert MIRROR.encode() in b"".join(client_setup("sub", rules, {}).files.values())
    assert client_setup("sub", rules, {name: "own"}).env[name].split(",")[0] == "own"


def test_the_private_modules_of_the_host_and_of_the_project_are_both_private():
    rules = SubPolicy(env={"GOPRIVATE": "host.test", "GONOSUMDB": "host.test"})

    setup = client_setup("sub", rules, {"GOPRIVATE": "own.test"})

    assert setup.env["GOPRIVATE"] == "own.test,host.test"
    assert "GONOSUMDB" not in setup.env and b"GONOSUMDB" not in setup.files[f"{FILES_DIR}/go.env"]


def test_what_a_project_wrote_for_go_outlasts_a_change_of_the_hosts_proxy(tmp_path):
    def start(proxy, then):
        setup = client_setup("sub", SubPolicy(env={"GOPROXY": proxy}), {})
        (tmp_path / "go.env").write_bytes(setup.files[f"{FILES_DIR}/go.env"])
        argv = [word.replace(FILES_DIR, str(tmp_path)).replace(HOME, str(tmp_path)) for word in setup.start]
        return subprocess.check_output([*argv, "/bin/sh", "-c", then], env={"HOME": str(tmp_path)}, text=True)

    start("https://old.test", "echo GOPRIVATE=own.test >>~/.config/go/env")

    assert (
        start("https://new.test", "cat ~/.config/go/env") == "GOPROXY=https://new.test\nGOPRIVATE=own.test\n"
    )


@pytest.mark.parametrize("redirected", [True, False])
def test_uv_is_configured_only_where_no_redirect_leads_it_to_the_mirror(redirected):
    alias = EgressRule(host="public.test", read_only=True, redirect="https://mirror.test/")
    rules = SubPolicy(env={"PIP_INDEX_URL": MIRROR}, egress=(alias,) * redirected)

    setup = client_setup("sub", rules, {"UV_DEFAULT_INDEX": MIRROR})

    assert "UV_DEFAULT_INDEX" not in setup.env
    assert any(name.endswith("uv.toml") for name in setup.files) != redirected


@pytest.mark.parametrize(
    ("lines", "configured"), [("six-i", True), ("\ufeff-i https://own.test\r\nsix", False)]
)
def test_uv_gets_no_index_that_would_win_over_that_of_a_requirements_file(tmp_path, lines, configured):
    (tmp_path / "requirements.txt").write_text(lines)
    setup = client_setup("sub", SubPolicy(env={"UV_DEFAULT_INDEX": MIRROR}), {})

    said = subprocess.check_output([*setup.start, "printenv", "XDG_CONFIG_DIRS"], cwd=tmp_path, env=setup.env)

    assert (FILES_DIR.encode() in said) == configured


@pytest.mark.parametrize(
    ("npmrc", "configured"),
    [("@team:registry=https://own.test", True), ("registry = https://own.test", False)],
)
def test_bun_gets_no_registry_that_would_win_over_that_of_an_npmrc(tmp_path, npmrc, configured):
    (tmp_path / "web").mkdir()
    (tmp_path / "web/.npmrc").write_text(npmrc)
    setup = client_setup("sub", SubPolicy(env={"npm_config_registry": MIRROR}), {})

    subprocess.run([*setup.start, "true"], cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)

    assert (tmp_path / ".bunfig.toml").is_symlink() == configured


@pytest.mark.parametrize(("linked", "replaced"), [(False, 2), (True, 0)])
def test_only_the_real_files_of_a_mounted_jdk_are_replaced(tmp_path, linked, replaced):
    for name in ("real/conf/net.properties", "real/lib/security/cacerts"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("real")

    files = jdk_files(b"no certificate", "/opt/link" if linked else "/opt/real", [Mount(tmp_path, "/opt")])

    assert len(files) == replaced
