import contextlib

import pytest

from tests.support.api import api_of


@pytest.fixture
async def serve(start):
    """`await serve(host("a"), ...)` runs a cloud and its APIs until the test ends."""
    async with contextlib.AsyncExitStack() as stack:

        async def serve(*hosts, **more):
            return await stack.enter_async_context(api_of(await start(*hosts, **more)))

        yield serve
