"""Overload, a writer that stalls, a full disk, and going back to a backup."""

import asyncio
import contextlib
import functools
import sqlite3
from dataclasses import replace

import pytest
import sqlalchemy as sa
from kilonova.conductor import admission
from kilonova.objects.errors import Unavailable
from kilonova.rpc.transport import memory
from kilonova.scheduler.service import serve_scheduler
from kilonova.store import open_store, schema
from kilonova.store.audit.checks import audit
from kilonova.store.engine.database import Database
from kilonova.store.inventory.hosts import SetDisabled
from kilonova.testing import eventually
from kilonova.testing.server import HOST, USER, find_program, run
from oslo_messaging import MessageDeliveryFailure

from tests.support.clouds import cloud_of, host

BIG = host("a", vcpus=10_000, memory_mb=10**8, disk_gb=10**6)


async def test_overloaded_conductor_refuses_builds_and_ends_those_it_took(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "MAX_IN_FLIGHT", 40)
    async with cloud_of(tmp_path, BIG, only=["conductor", "compute"]) as cloud:
        taken = [uuid for _ in range(2) for uuid in await cloud.start_build(count=10)]
        tasks = len(asyncio.all_tasks())
        for _ in range(100):
            with pytest.raises(Unavailable, match="overloaded: 20 servers wait"):
                await cloud.start_build()
        assert len(asyncio.all_tasks()) < tasks + 10
        assert len(await cloud.rows(schema.servers.select())) == 20
        async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
            assert {server.status for server in await cloud.settle(taken)} == {"ACTIVE"}
            assert (await cloud.build())[0].status == "ACTIVE"


async def test_full_queue_refuses_calls_and_serves_those_it_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MAX_BACKLOG", 10)
    async with cloud_of(tmp_path, BIG, only=[]) as cloud:
        calls = [asyncio.create_task(cloud.place()) for _ in range(30)]
        for call in calls[10:]:
            with pytest.raises(MessageDeliveryFailure, match="10 messages are already waiting"):
                await call
        async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
            assert await asyncio.gather(*calls[:10]) == ["a"] * 10
        assert await cloud.used() == {"a": 10}


async def test_writer_that_stalls_with_the_lock_is_cut_off_and_starts_again(
    tmp_path, any_server_url
):
    async with (
        cloud_of(tmp_path, BIG, only=[], database={"connection": any_server_url}) as cloud,
        open_store(cloud.settings) as stalling,
    ):
        database, seen, thawed = stalling.database, [], asyncio.Event()
        database._dialect = replace(database._dialect, stall_seconds=1)
        await database.close()  # so that it connects again
        mark = schema.listening.update().values(seconds=schema.listening.c.seconds + 1)

        async def stall(connection):
            revision = await stalling.feed.lock(connection)
            await connection.execute(mark)
            seen.append(revision)
            await thawed.wait()

        stalled = asyncio.create_task(database.write(stall))
        await eventually(lambda: seen)
        await cloud.store.write(SetDisabled("a", True))
        assert [row.seconds for row in await cloud.rows(schema.listening.select())] == [0]
        thawed.set()
        await stalled
        assert seen == [seen[0], seen[0] + 1]
        assert [row.seconds for row in await cloud.rows(schema.listening.select())] == [1]


async def test_full_disk_refuses_writes_and_corrupts_nothing(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(Database._run_with_retries, "__defaults__", (0,))  # no waiting for space
    async with cloud_of(tmp_path, BIG, conductor={"lease_time": 0.3}) as cloud:
        database, taken = cloud.store.database, []
        room = {"pages": (await cloud.rows(sa.text("PRAGMA page_count")))[0][0] + 25}

        def limit(_connection, cursor, statement, *_):
            if statement.startswith("BEGIN"):
                cursor.execute(f"PRAGMA max_page_count = {room['pages']}")

        sa.event.listen(database._engine.sync_engine, "before_cursor_execute", limit)
        with pytest.raises(Unavailable, match="log says why"):
            for _ in range(1000):
                taken += await cloud.start_build(count=3)
        assert "disk is full" in caplog.text
        assert taken and {row.uuid for row in await cloud.rows(schema.servers.select())} == {*taken}
        assert await cloud.rows(sa.text("PRAGMA integrity_check")) == [("ok",)]
        assert await audit(cloud.store) == []

        room["pages"] = 10**6
        assert {server.status for server in await cloud.settle(taken)} == {"ACTIVE"}
        assert (await cloud.used(), await audit(cloud.store)) == ({"a": len(taken)}, [])


def copy_of_sqlite(url, folder):
    with contextlib.closing(sqlite3.connect(sa.make_url(url).database)) as connection:
        connection.execute("VACUUM INTO ?", [str(folder / "backup.db")])
    return f"sqlite:///{folder / 'backup.db'}"


def copy_of_postgresql(url, folder, server):
    restored, file = server.create_database(), folder / "backup.dump"
    login = [f"--host={HOST}", f"--port={server.port}", f"--username={USER}"]
    dump, restore = (
        find_program(name, "postgresql", [server._psql.parent])
        for name in ("pg_dump", "pg_restore")
    )
    env = {"PGPASSWORD": server.password}
    run([dump, *login, "--format=custom", f"--file={file}", sa.make_url(url).database], env)
    run([restore, *login, f"--dbname={sa.make_url(restored).database}", file], env)
    return restored


def copy_of_mariadb(url, folder, server):
    restored, file = server.create_database(), folder / "backup.sql"
    login = ["--no-defaults", f"--host={HOST}", f"--port={server.port}", f"--user={USER}"]
    options = ["--single-transaction", f"--result-file={file}", sa.make_url(url).database]
    dump = find_program("mariadb-dump", "mariadb-client")
    run([dump, *login, *options], {"MYSQL_PWD": server.password})
    server.query(f"source {file}", restored)
    return restored


async def wait_for(event, guest):
    await event.wait()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "mariadb"])
async def test_backup_of_a_running_cloud_carries_on_with_its_open_builds(tmp_path, request, kind):
    servers = [] if kind == "sqlite" else [request.getfixturevalue(kind)]
    url = servers[0].create_database() if servers else f"sqlite:///{tmp_path / 'live.db'}"
    copy = {"sqlite": copy_of_sqlite, "postgresql": copy_of_postgresql, "mariadb": copy_of_mariadb}
    leases = {"conductor": {"lease_time": 0.5}}
    async with cloud_of(tmp_path, BIG, database={"connection": url}, **leases) as cloud:
        [built] = await cloud.build()
        copied = asyncio.Event()
        cloud.drivers["a"].spawn = functools.partial(wait_for, copied)
        building = await cloud.start_build()
        restored = await asyncio.to_thread(copy[kind], url, tmp_path, *servers)
        copied.set()
    async with cloud_of(tmp_path, BIG, database={"connection": restored}, **leases) as cloud:
        servers = await cloud.settle([built.uuid, *building])
        assert [server.status for server in servers] == ["ACTIVE", "ACTIVE"]
        assert (await cloud.used(), await audit(cloud.store)) == ({"a": 2}, [])
