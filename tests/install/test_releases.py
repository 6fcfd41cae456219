"""The registry is on loopback. Its releases are small scripts."""

import base64
import hashlib
import io
import json
import tarfile
from http.server import BaseHTTPRequestHandler

import pytest

from runner.base.errors import DamagedError, SandboxError, UsageError
from runner.claude.release import PINNED, Choice, Release, describe, read_choice
from runner.diagnosis.switch import needs_test
from runner.install.releases import find_release, program_of
from runner.net.outbound import Outbound
from tests.support.origin import serving

NEXT = "99.0.0"


def package(script):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        entry = tarfile.TarInfo("package/claude")
        entry.size = len(script)
        tar.addfile(entry, io.BytesIO(script.encode()))
    return packed.getvalue()


@pytest.fixture
def publish(monkeypatch, tmp_path):
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(files["package" if self.path.endswith(f"-{NEXT}.tgz") else "list"])

        def log_message(self, *_):
            pass

    def put(script, served=None):
        digest = base64.b64encode(hashlib.sha512(packed := package(script)).digest()).decode()
        versions = {NEXT: {"dist": {"integrity": f"sha512-{digest}"}}}
        files["list"] = json.dumps({"dist-tags": {"latest": NEXT}, "versions": versions}).encode()
        files["package"] = served or packed

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with serving(Handler) as server:
        monkeypatch.setenv("npm_config_registry", f"http://127.0.0.1:{server.server_address[1]}")
        yield put


@pytest.mark.parametrize("wanted", ["", "2.1", "../x", "2.1.3;id", "٢.١.٣", "98.0.0", "stable"])
def test_a_release_that_does_not_exist_is_wrong_usage(publish, wanted):
    publish("")
    with pytest.raises(UsageError, match="number"):
        find_release(wanted, Outbound())


def test_a_package_without_the_registrys_hash_is_refused(publish, tmp_path):
    publish("good", served=package("other"))
    with pytest.raises(SandboxError, match="hash"):
        program_of(find_release("latest", Outbound()), tmp_path, Outbound(), print)


def test_a_half_written_package_in_the_cache_is_fetched_again(publish, tmp_path):
    publish("good")
    release = find_release(f"v{NEXT}", Outbound())
    program_of(release, tmp_path, Outbound(), print)
    next(tmp_path.glob("cache/covey/*.tgz")).write_bytes(b"")
    assert program_of(release, tmp_path, Outbound(), print).read_text() == "good"


@pytest.mark.parametrize(
    ("chosen", "pin", "used", "said"),
    [
        ("2.1.9", PINNED, "2.1.9", "chosen in place"),
        ("2.1.99", "2.1.9", PINNED, "overtaken the chosen 2.1.99"),
        (NEXT, "2.1.9", NEXT, "chosen in place"),
    ],
)
def test_an_upgrade_keeps_a_choice_only_while_it_is_ahead_of_the_pin(state, chosen, pin, used, said):
    Choice(Release(chosen, "sha512-x"), pin, "an older build").save(state)
    choice = read_choice(state)
    assert (choice.release.number, needs_test(choice)) == (used, used != PINNED)
    assert said in describe(choice)


def test_a_damaged_choice_says_how_to_replace_it(state):
    (state.root / "claude-code.json").write_text("{")
    with pytest.raises(DamagedError, match="--claude-code pinned"):
        read_choice(state)


@pytest.mark.more
def test_a_release_that_breaks_a_fact_is_named_and_changes_nothing(covey, publish, engine):
    publish("#!/bin/sh\n[ $1 = --version ] || { echo unknown option $1 >&2; exit 1; }")
    done = covey("image", "build", "--claude-code", "latest")
    assert done.returncode and "the runner's flags" in done.stderr and "unknown option" in done.stderr
    assert read_choice(covey.state) is None
    assert not engine.daemon.api.images(filters={"label": f"covey.claude-code={NEXT}"})


@pytest.mark.more
def test_the_pinned_release_passes_the_self_test(covey, image):
    assert covey.json("image", "build", "--claude-code", PINNED) == {"image": image}
    assert covey.json("audit")["claude_code"] == f"{PINNED}, the pinned release"


@pytest.mark.more
def test_a_choice_is_laid_over_any_image_until_it_is_taken_back(covey, publish, engine):
    publish("#!/bin/sh\necho the next one")
    Choice(find_release("latest", Outbound()), PINNED, "").save(covey.state)
    try:
        assert covey("exec", "--", "claude").stdout == "the next one\n"
        assert covey("image", "build", "--claude-code", "pinned").returncode == 0
        assert PINNED in covey("exec", "--", "claude", "--version").stdout
    finally:
        for made in engine.daemon.api.images(filters={"label": f"covey.claude-code={NEXT}"}):
            engine.daemon.api.remove_image(made["Id"])
