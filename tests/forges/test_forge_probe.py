import pytest

from runner.forges.probe import probe_project
from tests.support.forge_agent import settings_with
from tests.support.forge_fixtures import only_gitlab
from tests.support.forge_server import Reply
from tests.support.git import make_repo


@pytest.fixture
def failures(forge_agent, forge_project):
    def probe(**project):
        forge_agent.configure(**project)
        findings = probe_project(forge_agent.settings, forge_agent.settings.projects["shop"])
        return {name: detail for name, passed, detail in findings if not passed}

    return probe


@only_gitlab
def test_doctor_passes_a_working_project_and_only_reads(covey, forge, forge_project):
    covey.configure(forge_project)
    done = covey("doctor", "--project", "shop")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "default branch main" in done.stdout and "as covey-bot" in done.stdout
    assert {call.method for call in forge.calls} == {"GET"}


def test_a_project_without_a_forge_needs_no_token(tmp_path):
    settings = settings_with(tmp_path, projects={"shop": {"url": str(make_repo(tmp_path / "r", {"a": ""}))}})
    findings = probe_project(settings, settings.projects["shop"])
    assert [(name, passed) for name, passed, _ in findings] == [("credentials", True), ("git", True)]


def test_a_token_with_too_few_rights_is_named(forge, failures):
    assert failures() == {}
    forge.fail("GET", "/issues$", Reply(403, {"message": "Forbidden"}))
    assert "scopes" in failures()["issues"]
    forge.can_push = False
    assert "not push" in failures()["API"]


@only_gitlab
def test_each_wrong_setting_fails_its_own_check(forge, failures, tmp_path, monkeypatch):
    (tmp_path / "ca.pem").write_text("not a certificate")
    assert "token_env or token_file" in failures(token_env=None)["credentials"]
    assert "UNSET_TOKEN" in failures(token_env="UNSET_TOKEN")["credentials"]
    assert "ssh_key" in failures(ssh_key=tmp_path / "absent")["credentials"]
    assert "PEM" in failures(ca_file=tmp_path / "ca.pem")["CA"]
    assert list(failures(api_url=f"{forge.origin}/lab/api/v4")) == ["API"]
    monkeypatch.setenv("SHOP_TOKEN", "expired-token")
    failed = failures()
    assert list(failed) == ["git", "API"]
    assert "401" in failed["API"]


def test_a_gitea_is_not_passed_as_github(forge, forge_agent, forge_project):
    forge_agent.configure(forge="github", api_url=f"{forge.origin}/api/v1")
    name, passed, detail = probe_project(forge_agent.settings, forge_agent.settings.project("shop"))[-1]
    assert (name, passed) == ("API", False) and 'forge = "gitea"' in detail
