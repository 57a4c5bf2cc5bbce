"""A tap gets a copy of each message on a topic, and takes none from its servers."""

import asyncio

import pytest
from kilonova.objects.errors import KilonovaError
from kilonova.rpc import open_transport
from kilonova.rpc.transport.base import Address, AddressKind
from kilonova.rpc.transport.rabbit.tap import Tap
from kilonova.settings import Settings

TOPIC = Address(AddressKind.TOPIC, "scheduler")


def settings_for(url, **default):
    rabbit = {"kombu_compression": "gzip"}
    return Settings(default={"transport_url": url, **default}, oslo_messaging_rabbit=rabbit)


async def test_tap_copies_messages_and_comes_back_after_an_outage(rabbitmq):
    settings, served, copied = settings_for(rabbitmq.create_bus()), asyncio.Queue(), asyncio.Queue()
    tap = Tap(settings, TOPIC.name)
    async with asyncio.timeout(90), open_transport(settings) as bus:
        await bus.consume(TOPIC, lambda body, _: served.put_nowait(body) is None)
        await tap.check()
        async with tap.reading(copied.put_nowait):
            await bus.publish(TOPIC, b"first")
            assert await served.get() == await copied.get() == b"first"

            vhost = settings.default.transport_url.rpartition("/")[2]
            await asyncio.to_thread(rabbitmq.ctl, "close_all_connections", "-p", vhost, "test")
            while copied.empty():
                await bus.publish(TOPIC, b"later")
                await asyncio.sleep(0.1)
            assert await served.get() == await copied.get() == b"later"


async def test_wrong_bus_is_refused_with_the_cause(rabbitmq):
    async def refused(reason, url, **default):
        with pytest.raises(KilonovaError, match=reason):
            await Tap(settings_for(url, **default), TOPIC.name).check()

    url = rabbitmq.create_bus()
    await refused("no queue 'scheduler'", url)
    await refused("virtual host does not exist", f"{url}-missing")
    await refused("password was refused", url.replace("@", "x@"))
    async with open_transport(settings_for(url)) as bus:
        server = await bus.consume(TOPIC, lambda *_: True)
        await refused("no exchange 'other'", url, control_exchange="other")
        await server.cancel()
        await refused("nothing reads the queue", url)
