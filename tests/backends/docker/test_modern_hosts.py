"""Podman on version 2 of the control groups, an engine that is busy copying, and SELinux."""

import asyncio
import json
import os
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from runner.backends.docker import daemon, labels
from runner.backends.docker.backend import DockerBackend
from runner.backends.docker.container import container_config
from runner.backends.docker.labels import Labels
from runner.backends.docker.selinux import obstacle_of
from runner.backends.docker.support import EngineInfo
from runner.base.errors import SandboxError
from runner.base.state import StateDir
from runner.wall.confinement import require_confined
from runner.wall.spec import Mount
from tests.support.sandboxes import Running, eventually, run, spec_of

PODMAN = {
    "BuildahVersion": "1.39",
    "CgroupVersion": "2",
    "Rootless": True,
    "KernelVersion": os.uname().release,
    "NCPU": 8,
    "MemoryLimit": True,
    "CpuCfsQuota": False,
    "PidsLimit": True,
}


class Podman(socketserver.ThreadingUnixStreamServer):
    """Makes a container only once `copied` is set."""

    daemon_threads = True
    controllers = ("cpu", "memory", "pids")

    def __init__(self, path):
        self.copied, self.asked = threading.Event(), []
        super().__init__(str(path), Handler)


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(self.path)
        if "/create" in self.path:
            self.server.copied.wait(60)
        host = {"host": {"cgroupControllers": self.server.controllers}}
        said = {"/info": PODMAN, "/v4.0.0/libpod/info": host}.get(self.path, {"Id": "made"})
        self.wfile.write(f"HTTP/1.0 200 OK\r\nLibpod-Api-Version: 5.4.2\r\n\r\n{json.dumps(said)}".encode())

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def podman(tmp_path_factory, monkeypatch):
    with Podman(tmp_path_factory.mktemp("p") / "s") as server:
        server.handle_error = lambda *_: None
        monkeypatch.setenv("DOCKER_HOST", f"unix://{server.server_address}")
        monkeypatch.setattr(daemon, "CALL_TIMEOUT", 0.3)
        monkeypatch.setattr(daemon.os, "geteuid", lambda: os.getuid() or 1000)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.copied.set()
        server.shutdown()


def host_config(engine, labels=None):
    return container_config(spec_of("i", "true"), [], {"Id": "i"}, engine, labels)["HostConfig"]


def test_podman_gets_the_limit_on_cpus_that_it_denies_having(podman):
    assert host_config(daemon.Daemon().describe())["NanoCpus"] == spec_of("i", "").limits.cpus * 1e9


def test_a_user_without_the_cpu_controller_is_told_to_delegate_it(podman):
    podman.controllers = ("memory", "pids")
    engine, facts = daemon.Daemon().describe(), {"memory.max": "1", "pids.max": "1"}
    assert {"NanoCpus", "Memory", "PidsLimit"} & {*host_config(engine)} == {"Memory", "PidsLimit"}
    with pytest.raises(SandboxError, match=r"limit on cpus\. .*Delegate=cpu memory pids"):
        require_confined(facts, spec_of("i", ""), (), engine.vouches_for, engine.how_to_get_limits)


async def test_a_first_container_is_waited_for_with_a_notice(podman, caplog):
    making = asyncio.create_task(asyncio.to_thread(daemon.Daemon().create, "box", {}))
    await eventually(lambda: "Waiting for Podman" in caplog.text)
    await asyncio.sleep(2 * daemon.CALL_TIMEOUT)
    podman.copied.set()
    assert await making == "made"


async def test_a_stop_ends_the_wait_for_a_first_container(podman, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "chown", lambda *_: None)
    running = Running(DockerBackend(StateDir.create(tmp_path)), "true", image="i")
    await eventually(lambda: "/_ping" in podman.asked)
    running.stop.set()
    assert (await running.result()).cause == "stopped" and not podman.copied.is_set()


async def test_the_limit_on_open_files_is_not_the_engines(engine, monkeypatch):
    monkeypatch.setattr("runner.backends.docker.container._OPEN_FILES", 1234)
    assert (await run(engine, "ulimit -Sn; ulimit -Hn")).out.split() == ["1234", "1234"]


@pytest.mark.parametrize(
    ("faults", "obstacle"),
    [
        ([""], ""),
        (["a hiccup", "", ""], ""),
        (["denied", "", "denied"], "a confined trial sandbox failed (denied)"),
    ],
)
def test_labels_are_given_up_only_where_they_are_what_fails(faults, obstacle):
    assert obstacle_of(lambda confined: faults.pop(0)) == obstacle and not faults


def test_a_host_where_nothing_starts_is_not_taken_for_one_that_forbids_labels():
    with pytest.raises(SandboxError, match="with and without"):
        obstacle_of(lambda confined: "no space")


@pytest.fixture
def labelled(monkeypatch):
    """Each inode's label, since this host may have no SELinux."""
    given = {}

    def put(path, _name, value, follow_symlinks):
        given[os.stat(path, follow_symlinks=follow_symlinks).st_ino] = value

    def get(path, _name, follow_symlinks):
        return given.get(os.stat(path, follow_symlinks=follow_symlinks).st_ino, b"u:object_r:var_lib_t:s0\0")

    monkeypatch.setattr(labels.os, "setxattr", put)
    monkeypatch.setattr(labels.os, "getxattr", get)
    return lambda path: get(path, "", False).decode().rstrip("\0").split(":", 2)[2]


def label(state, *mounts, name="box"):
    found = Labels.of(state, spec_of("i", "true", name=name, mounts=mounts), confines=True)
    found.put_on(mounts)
    return found


def folder(path):
    (path / "below").mkdir(parents=True)
    (path / "below/file").touch()
    return path


def test_a_tasks_runs_share_a_level_and_tools_have_one_without_categories(tmp_path, labelled):
    state = StateDir.create(tmp_path)
    home, tree, other = (folder(state.work / name) for name in ("a/home", "a/repos/shop", "b/home"))
    tools = folder(state.snapshots / "tools")
    label(state, Mount(tools, "/opt", True), name="installer")
    outer = label(state, Mount(home, "/home", True), name="outer")
    sub = label(state, Mount(tree, "/tree", True), Mount(tools, "/opt"), name="sub")
    assert outer.level == sub.level != label(state, Mount(other, "/home", True), name="sub").level
    assert {labelled(path) for path in (state.work / "a", tree / "below/file")} == {
        f"container_file_t:{sub.level}"
    }
    assert labelled(tools / "below/file") == "container_file_t:s0"

    engine = EngineInfo.parse("unix:///s", {"SecurityOptions": ["name=selinux"]})
    assert f"label=level:{sub.level}" in host_config(engine, sub)["SecurityOpt"]
    assert host_config(engine)["SecurityOpt"] == ["no-new-privileges", "label=disable"]


def test_no_link_leads_a_label_to_a_users_own_files(tmp_path, labelled):
    state, own = StateDir.create(tmp_path / "state"), folder(tmp_path / "own")
    (folder(home := state.work / "a/home") / "link").symlink_to(own)
    label(state, Mount(home, "/home", True))
    with pytest.raises(SandboxError, match="leads out of the state directory"):
        label(state, Mount(home / "link", "/home", True))
    assert {labelled(path) for path in (own, *own.rglob("*"))} == {"var_lib_t:s0"}
