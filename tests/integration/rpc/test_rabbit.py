"""The RabbitMQ transport, when the broker or the other side misbehaves."""

import asyncio
import socket
from urllib.parse import urlsplit

import aio_pika
import pytest
from aiormq import spec
from aiormq.exceptions import DeliveryError
from kilonova.objects.errors import KilonovaError
from kilonova.rpc import RPC_FAILURES, Context, RpcClient, RpcServer
from kilonova.rpc.transport.base import Address, AddressKind
from kilonova.rpc.transport.rabbit.message_path import Nacked
from kilonova.rpc.wire.envelope import decode, encode
from kilonova.testing import eventually
from oslo_messaging import MessageDeliveryFailure, MessagingTimeout

from tests.unit.rpc.endpoints import Desk

from .buses import call, connect, our_client, our_server


@pytest.fixture
def refusing_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
async def raw_channel(transport_url):
    async with await aio_pika.connect(transport_url.replace("rabbit:", "amqp:")) as connection:
        yield await connection.channel()


async def lines_while_connecting(caplog, url, **options):
    entering = asyncio.create_task(connect(url, **options).__aenter__())
    await eventually(lambda: caplog.records)
    _, still_trying = await asyncio.wait([entering], timeout=0.5)
    entering.cancel()
    await asyncio.wait([entering])
    assert still_trying
    assert urlsplit(url).password not in caplog.text
    return caplog.text.splitlines()


async def test_an_unreachable_broker_costs_one_line(refusing_port, caplog):
    [line] = await lines_while_connecting(caplog, f"rabbit://me:hush@127.0.0.1:{refusing_port}/")
    assert f"Cannot connect to RabbitMQ at rabbit://me:***@127.0.0.1:{refusing_port}" in line


async def test_connecting_can_be_cancelled_at_any_moment(refusing_port):
    for turns in range(30):
        bus = connect(f"rabbit://me:hush@127.0.0.1:{refusing_port}/")
        entering = asyncio.create_task(bus.__aenter__())
        for _ in range(turns):
            await asyncio.sleep(0)
        entering.cancel()
        await eventually(entering.cancelled)


async def test_a_wrong_password_is_named(transport_url, caplog):
    url = transport_url.replace(urlsplit(transport_url).password, "mistaken")
    [line] = await lines_while_connecting(caplog, url)
    assert "user name or password was refused" in line


async def test_a_wrong_virtual_host_is_named(transport_url, caplog):
    [line] = await lines_while_connecting(caplog, transport_url + "-missing")
    assert "virtual host" in line


async def test_the_next_broker_of_the_url_is_tried(transport_url, refusing_port):
    url = transport_url.replace("//", f"//me:hush@127.0.0.1:{refusing_port},")
    async with our_server(url), our_client(url) as client:
        assert await call(client, "echo", value=1) == 1


async def test_calls_work_over_tls(tls_transport):
    url, ca_file = tls_transport.url, tls_transport.ca_file
    async with (
        our_server(url, ssl=True, ssl_ca_file=ca_file),
        our_client(f"{url}?ssl=1", ssl_ca_file=ca_file) as client,
    ):
        assert await call(client, "echo", value=1) == 1


async def test_an_untrusted_certificate_is_refused(tls_transport, caplog):
    [line] = await lines_while_connecting(caplog, tls_transport.url, ssl=True)
    assert "certificate verify failed" in line


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({"amqp_durable_queues": True}, {}, "amqp_durable_queues"),
        ({}, {"amqp_durable_queues": True}, "amqp_durable_queues"),
        ({}, {"amqp_auto_delete": True}, "amqp_auto_delete"),
        ({"amqp_durable_queues": True}, {"rabbit_quorum_queue": True}, "rabbit_quorum_queue"),
    ],
)
async def test_a_declare_mismatch_names_the_option(transport_url, first, second, named):
    async with our_server(transport_url, **first):
        with pytest.raises(KilonovaError, match=f"Change {named}"):
            async with our_server(transport_url, **second):
                pass


