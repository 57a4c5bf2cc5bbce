import contextlib

import pytest

from tests.support.clouds import cloud_of


@pytest.fixture
async def start(tmp_path):
    """`await start(host("a"), ...)` runs a cloud until the test ends."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda *hosts, **more: stack.enter_async_context(cloud_of(tmp_path, *hosts, **more))
