"""Engines of the test's own. Each function starts one, and gives the command under which covey can use it."""

import json
import os
import resource
import sys
import time
from pathlib import Path

from tests.hosts.isolation import CLONE, call, cover, spawn, succeeds
from tests.hosts.trees import debian_tree
from tests.support.covey_fixtures import wait_for

_UID = 61100
# Otherwise the engine switches IP forwarding on, which a plain user may not do.
_WITHOUT_A_BRIDGE = ("--bridge=none", "--ip-forward=false")
_LIMITS = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}


def podman(home, images, user=()):
    most = ["{}={}:{}".format(name, *resource.getrlimit(one)) for name, one in _LIMITS.items()]
    (home / "containers.conf").write_text(
        f"[containers]\ndefault_ulimits = {json.dumps(most)}\n"
        '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\n'
        'events_logger = "file"\nlock_type = "file"\n'
    )
    places = (f"--{name}={home / name}" for name in ("root", "runroot", "tmpdir"))
    command = (
        "env",
        f"CONTAINERS_CONF={home}/containers.conf",
        "podman",
        "--storage-driver=overlay",
        *places,
    )
    _start(home, images, *user, *command, "system", "service", "--time=0", os.environ["DOCKER_HOST"])
    return user


def rootless_podman(home, images):
    return podman(home, images, _plain_user(home))


def docker(home, images, *flags):
    """It has a bridge, on which compose publishes its port."""
    _start(home, images, *_dockerd(home), f"--cgroup-parent=/{home.parent.name}", *flags)
    return ()


def newest_docker_programs():
    """Debian's, fetched again each month. They run on this machine's libraries."""
    packages, month = ("docker.io", "containerd"), [time.strftime("%Y-%m")]
    try:
        tree = debian_tree("docker-sid", "sid", packages, inputs=month)
    except AssertionError as error:
        if " is expired " not in str(error):
            raise
        print("==> The mirror's index of sid has expired, so this is Debian 13's Docker.", file=sys.stderr)
        tree = debian_tree("docker-trixie", "trixie", packages, inputs=month)
    if not (folder := tree / "programs").exists():
        folder.mkdir()
        for program in (*tree.glob("usr/*bin/docker*"), *tree.glob("usr/bin/containerd*")):
            (folder / program.name).symlink_to(program)
    return folder


def newest_docker(home, images):
    """With containerd's image store, the default since Docker 29."""
    command = _dockerd(home, features={"containerd-snapshotter": True}, ip6tables=False)
    _start(home, images, *command, f"--cgroup-parent=/{home.parent.name}", *_WITHOUT_A_BRIDGE)
    described = call("docker", "info", "--format", "Docker {{.ServerVersion}} {{.DriverStatus}}")
    assert "io.containerd.snapshotter" in described
    print(described, end="", file=sys.stderr)
    return ()


def rootless_docker(home, images):
    user = _plain_user(home)
    kit = ("rootlesskit", "--copy-up=/run", "--copy-up=/etc", "--propagation=rslave")
    _start(home, images, *user, *kit, *_dockerd(home), *_WITHOUT_A_BRIDGE, "--rootless")
    return (*user, "rootlesskit")


def _dockerd(home, **settings):
    (home / "daemon.json").write_text(json.dumps(settings))
    places = {"config-file": "daemon.json", "data-root": "root", "exec-root": "exec", "pidfile": "pid"}
    flags = (f"--{flag}={home / name}" for flag, name in places.items())
    return "dockerd", *flags, f"--host={os.environ['DOCKER_HOST']}", "--iptables=false"


def _start(home, images, *command):
    spawn(home / "engine.log", *command)
    wait_for(lambda: succeeds("docker", "version"))
    call("docker", "load", "--input", images)


def _plain_user(home):
    """An account that exists only in these namespaces."""
    ranges = "tester:500000:65536\n"
    added = {"passwd": f"tester:x:{_UID}:{_UID}::{home}:/bin/sh\n", "subuid": ranges, "subgid": ranges}
    for name, line in added.items():
        (home / name).write_text(Path("/etc", name).read_text() + line)
        call("mount", "--bind", home / name, f"/etc/{name}")
    for folder in sorted({*CLONE.resolve().parents, *Path(sys.base_prefix).resolve().parents}):
        if not folder.stat().st_mode & 0o001:
            cover(folder)
    (home / "run").mkdir(0o700)
    for folder in (home, home / "run"):
        os.chown(folder, _UID, _UID)
    own = {"HOME": home, "USER": "tester", "LOGNAME": "tester", "XDG_RUNTIME_DIR": home / "run"}
    become = ("setpriv", f"--reuid={_UID}", f"--regid={_UID}", "--clear-groups")
    return (*become, "env", *(f"{name}={value}" for name, value in own.items()))


ENGINES = {
    one.__name__.replace("_", "-"): one
    for one in (docker, newest_docker, podman, rootless_podman, rootless_docker)
}
