"""The frame path's frames, compared with how pamqp reads and writes them."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kilonova.rpc.transport.base import Unroutable
from kilonova.rpc.transport.rabbit.frame_path import Inbox, Outbox
from kilonova.rpc.transport.rabbit.frames import FrameTap, publish_frames
from kilonova.rpc.transport.rabbit.message_path import Interrupted, Nacked, Outgoing
from oslo_messaging import MessageDeliveryFailure
from pamqp import frame
from pamqp.body import ContentBody
from pamqp.commands import Basic
from pamqp.header import ContentHeader
from pamqp.heartbeat import Heartbeat

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


class FakeSocket:
    backlog = 0

    def __init__(self):
        self.tap = FrameTap()
        self.written = b""

    def write(self, frames):
        self.written += frames


def parse(data):
    frames = []
    while data:
        used, _, parsed = frame.unmarshal(data)
        frames.append(parsed)
        data = data[used:]
    return frames


def message(method, body=b"", **properties):
    chunks = [ContentBody(body[at : at + 16]) for at in range(0, len(body), 16)]
    header = ContentHeader(body_size=len(body), properties=Basic.Properties(**properties))
    return b"".join(frame.marshal(each, 1) for each in (method, header, *chunks))


def delivery(tag, body=b""):
    return message(Basic.Deliver("me", tag, exchange="nova", routing_key="desk"), body)


@seeded
@given(st.binary(max_size=300), st.text(max_size=20), st.sampled_from([None, "0", "60000"]))
def test_pamqp_reads_a_publish_as_it_was_meant(body, key, expiration):
    headers = {"compression": "application/x-gzip"}
    data = publish_frames(1, 108, "nova", key, Outgoing(body, headers, expiration), "7")
    method, header, *chunks = parse(data)
    assert (method.exchange, method.routing_key, method.mandatory) == ("nova", key, True)
    expected = Basic.Properties(
        "application/json", "utf-8", headers, 2, 0, expiration=expiration, message_id="7"
    )
    assert (dict(header.properties), header.body_size) == (dict(expected), len(body))
    assert b"".join(chunk.value for chunk in chunks) == body
    assert all(len(chunk.value) <= 100 for chunk in chunks)


@seeded
@given(st.lists(st.binary(max_size=50), max_size=4), st.integers(1, 200))
def test_deliveries_are_taken_out_however_the_stream_is_cut(bodies, cut):
    async def read():
        socket, received = FakeSocket(), []
        Inbox(socket, 1, 256).consumers["me"] = lambda tag, body, *_: received.append((tag, body))
        other = frame.marshal(Basic.QosOk(), 1)
        stream = b"".join(delivery(tag, body) + other for tag, body in enumerate(bodies, 1))
        for at in range(0, len(stream), cut):
            socket.tap.feed_data(stream[at : at + cut])
        socket.tap.feed_eof()
        return received, parse(await socket.tap.read())

    received, passed_on = asyncio.run(read())
    assert received == list(enumerate(bodies, 1))
    assert [f.name for f in passed_on if not isinstance(f, Heartbeat)] == ["Basic.QosOk"] * len(
        bodies
    )


async def test_aiormq_hears_a_heartbeat_while_only_messages_arrive():
    socket = FakeSocket()
    Inbox(socket, 1, 256)
    socket.tap.feed_data(delivery(1))
    socket.tap.feed_eof()
    assert [type(each) for each in parse(await socket.tap.read())] == [Heartbeat]


async def test_one_ack_covers_many_unless_a_message_is_being_held():
    inbox = Inbox(socket := FakeSocket(), 1, 256)
    inbox.consumers["me"] = lambda *_: None
    socket.tap.feed_data(b"".join(map(delivery, (1, 2, 3, 4))))
    for batch in ((2, 3), (1, 4)):
        for tag in batch:
            inbox.acknowledge(tag)
        inbox.flush()
    acks = [(ack.delivery_tag, ack.multiple) for ack in parse(socket.written)]
    assert acks == [(2, False), (3, False), (4, True)]


async def test_each_publisher_learns_the_fate_of_its_own_message():
    outbox = Outbox(socket := FakeSocket(), 1, 4096)
    sends = [outbox.publish("nova", "desk", Outgoing(b"{}", {}, None)) for _ in range(5)]
    fates = asyncio.gather(*sends, return_exceptions=True)
    await asyncio.sleep(0)
    socket.tap.feed_data(
        message(Basic.Return(312, "NO_ROUTE", "nova", "desk"), b"{}", message_id="2")
        + frame.marshal(Basic.Ack(3, multiple=True), 1)
        + frame.marshal(Basic.Nack(4), 1)
    )
    outbox.close(Interrupted)
    kinds = [fate and type(fate) for fate in await fates]
    assert kinds == [None, Unroutable, None, Nacked, Interrupted]


async def test_publishing_stops_when_the_broker_stops_reading():
    outbox = Outbox(socket := FakeSocket(), 1, 4096)
    socket.backlog = 10**9
    with pytest.raises(MessageDeliveryFailure, match="alarms"):
        await outbox.publish("nova", "desk", Outgoing(b"{}", {}, None))
