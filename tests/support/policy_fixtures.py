"""Policy and settings files, and the command run in this process."""

import json
import sys
from dataclasses import dataclass

import pytest


@pytest.fixture
def policy_file(tmp_path):
    """Writes a policy whose text starts on line 2, and returns its path."""

    def write(text="", name="policy"):
        path = tmp_path / f"{name}.toml"
        path.write_text(f"version = 1\n{text}")
        return str(path)

    return write


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    """Writes the settings, and names them in COVEY_CONFIG."""

    def write(text=""):
        path = tmp_path / "covey.toml"
        path.write_text(text)
        monkeypatch.setenv("COVEY_CONFIG", str(path))
        return path

    return write


@pytest.fixture
def room_for_money(settings_file, policy_file):
    """Settings whose policy lets a person add money, as the one from `covey init` does."""
    settings_file(f"policy = '{policy_file('budget = { usd = 10, max_usd = 100 }')}'")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def offline_covey(monkeypatch, capsys):
    """For commands that need no engine: quicker than a process."""
    from runner.cli.main import main

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["covey", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capsys.readouterr())

    return run
