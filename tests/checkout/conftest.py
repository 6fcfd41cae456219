import pytest

from tests.support.git_site import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve())
