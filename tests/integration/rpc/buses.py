"""The two ends of the bus tests: kilonova's, and oslo.messaging's own."""

import asyncio
from contextlib import asynccontextmanager

import oslo_messaging
from kilonova.rpc import Context, RpcClient, RpcServer, open_transport
from kilonova.settings import Settings
from oslo_config.cfg import ConfigOpts

from tests.unit.rpc.endpoints import Desk

COMMON_OPTIONS = {"rabbit_retry_interval": 0.1, "rabbit_retry_backoff": 0}


def connect(url, **options):
    options = COMMON_OPTIONS | options
    return open_transport(Settings(default={"transport_url": url}, oslo_messaging_rabbit=options))


@asynccontextmanager
async def our_server(url, pool_size=1024, **options):
    desk = Desk()
    async with (
        connect(url, **options) as bus,
        RpcServer(bus, [desk], topic="desk", server="one", fanout=True, pool_size=pool_size),
    ):
        try:
            yield desk
        finally:
            desk.release.set()


@asynccontextmanager
async def our_client(url, timeout=30, **options):
    async with connect(url, **options) as bus:
        yield RpcClient(bus, topic="desk", timeout=timeout)


def call(client, method, **args):
    return asyncio.create_task(client.call(Context(), method, args, version="2.0"))


@asynccontextmanager
async def oslo_transport(url, **options):
    conf = ConfigOpts()
    conf([], default_config_files=[], default_config_dirs=[])
    query = "&".join(f"{name}={value}" for name, value in options.items())
    transport = oslo_messaging.get_rpc_transport(conf, f"{url}?{query}")
    conf.set_override("control_exchange", "nova")
    try:
        yield transport
    finally:
        await asyncio.to_thread(transport.cleanup)


def oslo_target(**more):
    return oslo_messaging.Target(exchange="nova", topic="desk", version="2.0", **more)


class OsloDesk:
    target = oslo_messaging.Target(version="2.0")

    def __init__(self):
        self.notes = []

    def echo(self, context, value):
        return value

    def note(self, context, value):
        self.notes.append(value)


@asynccontextmanager
async def oslo_server(transport):
    desk = OsloDesk()
    server = oslo_messaging.get_rpc_server(transport, oslo_target(server="two"), [desk])
    await asyncio.to_thread(server.start)
    try:
        yield desk
    finally:
        await asyncio.to_thread(server.stop)
        await asyncio.to_thread(server.wait)
