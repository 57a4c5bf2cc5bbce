"""What a server knows of callers that have stopped waiting."""

import asyncio

import pytest
from kilonova.rpc import Context, RpcServer
from kilonova.rpc.transport.base import Address, AddressKind
from kilonova.rpc.wire.envelope import decode, encode
from oslo_messaging import MessagingTimeout

from .endpoints import Desk


async def send_as_nova(bus, method, **args):
    """Nova waits 60 s for a heartbeat, but lets its call stay queued for 1,800 s."""
    request = {"method": method, "args": args, "version": "2.0", "_timeout": 60}
    body = encode(request | {"_msg_id": "1", "_reply_q": "nova"})
    await bus.publish(Address(AddressKind.TOPIC, "desk"), body, expires=1800)


@pytest.mark.parametrize("monitor_timeout", [None, 4])
async def test_a_handler_learns_when_the_whole_timeout_ends(desk, client, elapse, monitor_timeout):
    options = {"version": "2.0", "timeout": 30, "monitor_timeout": monitor_timeout}
    call = asyncio.create_task(client.call(Context(), "watch", {}, **options))
    await elapse(29)
    [has_given_up] = desk.notes
    assert not has_given_up()
    await elapse(2)
    assert has_given_up()
    with pytest.raises(MessagingTimeout):
        await call


async def test_a_caller_that_missed_its_heartbeats_stays_gone(bus, desk, elapse, monkeypatch):
    await send_as_nova(bus, "watch")
    await elapse(200)
    [has_given_up] = desk.notes
    assert not has_given_up()

    recovered, publish = asyncio.Event(), bus.publish

    async def during_an_outage(*message):
        await recovered.wait()
        await publish(*message)

    monkeypatch.setattr(bus, "publish", during_an_outage)
    await elapse(61)
    recovered.set()
    await elapse(31)
    assert has_given_up()


async def test_a_call_that_waited_too_long_for_a_place_is_refused_unrun(bus, client, elapse):
    replies = []
    await bus.consume(Address(AddressKind.REPLY, "nova"), lambda b, _: not replies.append(b))
    async with RpcServer(bus, [desk := Desk()], topic="desk", pool_size=1):
        await client.cast(Context(), "hold", {"value": "first"}, version="2.0")
        await send_as_nova(bus, "note", value="too late")
        await client.cast(Context(), "note", {"value": "a cast"}, version="2.0")
        await elapse(30)
        await send_as_nova(bus, "note", value="in time")
        await elapse(31)
        desk.release.set()
        await elapse(1)
    assert desk.notes == ["first", "a cast", "in time"]
    assert "its caller's timeout has passed" in decode(replies[0])["failure"]
