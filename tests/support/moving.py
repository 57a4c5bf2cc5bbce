"""Moving servers in tests. Every rest is audited, and compared with the drivers' guests."""

import asyncio

import sqlalchemy as sa
from kilonova.objects.messages.servers import Stage
from kilonova.rpc.compute import ComputeAPI
from kilonova.store import schema
from kilonova.store.audit.checks import audit
from kilonova.store.inventory.hosts import SetForcedDown
from kilonova.testing import eventually

from tests.support.clouds import flavor

KINDS = ("resize", "migrate", "live_migrate", "evacuate")
QUICK_LEASES = {"conductor": {"lease_time": 0.3}}


async def host_uuid(cloud, name):
    [row] = await cloud.rows(sa.select(schema.hosts.c.uuid).where(schema.hosts.c.name == name))
    return row.uuid


async def force_down(cloud, name, down=True):
    await cloud.store.write(SetForcedDown(await host_uuid(cloud, name), down))


async def built_on(cloud, name, size=None, **options):
    [server] = await cloud.build(size, force_hosts=[name], **options)
    assert (server.status, server.host) == ("ACTIVE", name), server.fault
    return server


async def begin(cloud, kind, server, to=None, size=None):
    """Start a move, and return its UUID. A resize is to the same size unless one is given."""
    if kind == "evacuate":
        await force_down(cloud, server.host)
    extra = [size or flavor()] if kind == "resize" else []
    return await getattr(cloud.conductor, f"{kind}_server")(cloud.context, server.uuid, *extra, to)


async def rest(cloud, server):
    [server] = await cloud.settle([server.uuid])
    assert not (faults := await audit(cloud.store)), faults
    return server


async def decide(cloud, server, keep=True):
    method = cloud.conductor.confirm_resize if keep else cloud.conductor.revert_resize
    await method(cloud.context, server.uuid)
    return await rest(cloud, server)


async def finish(cloud, server):
    server = await rest(cloud, server)
    return await decide(cloud, server) if server.status == "VERIFY_RESIZE" else server


async def move(cloud, kind, server, to=None, size=None):
    """Move a server to the very end. Return it, and its migration."""
    uuid = await begin(cloud, kind, server, to, size)
    server = await finish(cloud, server)
    return server, (await cloud.conductor.get_migrations(cloud.context, [uuid]))[0]


def hold(cloud, stage):
    """Make every host wait at a stage until the event that is returned is set."""
    gate = asyncio.Event()
    for driver in cloud.drivers.values():
        driver.gates[Stage(stage)] = gate
    return gate


def lose(monkeypatch, stage):
    """Have the messages of a stage never reach their host."""
    send = ComputeAPI.move_server

    async def send_the_others(*args, **more):
        if more["stage"] is not stage:
            await send(*args, **more)

    monkeypatch.setattr(ComputeAPI, "move_server", send_the_others)


async def reach(cloud, step):
    async def is_there():
        return step in [row.step for row in await cloud.rows(schema.operations.select())]

    await eventually(is_there)
    assert not (faults := await audit(cloud.store)), faults


def running_on(cloud, server):
    return sorted(name for name, driver in cloud.drivers.items() if server.uuid in driver.running)


def kept_on(cloud, server):
    return sorted(name for name, driver in cloud.drivers.items() if server.uuid in driver.guests)


async def load(cloud, figure):
    """Return the roots on which io_ops or failed_builds is not 0."""
    usages, providers = schema.usages, schema.providers
    query = sa.select(providers.c.name, usages.c[figure]).where(
        usages.c.provider_uuid == providers.c.uuid, usages.c[figure] != 0
    )
    return dict(map(tuple, await cloud.rows(query)))
