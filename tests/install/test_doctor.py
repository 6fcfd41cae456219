import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("state", "image")


def covey(*arguments):
    return subprocess.run(
        [Path(sys.executable).with_name("covey"), *arguments], capture_output=True, text=True
    )


def doctor():
    done = covey("doctor", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report["ok"], {check["name"]: (check["status"], check["detail"]) for check in report["checks"]}


def test_a_sound_host_passes_with_a_real_sandbox(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key")
    passed, checks = doctor()
    assert passed
    assert "(Claude Code)" in checks["sandbox"][1]


def test_without_a_model_credential_it_fails_as_the_service_would_not_start():
    passed, checks = doctor()
    assert not passed
    assert {name for name, (status, _) in checks.items() if status == "failed"} == {"credential"}


def test_faults_are_listed_together_and_the_key_is_never_shown(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "never-print-this")
    monkeypatch.setenv("COVEY_IMAGE", "absent:1")
    monkeypatch.setenv("COVEY_MIN_FREE_DISK", str(1 << 60))
    passed, checks = doctor()
    assert not passed
    assert {name for name, (status, _) in checks.items() if status == "failed"} == {"disk", "image"}
    assert checks["credential"] == ("ok", "set: ANTHROPIC_API_KEY")
    assert "never-print-this" not in str(checks)


def test_a_missing_engine_is_the_last_word_on_sandboxes(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.mktemp('e')}/absent")
    _, checks = doctor()
    assert checks["engine"][0] == "failed"
    assert not {"image", "sandbox"} & set(checks)


@pytest.mark.parametrize(
    ("settings", "key", "named"),
    [
        ('prices = "absent.toml"', "a-key", "absent.toml"),
        ('[projects.shop]\nurl = "https://git.test/a/b.git"\ntoken_env = "UNSET_TOKEN"', "", "UNSET_TOKEN"),
    ],
)
def test_what_would_hold_a_task_in_the_service_fails(monkeypatch, tmp_path, settings, key, named):
    (tmp_path / "covey.toml").write_text(settings)
    monkeypatch.setenv("COVEY_CONFIG", str(tmp_path / "covey.toml"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    passed, checks = doctor()
    assert not passed and checks["agents"][0] == "failed" and named in checks["agents"][1]


def test_an_unknown_project_is_wrong_usage():
    done = covey("doctor", "--project", "absent")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no project 'absent'" in done.stderr


def test_image_build_prints_the_tag(image):
    assert json.loads(covey("image", "build", "--json").stdout) == {"image": image}
