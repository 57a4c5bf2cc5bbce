import pytest

from .cloud import Cloud


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
def booted(cloud):
    """A cloud whose server is ACTIVE on the host a."""
    cloud.boot("a")
    return cloud
