import pytest

from .buses import COMMON_OPTIONS


@pytest.fixture(autouse=True, params=["frames", "aio-pika"])
def message_path(request, monkeypatch):
    """Runs every test of this folder on both message paths."""
    monkeypatch.setitem(COMMON_OPTIONS, "kilonova_message_path", request.param)
    return request.param
