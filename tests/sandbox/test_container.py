"""The wall, seen from inside."""

import os

import pytest

from runner.errors import SandboxError, UsageError
from runner.policy.model import Limits
from runner.sandbox import container, mounts, slots
from runner.sandbox.mounts import own_directory
from runner.sandbox.spec import FILES_DIR, HOME, Mount, sandbox_user
from tests.support.sandboxes import PATH, Running, containers, leftovers, run, spec_of


async def test_a_sandbox_has_only_loopback_no_privileges_and_a_read_only_root(engine):
    result = await run(
        engine,
        """
        ls /sys/class/net -I bonding_masters; id -un; cat /proc/1/comm
        grep -E '^(CapBnd|CapEff|NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\\t'
        for place in /var/lib /run/covey /etc; do touch $place/x 2>&1 | grep -o Read-only; done
        cp /bin/echo /tmp/echo && /tmp/echo ran-from-tmp
        """,
    )
    assert result.out.split() == [
        *("lo", "agent", "docker-init"),
        *("CapEff:0000000000000000", "CapBnd:0000000000000000", "NoNewPrivs:1", "Seccomp:2"),
        *("Read-only", "Read-only", "Read-only", "ran-from-tmp"),
    ]


async def test_the_environment_is_exactly_the_specs(engine, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "1")
    env = {"A": "two\nlines = 'q' $HOME", "lower.case-name": "ü", "EMPTY": ""}
    result = await run(engine, "", argv=("/usr/bin/env", "-0"), env=env)
    assert dict(entry.split("=", 1) for entry in result.out.split("\0")[:-1]) == env


async def test_the_engine_holds_the_limits_and_keeps_no_log(engine):
    limits = Limits(memory=256 << 20, cpus=4000, pids=77)
    running = await Running(engine, "echo up; sleep 600", limits=limits).until_it_speaks()
    host = engine.daemon.api.inspect_container(containers(engine)[0]["Id"])["HostConfig"]
    running.stop.set()
    await running.result()
    assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (256 << 20, 256 << 20, 77)
    assert host["NanoCpus"] == engine.describe().cpus * 10**9
    assert host["LogConfig"]["Type"] == "none"


async def test_forks_past_the_process_limit_fail(engine):
    result = await run(engine, "for i in $(seq 60); do sleep 600 & done; echo all", limits=Limits(pids=40))
    assert "fork" in result.err
    assert "all" not in result.out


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
    for module in (container, mounts, slots):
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


async def test_files_are_readable_and_not_writable_whatever_the_umask(engine):
    files = {f"{FILES_DIR}/deep/a": b"a", "/etc/claude-code/b": b"b"}
    before = os.umask(0o077)
    try:
        result = await run(
            engine, f"for f in {' '.join(files)}; do cat $f; chmod +w $f || echo; done", files=files
        )
    finally:
        os.umask(before)
    assert result.out == "a\nb\n"


async def test_a_missing_mount_source_is_an_error_and_is_not_created(engine, tmp_path):
    with pytest.raises(SandboxError, match="does not exist"):
        await run(engine, "true", mounts=(Mount(tmp_path / "absent", "/mnt"),))
    assert not (tmp_path / "absent").exists()
    assert not leftovers(engine)


async def test_a_runtime_that_the_engine_lacks_is_refused_by_name(engine):
    with pytest.raises(UsageError, match="runtime absent-runtime"):
        await run(engine, "true", runtime="absent-runtime")


def test_the_runtime_that_was_asked_for_reaches_the_engine():
    config = container.container_config(spec_of("x", "true", runtime="runsc"), [], {"Id": "x"}, 2)
    assert config["HostConfig"]["Runtime"] == "runsc"
