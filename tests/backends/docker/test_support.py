"""Which engine is used, and what is said of one that cannot be."""

import hashlib
import json
from dataclasses import replace

import pytest

from runner.backends.docker.backend import DockerBackend
from runner.backends.docker.daemon import engine_address
from runner.backends.docker.support import EngineInfo, engine_problem, remote_problem
from runner.base.errors import UsageError
from tests.support.sandboxes import leftovers, run

INFO = {
    "KernelVersion": "6.1.0",
    "OperatingSystem": "Debian GNU/Linux 12 (bookworm)",
    "SecurityOptions": ["name=apparmor", "name=seccomp,profile=builtin"],
    "MemoryLimit": True,
    "CpuCfsQuota": True,
    "PidsLimit": True,
}


def problem(changes, enforcing=False):
    return engine_problem(EngineInfo.parse("unix:///s", INFO | changes), "6.1.0", enforcing)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}, "rootless"),
        ({"SecurityOptions": ["name=userns"]}, "userns-remap"),
        ({"SecurityOptions": ["name=selinux"]}, "SELinux"),
        ({"BuildahVersion": "1.33"}, "Podman"),
        ({"OperatingSystem": "Docker Desktop", "KernelVersion": "6.6-linuxkit"}, "Docker Desktop"),
        ({"KernelVersion": "5.15.0"}, "remote"),
        ({"MemoryLimit": False}, "cannot enforce memory limits"),
    ],
)
def test_an_unsupported_engine_is_named_by_its_cause(changes, cause):
    assert cause in problem(changes, enforcing=True)


def test_selinux_matters_only_where_it_is_enforced_on_containers():
    assert problem({}, enforcing=True) is None
    assert problem({"SecurityOptions": ["name=selinux"]}, enforcing=False) is None


@pytest.mark.parametrize(
    "address", ["tcp://engine.test:2376", "ssh://me:secret@engine.test", "engine.test:2375"]
)
def test_a_remote_address_is_named_as_the_cause_but_not_repeated(address):
    assert "remote" in remote_problem(address)
    assert "engine.test" not in remote_problem(address)


async def test_a_run_names_the_cause_too(engine, monkeypatch):
    rootless = replace(engine.describe(), security=("rootless",))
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
