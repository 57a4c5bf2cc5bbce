"""kilonova and oslo.messaging on one bus."""

import asyncio

import oslo_messaging
import pytest
from kilonova.rpc import Context, SelectionNotifier
from kilonova.settings import Settings
from kilonova.testing import eventually

from tests.unit.rpc.endpoints import small_spec

from .buses import call, connect, oslo_server, oslo_target, oslo_transport, our_client, our_server

QUORUM = {"rabbit_quorum_queue": True, "rabbit_transient_quorum_queue": True}
OPTIONS = {
    "defaults": {},
    "durable": {"amqp_durable_queues": True, "rabbit_ha_queues": True},
    "auto-delete": {"amqp_auto_delete": True, "kombu_compression": "gzip"},
    "quorum": QUORUM | {"rabbit_quorum_delivery_limit": 5, "kombu_compression": "bzip2"},
    "stream": QUORUM | {"rabbit_stream_fanout": True, "rabbit_qos_prefetch_count": 10},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
async def test_each_side_calls_the_other_and_both_hear_fanouts(transport_url, options):
    async with (
        our_server(transport_url, **options) as our_desk,
        our_client(transport_url, **options) as ours,
        oslo_transport(transport_url, **options) as transport,
        oslo_server(transport) as their_desk,
    ):
        theirs = oslo_messaging.get_rpc_client(transport, oslo_target(), timeout=30)
        value = {"é": [1, None]}
        to_us = theirs.prepare(server="one")
        assert await asyncio.to_thread(to_us.call, {}, "echo", value=value) == value
        answer = await ours.call(Context(), "echo", {"value": value}, version="2.0", server="two")
        assert answer == value

        await ours.cast(Context(), "note", {"value": "ours"}, version="2.0", fanout=True)
        await asyncio.to_thread(theirs.prepare(fanout=True).cast, {}, "note", value="theirs")
        await eventually(lambda: our_desk.notes == their_desk.notes == ["ours", "theirs"])


@pytest.mark.parametrize("options", [{}, QUORUM], ids=["defaults", "quorum"])
async def test_an_oslo_fanout_still_goes_out_after_our_last_server_has_left(transport_url, options):
    async with oslo_transport(transport_url, **options) as transport:
        to_all = oslo_messaging.get_rpc_client(transport, oslo_target(fanout=True), retry=0)
        async with our_server(transport_url, **options) as desk:
            await asyncio.to_thread(to_all.cast, {}, "note", value="heard")
            await eventually(lambda: desk.notes)
        for _ in range(3):
            await asyncio.to_thread(to_all.cast, {}, "note", value="unheard")


async def test_an_oslo_caller_gets_our_heartbeats_and_failures(transport_url):
    async with our_server(transport_url), oslo_transport(transport_url) as transport:
        theirs = oslo_messaging.get_rpc_client(transport, oslo_target(), timeout=30)
        monitored = theirs.prepare(call_monitor_timeout=3)
        assert await asyncio.to_thread(monitored.call, {}, "nap", seconds=3.5) == "rested"
        with pytest.raises(oslo_messaging.RemoteError, match="NoValidHost No valid host"):
            await asyncio.to_thread(theirs.call, {}, "fail", how="full")
        with pytest.raises(TypeError, match="'colour'"):
            await asyncio.to_thread(theirs.call, {}, "echo", value=1, colour="red")


async def test_an_oslo_callers_timeout_is_read_from_the_expiration(transport_url):
    async with our_server(transport_url) as desk, oslo_transport(transport_url) as transport:
        theirs = oslo_messaging.get_rpc_client(transport, oslo_target(), timeout=60)
        patient = asyncio.create_task(asyncio.to_thread(theirs.call, {}, "watch"))
        await eventually(lambda: desk.notes)
        with pytest.raises(oslo_messaging.MessagingTimeout):
            await asyncio.to_thread(theirs.prepare(timeout=1).call, {}, "watch")
        await eventually(lambda: [has_given_up() for has_given_up in desk.notes] == [False, True])
        desk.release.set()
        await patient


async def test_an_oslo_servers_failure_is_a_remote_error(transport_url):
    async with (
        oslo_transport(transport_url) as transport,
        oslo_server(transport),
        our_client(transport_url) as ours,
    ):
        with pytest.raises(oslo_messaging.RemoteError, match="NoSuchMethod"):
            await call(ours, "missing")


async def test_an_oslo_listener_reads_notifications_sent_before_it_started(transport_url):
    heard = []

    class Listener:
        def info(self, context, publisher, event_type, payload, metadata):
            heard.append((event_type, payload["request_spec"]["instance_type"]["name"]))

    settings = Settings(oslo_messaging_notifications={"driver": "messagingv2"})
    async with connect(transport_url) as bus:
        await SelectionNotifier(bus, settings).notify(Context(), "start", small_spec())
    async with oslo_transport(transport_url) as transport:
        target = oslo_messaging.Target(exchange="nova", topic="notifications")
        listener = oslo_messaging.get_notification_listener(transport, [target], [Listener()])
        await asyncio.to_thread(listener.start)
        try:
            await eventually(lambda: heard)
        finally:
            await asyncio.to_thread(listener.stop)
            await asyncio.to_thread(listener.wait)
    assert heard == [("scheduler.select_destinations.start", "small")]
