"""The RabbitMQ transport, when the network drops every packet and closes no connection."""

import asyncio

import pytest

from tests.support.relay import Relay

from .buses import call, our_client, our_server

pytestmark = pytest.mark.slow


async def test_calls_are_answered_within_30_seconds_of_a_black_holes_end(transport_url):
    async with (
        Relay(transport_url) as relay,
        our_server(relay.url),
        our_client(relay.url, timeout=50) as cut_off,
        our_client(transport_url, timeout=50) as direct,
    ):
        assert await call(cut_off, "echo", value=0) == 0
        with relay.black_hole():
            # The broker gives the direct call to the server's dead connection, and has to notice.
            calls = [call(cut_off, "echo", value=1), call(direct, "echo", value=2)]
            answered, _ = await asyncio.wait(calls, timeout=20)
        assert not answered
        async with asyncio.timeout(30):
            assert await asyncio.gather(*calls, call(cut_off, "echo", value=3)) == [1, 2, 3]
