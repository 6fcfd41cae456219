"""COVEY_SOAK=1 runs the long form. FAULTS_SEED repeats a run's choices."""

import random
from contextlib import closing

import pytest

from tests.support.faults import SEED, SOAK, Scene


def pytest_report_header():
    return f"faults: FAULTS_SEED={SEED}"


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: too slow for the quick suite")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if SOAK or not item.get_closest_marker("soak")]


@pytest.fixture
def scene(request, covey, model, shop, tmp_path):
    print(f"FAULTS_SEED={SEED}")
    with closing(Scene(covey, model, tmp_path, random.Random(f"{SEED} {request.node.name}"))) as scene:
        yield scene
