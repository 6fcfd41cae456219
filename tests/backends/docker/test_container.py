"""The wall, seen from inside."""

import os

import pytest

from runner.backends import directories, furnishing
from runner.backends.docker import container
from runner.backends.docker.support import EngineInfo
from runner.base.errors import SandboxError, UsageError
from runner.policy.tables import Limits
from runner.wall import mounts
from runner.wall.mounts import own_directory
from runner.wall.spec import HOME, Mount, sandbox_user
from tests.support.sandboxes import PATH, Running, containers, leftovers, run, spec_of


async def test_the_engine_holds_the_limits_and_keeps_no_log(engine):
    limits = Limits(memory=256 << 20, cpus=4000, pids=77)
    running = await Running(engine, "echo up; sleep 600", limits=limits).until_it_speaks()
    host = engine.daemon.api.inspect_container(containers(engine)[0]["Id"])["HostConfig"]
    running.stop.set()
    await running.result()
    assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (256 << 20, 256 << 20, 77)
    assert host["NanoCpus"] == engine.describe().cpus * 10**9
    assert host["LogConfig"]["Type"] == "none"


async def test_an_images_variables_volumes_and_entry_point_do_not_leak(engine, small_image):
    image = await small_image("socat grep", "ENV LEAK=1", "VOLUME /data", 'ENTRYPOINT ["/bin/false"]')
    script = "cat /proc/[0-9]*/environ | grep -ac LEAK; mkdir /data/x 2>&1 | grep -o Read-only"
    assert (await run(engine, script, image=image)).out.split() == ["0", "Read-only"]


@pytest.mark.parametrize(("runner", "inside"), [((0, 0), (61000, 61000)), ((501, 20), (501, 20))])
def test_the_sandboxs_user_is_the_runners_but_never_root(monkeypatch, runner, inside):
    monkeypatch.setattr(os, "geteuid", lambda: runner[0])
    monkeypatch.setattr(os, "getegid", lambda: runner[1])
    assert sandbox_user() == inside


# Only root can act for another uid. Anyone else's own uid is the case in question.
@pytest.mark.parametrize("user", [sandbox_user(), *([(501, 20)] if os.geteuid() == 0 else [])])
async def test_any_uid_has_a_name_a_writable_home_and_a_working_git(engine, tmp_path, monkeypatch, user):
    for module in (container, mounts, directories, furnishing):
        monkeypatch.setattr(module, "sandbox_user", lambda: user)
    home, foreign = own_directory(tmp_path / "home"), tmp_path / "foreign"
    assert os.system(f"git init -q {foreign} && chmod -R a+rX {foreign}") == 0
    result = await run(
        engine,
        "set -e; mkdir -p ~/.local/state ~/repos/mine; git status --short; id -u; whoami",
        env={"PATH": PATH, "HOME": HOME},
        work_dir=f"{HOME}/repos/shop",
        mounts=(Mount(home, HOME, writable=True), Mount(foreign, f"{HOME}/repos/shop")),
    )
    assert (result.out.split(), result.err) == ([str(user[0]), "agent"], "")
    assert {path.lstat().st_uid for path in home.rglob("*")} == {user[0]}


async def test_a_missing_mount_source_is_an_error_and_is_not_created(engine, tmp_path):
    with pytest.raises(SandboxError, match="does not exist"):
        await run(engine, "true", mounts=(Mount(tmp_path / "absent", "/mnt"),))
    assert not (tmp_path / "absent").exists()
    assert not leftovers(engine)


async def test_a_runtime_that_the_engine_lacks_is_refused_by_name(engine):
    with pytest.raises(UsageError, match="runtime absent-runtime"):
        await run(engine, "true", runtime="absent-runtime")


def test_the_runtime_that_was_asked_for_reaches_the_engine():
    config = container.container_config(
        spec_of("x", "true", runtime="runsc"), [], {"Id": "x"}, EngineInfo.parse("", {})
    )
    assert config["HostConfig"]["Runtime"] == "runsc"
