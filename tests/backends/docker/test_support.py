"""Which engine is used, and what is said of one that cannot be."""

import hashlib
import json
import socket
from dataclasses import replace

import pytest

from runner.backends.docker import daemon
from runner.backends.docker.backend import DockerBackend
from runner.backends.docker.daemon import engine_address
from runner.backends.docker.support import EngineInfo, Host, engine_problem, remote_problem, runtime_problem
from runner.base.errors import SandboxError, UsageError
from tests.support.sandboxes import Running, leftovers, run

INFO = {
    "KernelVersion": "6.1.0",
    "OperatingSystem": "Debian GNU/Linux 12 (bookworm)",
    "SecurityOptions": ["name=apparmor", "name=seccomp,profile=builtin"],
    "MemoryLimit": True,
    "CpuCfsQuota": True,
    "PidsLimit": True,
}


ROOTLESS = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}
PODMAN = {"BuildahVersion": "1.33", "Runtimes": {"runsc": {}}}
DESKTOP = {"OperatingSystem": "Docker Desktop"}
SNAP = {"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}


def problem(changes, **host):
    return engine_problem(EngineInfo.parse("unix:///s", INFO | changes), Host("6.1.0", **host))


@pytest.mark.parametrize(
    ("changes", "host", "cause"),
    [
        (ROOTLESS, {"user": "other"}, "rootlesskit covey"),
        (PODMAN | {"Rootless": True}, {"user": "root"}, "as its user"),
        ({"SecurityOptions": ["name=userns"]}, {}, "userns-remap"),
        (DESKTOP, {}, "docker compose"),
        ({"KernelVersion": "5.15.0"}, {}, "remote"),
        (SNAP, {}, "is a snap"),
    ],
)
def test_an_unsupported_engine_is_named_by_its_cause(changes, host, cause):
    assert cause in problem(changes, **host)


@pytest.mark.parametrize(
    ("changes", "host"),
    [
        ({"SecurityOptions": ["name=selinux"]}, {}),
        (ROOTLESS, {"user": "namespaced root"}),
        (PODMAN | {"Rootless": True}, {"user": "other"}),
        (DESKTOP, {"is_engines_container": True}),
        (SNAP, {"state_in_home": True}),
    ],
)
def test_the_same_engine_can_be_used_from_the_right_place(changes, host):
    assert problem(changes, **host) is None


def test_podman_is_not_believed_about_gvisor():
    assert "ignores" in runtime_problem(EngineInfo.parse("unix:///s", INFO | PODMAN), "runsc")


@pytest.mark.parametrize(
    ("dropped", "cause"),
    [("PidsLimit", "limit on pids"), ("NanoCpus", "limit on cpus"), ("Runtime", "gVisor")],
)
async def test_what_an_engine_claims_and_ignores_is_seen_from_inside(engine, monkeypatch, dropped, cause):
    create, info = engine.daemon.create, replace(engine.describe(), runtimes=("runc", "runsc"))
    monkeypatch.setattr(engine, "describe", lambda: info)

    def ignoring(name, config):
        del config["HostConfig"][dropped]
        return create(name, config)

    monkeypatch.setattr(engine.daemon, "create", ignoring)
    running = Running(engine, "echo ran", runtime="runsc" if dropped == "Runtime" else "runc")
    with pytest.raises(SandboxError, match=cause):
        await running.result()
    assert not running.out.data and not leftovers(engine)


@pytest.mark.parametrize(
    "address", ["tcp://engine.test:2376", "ssh://me:secret@engine.test", "engine.test:2375"]
)
def test_a_remote_address_is_named_as_the_cause_but_not_repeated(address):
    assert "remote" in remote_problem(address)
    assert "engine.test" not in remote_problem(address)


async def test_a_run_names_the_cause_too(engine, monkeypatch):
    rootless = replace(engine.describe(), is_rootless=True)
    monkeypatch.setattr(engine, "describe", lambda: rootless)
    with pytest.raises(UsageError, match="rootless"):
        await run(engine, "true")
    assert not leftovers(engine)


def test_a_missing_engine_or_image_gets_the_next_step(engine, tmp_path_factory, monkeypatch):
    for name in ("absent:1", "Not A Name"):
        with pytest.raises(UsageError, match="covey image build"):
            engine.image(name)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.mktemp('e')}/absent")
    with pytest.raises(UsageError, match=r"No Docker engine answers at .*absent\. Install"):
        DockerBackend(engine.state).image(None)


async def test_the_active_context_is_used_unless_docker_host_is_set(engine, tmp_path_factory, monkeypatch):
    config, real = tmp_path_factory.mktemp("d"), engine.describe().address
    (config / "s").symlink_to(real.removeprefix("unix://"))
    meta = config / "contexts" / "meta" / hashlib.sha256(b"other").hexdigest()
    meta.mkdir(parents=True)
    endpoints = {"docker": {"Host": f"unix://{config}/s", "SkipTLSVerify": False}}
    (meta / "meta.json").write_text(json.dumps({"Name": "other", "Metadata": {}, "Endpoints": endpoints}))
    (config / "config.json").write_text('{"currentContext": "other"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(config))
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    assert engine_address() == real

    monkeypatch.delenv("DOCKER_HOST")
    through_context = DockerBackend(engine.state)
    assert through_context.describe().address == f"unix://{config}/s"
    assert (await run(through_context, "echo there")).out == "there\n"

    monkeypatch.setenv("DOCKER_CONTEXT", "absent")
    with pytest.raises(UsageError, match="context 'absent'"):
        engine_address()


def test_a_usual_socket_that_refuses_is_not_swapped_for_the_next(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("e")
    system, own = f"unix://{folder}/system", f"unix://{folder}/docker.sock"
    monkeypatch.setattr(daemon, "DEFAULT_ADDRESS", system)
    monkeypatch.setattr(daemon, "_ROOT_PODMAN", f"unix://{folder}/absent")
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_RUNTIME_DIR", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(folder))

    with socket.create_server(f"{folder}/docker.sock", family=socket.AF_UNIX):
        assert daemon.Daemon().address == own
        socket.create_server(f"{folder}/system", family=socket.AF_UNIX).close()
        with pytest.raises(UsageError, match=f"answers at {system}.*set DOCKER_HOST={own}"):
            daemon.Daemon().describe()
