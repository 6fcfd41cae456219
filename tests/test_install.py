"""The wheel, away from the checkout, in the hands of a user who is not root."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from runner.backends.docker.daemon import engine_address, socket_path
from runner.version import VERSION
from tests.support.covey_fixtures import COMMAND

ROOT = Path(__file__).parents[1]
UID, GID = 501, 20


class User:
    """Under root, a user with no account, who has the group of the engine's socket and nothing else."""

    def __init__(self, home):
        self.home = home
        self.site = home / "site"
        self._identity = {}
        libraries = Path(sysconfig.get_path("purelib"))
        if os.geteuid() == 0:
            # The clone may lie in a directory that only root may enter.
            libraries = shutil.copytree(libraries, home / "libraries")
            os.chown(home, UID, GID)
            engine_group = socket_path(engine_address()).stat().st_gid
            self._identity = {"user": UID, "group": GID, "extra_groups": [engine_group]}
        self._env = {
            "HOME": str(home),
            "PATH": os.defpath,
            "DOCKER_HOST": engine_address(),
            "PYTHONPATH": f"{self.site}:{libraries}",
        }
        name = f"python{sysconfig.get_python_version()}"
        pythons = [sys.executable, shutil.which(name, path=os.defpath)]
        self._python = next(filter(self._may_run, filter(None, pythons)), None)
        assert self._python, f"The user {UID} can run no {name}. Install the system's."

    def _may_run(self, python):
        try:
            return self._run(python, "-S", "-c", "import ssl").returncode == 0
        except PermissionError:
            return False

    def _run(self, *argv):
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 200}
        return subprocess.run(argv, cwd=self.home, env=self._env, **options, **self._identity)

    def covey(self, *args):
        # Without `site`, the path to the checkout that an editable install leaves is not read.
        done = self._run(self._python, "-S", "-c", "from runner.cli.main import main; main()", *args)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    (path,) = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]
    )
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.fixture
def user(wheel, image):
    # Not in pytest's directory, which only its owner may enter.
    with tempfile.TemporaryDirectory() as home:
        wheel.extractall(Path(home, "site"))
        yield User(Path(home))


def test_the_wheel_carries_every_file_of_the_package_the_image_and_the_policies(wheel):
    places = {"runner": "runner", "images": "runner/data/images", "policies": "runner/data/policies"}
    wanted = {
        f"{place}/{path.relative_to(ROOT / folder)}"
        for folder, place in places.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }

    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


@pytest.mark.more
def test_a_user_who_is_not_root_runs_the_demo_from_the_wheel_and_removes_what_a_run_locked(user):
    demo = json.loads(user.covey("demo", "--json"))
    assert demo["status"] == "done" and demo["branches"]

    script = "mkdir -p ~/.local/state d; git status -s; whoami; touch d/a.txt; chmod 000 d ~/.local"
    assert user.covey("exec", "--repo", demo["remote"], "--", "sh", "-ec", script) == "agent\n"
    work = user.home / ".local/state/covey/work"
    assert len(list(work.iterdir())) == 2

    user.covey("gc", "--older-than", "0", "--yes")
    assert not list(work.iterdir())


def test_the_version_is_the_wheels(wheel):
    assert f"covey_runner-{VERSION}.dist-info/METADATA" in wheel.namelist()
    assert subprocess.check_output([COMMAND, "--version"], text=True) == f"covey-runner {VERSION}\n"


def test_bash_completes_commands_and_options():
    script = """
        eval "$(covey --show-completion)"
        read -r _ _ _ _ function _ < <(complete -p covey)
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); $function covey; echo "${COMPREPLY[*]}"; }
        try covey appr
        try covey code --har
    """
    env = {**os.environ, "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}

    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)

    assert done.stdout.splitlines() == ["approvals approve", "--harness"], done.stderr
