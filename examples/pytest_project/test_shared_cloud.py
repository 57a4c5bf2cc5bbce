import pytest
from kilonova.testing import Cloud


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with Cloud(tmp_path_factory.mktemp("cloud"), hosts=10) as cloud:
        yield cloud


def test_every_host_is_listed(cloud):
    assert len(cloud.connect().list_hypervisors()) == 10
