"""The `covey` fixture: the real command, in its own process, against the scripted model."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import stored_events

COMMAND = str(Path(sys.executable).with_name("covey"))
API_KEY = "sk-ant-test-5c1d0e7a9b3f4d62"


def wait_for(condition, seconds=90):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.1)
    return value


def inside(covey, policy, script):
    done = covey("exec", "--policy", policy, "--", "bash", "-ec", script)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def decisions(covey):
    return covey.events(covey.json("ls")[0]["task"], "egress")


class Covey:
    command = COMMAND

    def __init__(self, home, state, monkeypatch):
        self.home = home
        self.state = state
        self._monkeypatch = monkeypatch
        self._started = []
        self.seconds = 200

    def configure(self, toml):
        """Write the settings file."""
        path = self.home / "covey.toml"
        path.write_text(toml)
        self._monkeypatch.setenv("COVEY_CONFIG", str(path))

    def policy(self, toml, name="policy"):
        """Write a policy, and return its path."""
        path = self.home / f"{name}.toml"
        path.write_text(f"version = 1\n{toml}")
        return str(path)

    def __call__(self, *args, input="", env=None, cwd=None):
        return subprocess.run(
            [self.command, *map(str, args)],
            input=input,
            capture_output=True,
            text=isinstance(input, str),
            env={**os.environ, **(env or {})},
            cwd=cwd or self.home,
            timeout=self.seconds,
        )

    def json(self, *args, **options):
        done = self(*args, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def start(self, *args, stderr=subprocess.PIPE):
        """In the background. It is killed when the test ends."""
        process = subprocess.Popen(
            [self.command, *map(str, args)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            cwd=self.home,
        )
        self._started.append(process)
        return process

    def recording(self, task):
        return [json.loads(line) for line in self("logs", task, "--json").stdout.splitlines()]

    def events(self, task, kind):
        """The data of each event of that type."""
        from runner.store.tasks import TaskStore

        return [
            event.data
            for event in stored_events.stored(TaskStore(self.state).open(task).log)
            if event.type == kind
        ]

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


@pytest.fixture
def covey(tmp_path, state, image, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    home = tmp_path / "operator"
    home.mkdir()
    command = Covey(home, state, monkeypatch)
    yield command
    command.close()
