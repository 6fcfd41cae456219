import pytest

from runner.demo.model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted
