"""The images of a test host, which get there by a file and not through a registry."""

import sys

from runner.base.stored import digest
from runner.install.recipe import image_tag
from tests.hosts.isolation import CLONE, call

SERVICE = "covey-service:test"
PAUSE = "covey-pause:test"
OFFLINE = {"BASE": image_tag(), "PIP_NO_INDEX": "1"}
"""The arguments of deploy/Dockerfile for a build with no registry and no network."""


def sandbox_python():
    return call("docker", "run", "--rm", "--network=none", image_tag(), "python3", "-V").split()[1]


def fetch_wheels(folder, python):
    """All that it takes to install this clone with that version of Python and no network."""
    inputs = digest(python, *((CLONE / name).read_text() for name in ("pyproject.toml", "constraints.txt")))
    if (stamp := folder / f".{inputs}").exists():
        return
    options = ["--python-version", python, "--only-binary=:all:", "-c", "constraints.txt", "-d", folder]
    wanted = [".[bedrock,foundry,kubernetes,vertex]", "hatchling"]
    call(sys.executable, "-m", "pip", "download", *options, *wanted, cwd=CLONE)
    stamp.touch()


def add_a_clusters(archive):
    """They share the layers of the sandbox's image, so a node takes those in once."""
    build = ("docker", "build", "--network=none", "-t")
    arguments = [f"--build-arg={name}={value}" for name, value in OFFLINE.items()]
    call(*build, SERVICE, *arguments, "-f", "deploy/Dockerfile", ".", cwd=CLONE)
    call(*build, PAUSE, "-", input=f'FROM {image_tag()}\nENTRYPOINT ["sleep", "infinity"]\n')
    call("docker", "save", "--output", archive, image_tag(), SERVICE, PAUSE)
