"""Purging old history, by the command's pass and by the conductor's retention time."""

import sqlalchemy as sa
from kilonova.store import purge, schema
from kilonova.store.audit.checks import audit
from kilonova.store.inventory.hosts import SetForcedDown
from kilonova.store.purge import Purge
from kilonova.testing.waiting import eventually

from tests.functional.api.compute import build, call
from tests.functional.api.test_lifecycle import act
from tests.support.api import api_of
from tests.support.clouds import host

LIVE = "os-migrateLive", {"host": None, "block_migration": "auto"}


async def counts(cloud, *tables):
    count = sa.select(sa.func.count())
    return [(await cloud.rows(count.select_from(schema.metadata.tables[t])))[0][0] for t in tables]


async def purged(cloud, before=1e12):
    done = Purge(cloud.store, before)
    await done.run()
    return done


async def check_purge(cloud, monkeypatch):
    monkeypatch.setattr(purge, "BATCH_ROWS", 2)
    monkeypatch.setattr(purge, "KEPT_HISTORY", 2)
    async with api_of(cloud) as api:
        living, *old, recent = [await build(api, description="d") for _ in range(5)]
        for server in (living, living, living, old[0]):
            await act(api, api.admin, server, *LIVE)
        await call(api.admin, "POST", f"/servers/{living['id']}/action", {"migrate": None})
        await eventually(
            lambda: cloud.rows(schema.servers.select().filter_by(status="VERIFY_RESIZE"))
        )
        for server in old:
            await cloud.delete(server["id"])
        cut = cloud.store.clock()
        await cloud.delete(recent["id"])
        tables = "servers", "server_details", "actions", "migrations"
        assert await counts(cloud, *tables) == [5, 5, 14, 5]

        assert not (await purged(cloud, 0)).deleted
        done = await purged(cloud, cut)
        assert [done.deleted[table] for table in tables] == [3, 3, 10, 3]
        assert await counts(cloud, *tables) == [2, 2, 4, 2]
        assert await audit(cloud.store) == []
        assert (await act(api, api.admin, living, "confirmResize"))["status"] == "ACTIVE"


async def test_purge_takes_only_what_ended_before_its_time(start, monkeypatch):
    await check_purge(await start(host("a"), host("b")), monkeypatch)


async def test_server_is_kept_while_a_host_that_may_have_its_guest_is_down(start):
    cloud = await start(host("a"), host("b"))
    uuids = [(await cloud.start_build(force_hosts=[name]))[0] for name in "ab"]
    await cloud.settle(uuids)
    [down] = await cloud.rows(schema.hosts.select().filter_by(name="a"))
    await cloud.store.write(SetForcedDown(down.uuid, True))
    for uuid in uuids:
        await cloud.delete(uuid)
    assert (await purged(cloud)).kept_servers == 1
    assert [row.uuid for row in await cloud.rows(schema.servers.select())] == uuids[:1]
    await cloud.store.write(SetForcedDown(down.uuid, False))
    assert (await purged(cloud)).deleted["servers"] == 1


async def test_retention_leaves_nothing_of_a_deleted_server(start):
    cloud = await start(host("a"), conductor={"retention_time": 0.5})
    tables = "servers", "actions", "decision_pages"
    uuids = await cloud.start_build(count=2)
    await cloud.settle(uuids)
    await eventually(lambda: cloud.rows(schema.decision_pages.select()))
    await cloud.conductor.delete_server(cloud.context, uuids[0])

    async def is_purged():
        return await counts(cloud, *tables) == [1, 1, 0]

    await eventually(is_purged)
