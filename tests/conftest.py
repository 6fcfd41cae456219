"""What every test gets: isolation from the developer's own settings, and the engine."""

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
from runner.base.state import StateDir
from runner.net.outbound import Outbound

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


def pytest_collection_modifyitems(items):
    for item in items:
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
        patch.setenv("XDG_STATE_HOME", str(root / "xdg-state"))
        yield root / "state"


@pytest.fixture(scope="session")
def _daemon():
    daemon = Daemon()
    yield daemon
    daemon.close()


@pytest.fixture
def state(_isolation, _daemon):
    """The state directory that COVEY_STATE_DIR names."""
    state = StateDir.create(_isolation)
    yield state
    if state.sandboxes.exists() and any(state.sandboxes.iterdir()):
        for left in _daemon.api.containers(all=True, filters={"label": f"{STATE_LABEL}={state.root}"}):
            _daemon.remove(left["Id"])


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The sandbox image's tag. Without an engine this fails: a skip would pass for a proof."""
    engine = backend_for(StateDir.create(tmp_path_factory.mktemp("image")))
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
    with closing(backend_for(state)) as backend:
        yield backend


@pytest.fixture
def engine(state, image):
    """Docker, for the tests of that back end."""
    engine = DockerBackend(state)
    yield engine
    engine.daemon.close()
