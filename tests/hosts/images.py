"""The images of a test host, which get there by a file and not through a registry."""

import sys

from runner.base.stored import digest
from runner.install.recipe import image_tag
from tests.hosts.isolation import CLONE, call

SERVICE = "covey-service:test"
PAUSE = "covey-pause:test"
OFFLINE = {"BASE": image_tag(), "PIP_NO_INDEX": "1"}
"""The arguments of deploy/Dockerfile for a build with no registry and no network."""


def fetch_wheels():
    """For the Python of the sandbox's image."""
    inputs = digest(
        image_tag(), *((CLONE / name).read_text() for name in ("pyproject.toml", "constraints.txt"))
    )
    if (stamp := CLONE / "dist/wheels" / f".{inputs}").exists():
        return
    python = call("docker", "run", "--rm", "--network=none", image_tag(), "python3", "-V").split()[1]
    options = [
        "--python-version",
        python,
        "--only-binary=:all:",
        "-c",
        "constraints.txt",
        "-d",
        "dist/wheels",
    ]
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