async def test_servers_and_clients_heal_after_a_restart(rabbitmq, transport_url, caplog):
    async with our_server(transport_url) as desk, our_client(transport_url, 120) as client:
        in_flight = call(client, "hold", value="before")
        await eventually(lambda: desk.notes)
        await asyncio.to_thread(rabbitmq.stop)
        try:
            with pytest.raises(MessagingTimeout, match="could not be sent"):
                await client.cast(Context(), "note", {"value": 0}, version="2.0", expires=0.2)
            during = call(client, "echo", value="during")
            desk.release.set()
        finally:
            await asyncio.to_thread(rabbitmq.start)
        assert (await in_flight, await during) == ("before", "during")
        await client.cast(Context(), "note", {"value": "after"}, version="2.0", fanout=True)
        await eventually(lambda: "after" in desk.notes)
    said = sorted(record.getMessage().split()[0] for record in caplog.records)
    assert said == ["Connected", "Connected", "Lost", "Lost"], caplog.text


async def test_only_the_plain_path_publishes_through_aio_pika(
    transport_url, message_path, monkeypatch
):
    keys, publish = [], aio_pika.Exchange.publish

    async def recording(exchange, message, key, **options):
        keys.append(key)
        return await publish(exchange, message, key, **options)

    monkeypatch.setattr(aio_pika.Exchange, "publish", recording)
    async with our_server(transport_url), our_client(transport_url) as client:
        assert await call(client, "echo", value=1) == 1
    assert len(keys) == {"frames": 0, "aio-pika": 2}[message_path]


async def test_a_message_has_the_properties_that_oslo_gives_it(transport_url, raw_channel):
    queue = await raw_channel.declare_queue("reply_probe")
    async with connect(transport_url) as bus:
        await bus.publish(Address(AddressKind.REPLY, queue.name), b"{}", expires=60)
    message = await queue.get()
    assert (message.content_type, message.content_encoding) == ("application/json", "utf-8")
    assert (message.delivery_mode, message.priority, message.expiration) == (2, 0, 60)


async def test_a_message_that_the_broker_rejects_is_a_delivery_failure(transport_url, raw_channel):
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    queue = await raw_channel.declare_queue("reply_full", arguments=full)
    async with connect(transport_url) as bus:
        first = bus._connection
        for _ in range(2):
            with pytest.raises(MessageDeliveryFailure, match="RabbitMQ refused the message"):
                await bus.publish(Address(AddressKind.REPLY, queue.name), b"{}")
        assert first.loss is None


async def test_channels_that_refuse_everything_fail_one_call_and_no_connection(transport_url):
    async def refuse(*args):  # as one does for a quorum queue whose leader died at the wrong moment
        raise Nacked

    async def refuse_on_the_side(*args, **kwargs):
        raise DeliveryError(None, spec.Basic.Nack())

    async with our_server(transport_url), connect(transport_url) as bus:
        client, connection = RpcClient(bus, topic="desk"), bus._connection
        connection.messages.publish = refuse
        assert await asyncio.gather(*(call(client, "echo", value=n) for n in range(3))) == [0, 1, 2]
        connection._side_channel.basic_publish = refuse_on_the_side
        with pytest.raises(MessageDeliveryFailure):
            await call(client, "echo", value=3)
        assert await call(client, "echo", value=4) == 4
        assert (bus._connection, connection.loss) == (connection, None)


async def test_a_deleted_queue_is_declared_again(transport_url, raw_channel):
    async with our_server(transport_url), our_client(transport_url) as client:
        await raw_channel.queue_delete("desk")
        assert await call(client, "echo", value=1) == 1


async def test_a_full_server_that_leaves_gives_back_what_it_had_not_started(transport_url):
    async with connect(transport_url) as bus:
        client = RpcClient(bus, topic="desk")
        async with (
            RpcServer(bus, [Desk()], topic="other"),
            RpcServer(bus, [first := Desk()], topic="desk", pool_size=2),
        ):
            calls = [call(client, "hold", value=n) for n in range(20)]
            await eventually(lambda: len(first.notes) == 2)
            # Its neighbour on the channel is served, without acknowledging the waiting ones.
            assert await call(RpcClient(bus, topic="other"), "echo", value=1) == 1
            first.release.set()
        async with our_server(transport_url) as second:
            second.release.set()
            assert await asyncio.gather(*calls) == list(range(20))
    assert sorted(first.notes + second.notes) == list(range(20))


