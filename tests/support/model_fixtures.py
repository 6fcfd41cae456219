import pytest

from runner.demo.scripted_api import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted
