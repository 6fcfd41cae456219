import pytest

from tests.support.played_team import PlayedTeam


@pytest.fixture
def team(tmp_path, monkeypatch):
    return PlayedTeam(tmp_path, monkeypatch)
