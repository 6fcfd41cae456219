import pytest

from tests.support.claude import Bench


@pytest.fixture
def bench(engine, model, tmp_path):
    return Bench(engine, model, tmp_path)
