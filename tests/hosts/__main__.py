"""python -m tests.hosts HOST COMMAND... runs the command on a test host, and then removes the host.

HOST is `cluster` or an engine's name. Or it is a settings file, which names a cluster that exists.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from runner.base.errors import CoveyError
from runner.config.load import load_settings
from runner.install.recipe import image_tag
from tests.hosts import cluster, images, isolation
from tests.hosts.engines import ENGINES, newest_docker_programs

_PROGRAMS = {"cluster": cluster.programs, "newest-docker": newest_docker_programs}


def run(command, settings):
    return subprocess.call(command, env={**os.environ, "TEST_HOST_SETTINGS": json.dumps(settings)})


def on_a_users_cluster(file, command):
    settings = load_settings(Path(file))
    if settings.backend != "kubernetes" or not settings.image:
        sys.exit(f'{file} needs `backend = "kubernetes"`, and an `image` that the nodes can pull.')
    if [one for one in settings.work_dir.iterdir() if one.name != "lost+found"]:
        sys.exit(f"The tests empty {settings.work_dir}, and it is in use. Give them a claim of their own.")
    values = settings.model_dump(mode="json", include={"backend", "image", "work_dir", "accept_unenforced"})
    values |= {f"kubernetes__{key}": value for key, value in settings.kubernetes.model_dump().items()}
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}
    return run(command, {f"COVEY_{key.upper()}": text for key, text in texts.items()})


def outside(host, command):
    """All that needs a network, or the machine's own engine."""
    if os.geteuid():
        sys.exit("A test host makes namespaces and control groups. Run this as root.")
    with isolation.scratch() as home:
        tools = _PROGRAMS[host]() if host in _PROGRAMS else ""
        if host in ("cluster", "docker"):
            images.fetch_wheels(isolation.CLONE / "dist/wheels", images.sandbox_python())
        isolation.call("docker", "save", "--output", home / "images.tar", image_tag())
        again = [sys.executable, "-m", "tests.hosts", "--inside", home, tools, host, *command]
        return subprocess.call([*isolation.UNSHARE, *again])


def inside(home, tools, host, *command):
    if child := os.fork():  # The first process of the namespace stays to reap orphans.
        return next(os.waitstatus_to_exitcode(status) for pid, status in iter(os.wait, None) if pid == child)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    data = isolation.furnish(Path(home), as_root=not host.startswith("rootless"))
    archive = Path(home, "images.tar")
    (data / "tmp").mkdir()
    (data / "tmp").chmod(0o1777)
    os.environ.update(TEST_HOST=str(data), TMPDIR=f"{data}/tmp", XDG_CACHE_HOME=f"{data}/cache")
    os.environ["DOCKER_HOST"] = f"unix://{data}/socket"
    if tools:
        os.environ["PATH"] = f"{tools}:{os.environ['PATH']}"
    try:
        if host == "cluster":
            ENGINES["docker"](data, archive, "--bridge=none")
            images.add_a_clusters(archive)
            os.environ.update(KUBECONFIG=f"{data}/kubeconfig", KUBECACHEDIR=f"{data}/cache/kubectl")
            user, settings = (), cluster.Cluster(data).start(Path(tools), archive)
        else:
            user, settings = ENGINES[host](data, archive), {"COVEY_IMAGE": image_tag()}
            if user and isolation.hierarchies() != [isolation.CGROUPS]:
                settings["COVEY_ACCEPT_UNENFORCED"] = '["memory", "cpus", "pids"]'
    except AssertionError:
        for log in data.glob("*.log"):
            print(log.name, *log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
        raise
    archive.unlink()
    return run([*user, *command], settings)


def main(host, *command):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
    if host == "--inside":
        return inside(*command)
    return (outside if host in ("cluster", *ENGINES) else on_a_users_cluster)(host, command)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except CoveyError as error:
        sys.exit(str(error))
