"""What every test gets: isolation from the developer's own settings, and the engine."""

import json
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import pytest

from runner.app import backend_for
from runner.backends.docker.backend import DockerBackend
from runner.backends.docker.container import STATE_LABEL
from runner.backends.docker.daemon import Daemon, engine_address
from runner.base.errors import CoveyError
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.config.load import load_settings
from runner.config.locate import find_state
from runner.net.outbound import Outbound

pytest.register_assert_rewrite("tests.support.faults")
pytest_plugins = [
    f"tests.support.{path.stem}" for path in sorted(Path(__file__).parent.glob("support/*_fixtures.py"))
]

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Ryuk is an image from a registry. Each fixture removes its own containers.
os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"
# So that testcontainers, the docker command and the runner all use the same engine.
os.environ["DOCKER_HOST"] = engine_address()

_PREFIXES = ("COVEY_", "ANTHROPIC_", "CLAUDE_")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_SWITCHES_OF_THE_SUITE = ("COVEY_SOAK",)
# What a test host adds to every test's environment, such as its back end. See tests/hosts.
_OF_THE_HOST = json.loads(os.environ.get("TEST_HOST_SETTINGS", "{}"))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("conformance", "hosts"):
            item.add_marker("everywhere")
        if "image" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def _isolation(tmp_path_factory):
    # Its own MonkeyPatch, so that a test's `monkeypatch.undo()` does not lift it.
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(_PREFIXES + _PROXIES) and name not in _SWITCHES_OF_THE_SUITE:
                patch.delenv(name)
        root = tmp_path_factory.mktemp("host").resolve()
        patch.setenv("COVEY_STATE_DIR", str(root / "state"))
        patch.setenv("XDG_CONFIG_HOME", str(root / "config"))
        patch.setenv("CLAUDE_CONFIG_DIR", str(root / "claude"))
        patch.setenv("XDG_STATE_HOME", str(root / "xdg-state"))
        for name, value in _OF_THE_HOST.items():
            patch.setenv(name, value.replace("{worker}", os.environ.get("PYTEST_XDIST_WORKER", "main")))
        shared = Path(os.environ["COVEY_WORK_DIR"]) if "COVEY_WORK_DIR" in _OF_THE_HOST else None
        yield root / "state"
        for left in shared.iterdir() if shared else ():
            if left.name != "lost+found":
                remove_tree(left)


@pytest.fixture(scope="session")
def _daemon():
    daemon = Daemon()
    yield daemon
    daemon.close()


@pytest.fixture
def state(_isolation, _daemon):
    """The state directory that COVEY_STATE_DIR names."""
    state = find_state()
    yield state
    if "COVEY_BACKEND" in _OF_THE_HOST and any(state.sandboxes.glob("*")):
        backend_for(load_settings()).reap_orphans()
    elif state.sandboxes.exists() and any(state.sandboxes.iterdir()):
        for left in _daemon.api.containers(all=True, filters={"label": f"{STATE_LABEL}={state.root}"}):
            _daemon.remove(left["Id"])


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The sandbox image's tag. Without an engine this fails: a skip would pass for a proof."""
    if named := _OF_THE_HOST.get("COVEY_IMAGE"):
        return named
    engine = DockerBackend(StateDir.create(tmp_path_factory.mktemp("image")))
    try:
        engine.check()
        return engine.build_image(None, Outbound.of_environment(), lambda line: print(line, file=sys.stderr))
    except CoveyError as error:
        pytest.fail(str(error), pytrace=False)
    finally:
        engine.close()


@pytest.fixture
def backend(state, image):
    """Whichever the runner itself would pick."""
    with closing(backend_for(load_settings())) as backend:
        yield backend


@pytest.fixture
def engine(state, image):
    """Docker, for the tests of that back end."""
    engine = DockerBackend(state)
    yield engine
    engine.daemon.close()