async def test_a_burst_beyond_the_prefetch_and_the_pool_is_served_once(transport_url, raw_channel):
    async with our_server(transport_url, pool_size=8) as desk, our_client(transport_url) as client:
        await asyncio.gather(*(call(client, "note", value=n) for n in range(700)))
    assert sorted(desk.notes) == list(range(700))
    queue = await raw_channel.declare_queue("desk", passive=True)
    assert queue.declaration_result.message_count == 0


async def test_a_message_of_many_frames_arrives_whole(transport_url):
    value = "é" * 300_000
    async with our_server(transport_url), our_client(transport_url) as client:
        assert await call(client, "echo", value=value) == value


async def test_a_fanout_needs_no_listener_but_a_cast_does(transport_url, monkeypatch):
    monkeypatch.setattr("kilonova.rpc.client.CAST_TIMEOUT", 0)
    async with our_client(transport_url) as client:
        async with our_server(transport_url):
            await client.cast(Context(), "note", {"value": 1}, version="2.0", fanout=True)
        await client.cast(Context(), "note", {"value": 2}, version="2.0", fanout=True)
        with pytest.raises(RPC_FAILURES, match=r"no queue desk\.gone"):
            await client.cast(Context(), "note", {"value": 3}, version="2.0", server="gone")


async def test_an_old_server_replies_through_an_exchange_in_two_parts(transport_url, raw_channel):
    requests = []
    async with connect(transport_url) as bus:
        await bus.consume(
            Address(AddressKind.TOPIC, "desk"), lambda b, _: not requests.append(decode(b))
        )
        answer = call(RpcClient(bus, topic="desk"), "echo", value=1)
        [request] = await eventually(lambda: requests)
        name = request["_reply_q"]
        exchange = await raw_channel.declare_exchange(name, "direct", auto_delete=True)
        for part in ({"result": 1}, {"result": None, "ending": True}):
            reply = encode(part | {"failure": None, "_msg_id": request["_msg_id"]})
            await exchange.publish(aio_pika.Message(reply), name)
        assert await answer == 1


async def test_managed_queue_names_are_distinct_and_come_back(transport_url):
    options = {"use_queue_manager": True, "hostname": "test", "processname": "names"}
    async with connect(transport_url, **options) as one, connect(transport_url, **options) as two:
        names = [await one.reply_queue(), await two.reply_queue()]
    assert names == ["reply_test:names:1", "reply_test:names:2"]
    async with connect(transport_url, **options) as again:
        assert await again.reply_queue() == names[0]


async def test_a_body_that_cannot_be_read_costs_one_line_and_is_not_requeued(
    transport_url, raw_channel, caplog
):
    async with our_server(transport_url), our_client(transport_url) as client:
        for headers in ({}, {"compression": "application/x-gzip"}, {"compression": "unknown"}):
            await raw_channel.default_exchange.publish(
                aio_pika.Message(b"\xffjunk", headers=headers), "desk"
            )
        assert await call(client, "echo", value=1) == 1
    assert [line.startswith("Dropped a message on desk") for line in caplog.messages] == [True] * 3
    queue = await raw_channel.declare_queue("desk", passive=True)
    assert queue.declaration_result.message_count == 0


async def test_a_transient_queue_drops_what_has_expired(transport_url):
    async with connect(transport_url, rabbit_quorum_queue=True) as bus:
        desk, client = Desk(), RpcClient(bus, topic="desk")
        async with RpcServer(bus, [desk], topic="desk", durable_backlog=False):
            pass
        await client.cast(Context(), "note", {"value": "stale"}, version="2.0", expires=0)
        await client.cast(Context(), "note", {"value": "kept"}, version="2.0", expires=60)
        async with RpcServer(bus, [desk], topic="desk", durable_backlog=False):
            assert await eventually(lambda: desk.notes) == ["kept"]
