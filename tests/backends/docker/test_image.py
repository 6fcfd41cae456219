import asyncio
import shutil
import tarfile
import uuid
from contextlib import ExitStack

import pytest

from runner.base.errors import SandboxError, UsageError
from runner.base.state import shipped
from runner.install import debian, programs, recipe
from runner.net.outbound import Outbound
from tests.support.git import write_files
from tests.support.origin import http_origin
from tests.support.sandboxes import run


async def test_the_image_has_the_tools_that_agents_expect(engine):
    script = """
        set -e; for tool in git curl rg make node npm pip ps claude; do command -v $tool; done
        echo 'int main(void) { return 0; }' | cc -xc - -o c && ./c; python -c 'import ensurepip, venv'
    """
    result = await run(engine, script)
    assert (result.code, result.err) == (0, "")


def test_an_unchanged_image_is_reused(engine, image):
    said = []
    assert engine.build_image(None, Outbound(), said.append) == image == engine.image(None).name
    assert said == []


def test_the_tag_follows_every_input(tmp_path, monkeypatch):
    tags = [recipe.image_tag(), recipe.image_tag("another base")]
    copy = shutil.copytree(shipped("images"), tmp_path / "images")
    monkeypatch.setattr(recipe, "shipped", lambda _: copy)
    assert recipe.image_tag() == tags[0]
    for_the_host = ("rattler.txt", "old-pip.txt", "packageurl.txt", "renovate.txt")
    for path in (path for path in copy.iterdir() if path.name not in for_the_host):
        path.write_text(path.read_text() + "\n")
        tags.append(recipe.image_tag())
    assert len(set(tags)) == len(tags)


def test_only_debians_own_archives_are_taken_from_the_host():
    targets = "Vendor|Vendor|http://v.test/\nDebian|Debian|http://m.test/d/\nDebian|Debian-Security|http://m.test/s/"
    assert debian.archive_sources(targets) == [
        "deb http://m.test/d/ bookworm main",
        "deb http://m.test/s/ bookworm-security main",
    ]
    assert debian.archive_sources("Ubuntu|Ubuntu|http://u.test/") == []


@pytest.fixture
def small_binary(tmp_path, monkeypatch):
    """Stands in for Claude Code's 300 MB, which would make each build slow."""
    (tmp_path / "claude").write_text("#!/bin/sh\necho added\n")
    monkeypatch.setattr(programs, "claude_code", lambda *_: tmp_path / "claude")
    monkeypatch.setattr(programs, "micromamba", lambda *_: tmp_path / "claude")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


async def test_a_users_image_gains_claude_code_and_keeps_its_tools(
    engine, small_image, small_binary, tmp_path, monkeypatch
):
    (tmp_path / "config.json").write_text('{"credsStore": "that-does-not-work"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    base = await small_image("curl git ps socat expr", "USER 1234")
    said = []
    builds = [asyncio.to_thread(engine.build_image, base, Outbound(), said.append) for _ in range(2)]
    (built,) = set(await asyncio.gather(*builds))
    try:
        assert (await run(engine, "expr 1 + 2; claude", image=built)).out.split() == ["3", "added"]
        assert sum(line.startswith("Building") for line in said) == 1
    finally:
        engine.daemon.api.remove_image(built)


async def test_an_image_without_micromamba_has_its_own_tag_and_serves_until_there_is_a_whole_one(
    engine, small_image, small_binary, monkeypatch
):
    def unreachable(*_):
        raise SandboxError("No answer.")

    base = await small_image("curl git ps socat")
    tag = recipe.image_tag(engine.image(base).id)
    monkeypatch.setattr(recipe, "image_tag", lambda *_: tag)
    with ExitStack() as images:
        with monkeypatch.context() as offline:
            offline.setattr(programs, "micromamba", unreachable)
            partial = engine.build_image(base, Outbound(), print)
            images.callback(engine.daemon.api.remove_image, partial)
        assert partial == engine.image(None).name == f"{tag}-no-micromamba"

        whole = engine.build_image(base, Outbound(), print)
        images.callback(engine.daemon.api.remove_image, whole)
        assert whole == engine.image(None).name == tag


async def test_a_package_that_cannot_be_installed_is_named(engine, small_image, small_binary, monkeypatch):
    base = await small_image("curl git ps")
    monkeypatch.setattr(debian, "host_release", lambda: "another release")
    with pytest.raises(SandboxError, match="`apt-get install socat`"):
        engine.build_image(base, Outbound(), print)
    unprepared = await run(engine, "true", image=base)
    assert unprepared.code == 125
    assert "covey image build --from" in unprepared.err


async def test_an_image_in_which_claude_code_cannot_start_fails_with_the_cause(
    engine, small_image, small_binary, tmp_path
):
    base = await small_image("curl git ps socat")
    (tmp_path / "claude").write_text("#!/bin/sh\necho 'libc is too old' >&2; exit 1\n")
    with pytest.raises(SandboxError, match="Claude Code cannot start in this image: libc is too old"):
        engine.build_image(base, Outbound(), print)


def test_an_installer_without_the_pinned_hash_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    write_files(tmp_path, {f"conda-forge/{programs.micromamba_pin()[0]}": "another file"})
    with http_origin(tmp_path) as mirror, pytest.raises(SandboxError, match="pinned hash"):
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"http://127.0.0.1:{mirror.port}")
        programs.micromamba(Outbound(), print)


def test_an_image_that_is_not_debian_is_refused(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    tarfile.open(tmp_path / "empty.tar", "w").close()
    tag = uuid.uuid4().hex
    engine.daemon.api.import_image(str(tmp_path / "empty.tar"), "covey-test", tag)
    try:
        with pytest.raises(UsageError, match="not a Debian or Ubuntu image"):
            engine.build_image(f"covey-test:{tag}", Outbound(), print)
    finally:
        engine.daemon.api.remove_image(f"covey-test:{tag}")
