"""What only a real database server shows: cut connections, its limits, its login, its proxy."""

import asyncio
import dataclasses

import pytest
import sqlalchemy as sa
from kilonova.bridge.nova_db.source import cell_database
from kilonova.objects.errors import InvalidRequest
from kilonova.providers.host import AggregateInfo
from kilonova.store import migrations, open_store, schema
from kilonova.store.engine import sql
from kilonova.store.engine.database import Database
from kilonova.store.inventory.aggregates import CreateAggregate
from kilonova.testing import eventually

from tests.support.clouds import new_uuid, settings_for
from tests.support.relay import Relay

MYSQL_FAMILY = ["mariadb", pytest.param("mysql", marks=pytest.mark.slow)]


def store_at(folder, url):
    return open_store(settings_for(folder, database={"connection": url}), migrate=True)


def create(name, **metadata):
    return CreateAggregate(AggregateInfo(new_uuid(), name, metadata))


async def test_write_whose_commit_is_cut_is_stored_once_and_says_so(tmp_path, any_server_url):
    async with (
        store_at(tmp_path, any_server_url) as other,
        Relay(any_server_url) as relay,
        store_at(tmp_path, relay.url) as store,
    ):

        async def is_committed():
            # Another writer gets in before the first one tries again.
            return await other.feed.revision() and await other.write(create("later"))

        relay.cut_when = is_committed
        assert (await store.write(create("rack"))).aggregate.name == "rack"
        assert (relay.cut_when, await store.feed.revision()) == (None, 2)


@pytest.mark.slow
@pytest.mark.parametrize(("server", "limit"), [("mariadb", 16_777_216), ("mysql", 33_554_430)])
async def test_oversized_write_fails_alone_and_is_no_outage(
    request, server, limit, tmp_path, caplog
):
    server = request.getfixturevalue(server)
    async with store_at(tmp_path, server.create_database()) as store:
        # JSON doubles each quote, and SQL doubles it again.
        changes = create("a"), create("huge", text='"' * (limit // 4 + 1)), create("b")
        first, refusal, last = await asyncio.gather(
            *map(store.write, changes), return_exceptions=True
        )
        assert (first.aggregate.name, last.aggregate.name) == ("a", "b")
        assert isinstance(refusal, InvalidRequest)
        assert f"too large for the database, which takes {limit:,} bytes" in str(refusal)
        await store.write(create("large", text="x" * (limit - 4000)))
    assert "Cannot use the database" not in caplog.text


async def test_texts_of_a_batch_are_stored_as_they_are(tmp_path, any_database_url):
    pieces = "'", '"', "\\", "\\'; --", "%s", "(%s, %s)", "\n", "é", "\N{ROCKET}"
    texts = [piece * repeats for piece in pieces for repeats in (1, 300)]
    rows = [{"revision": number, "entry": text} for number, text in enumerate(texts, 1)]
    async with store_at(tmp_path, any_database_url) as store:
        await store.database.write(lambda connection: sql.upsert(connection, schema.feed, rows))
        stored = await store.database.read(lambda c: c.execute(schema.feed.select()))
    assert dict(stored.all()) == dict(enumerate(texts, 1))


@pytest.mark.parametrize("server", MYSQL_FAMILY)
async def test_rows_that_together_exceed_a_packet_are_stored(request, server, tmp_path):
    # Their 17 million characters would be 34 million in hexadecimal.
    rows = [{"revision": number, "entry": "x" * 1_000_000} for number in range(17)]
    length = sa.select(sa.func.sum(sa.func.length(schema.feed.c.entry)))
    async with store_at(tmp_path, request.getfixturevalue(server).create_database()) as store:
        await store.database.write(lambda connection: sql.upsert(connection, schema.feed, rows))
        assert await store.database.read(lambda c: c.scalar(length)) == 17_000_000


async def test_faulty_statement_is_no_outage(tmp_path, any_database_url, caplog):
    async with store_at(tmp_path, any_database_url) as store:
        with pytest.raises(sa.exc.DBAPIError, match="absent"):
            await store.database.read(lambda c: c.exec_driver_sql("SELECT absent FROM hosts"))
    assert "Cannot use the database" not in caplog.text


async def test_migration_waits_for_a_living_holder_of_the_lock(tmp_path, mariadb, monkeypatch):
    monkeypatch.setattr(migrations.lock, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(migrations.lock, "_POLLS_UNTIL_ABANDONED", 20)
    url = mariadb.create_database()
    database = Database(settings_for(tmp_path, database={"connection": url}))

    async def has_beaten_long():
        return await database.read(lambda c: c.scalar(sa.select(table.c.beats))) > 60

    table = migrations.lock.TABLE
    async with migrations.lock.migration_lock(database):
        waiting = asyncio.create_task(migrations.upgrade(database))
        await eventually(has_beaten_long)
        assert mariadb.query("SHOW TABLES", url) == table.name
    await waiting
    await migrations.check(database)
    await database.close()


@pytest.mark.parametrize("server", MYSQL_FAMILY)
async def test_migration_that_died_is_taken_over(request, server, tmp_path, monkeypatch):
    monkeypatch.setattr(migrations.lock, "_POLLS_UNTIL_ABANDONED", 2)
    server = request.getfixturevalue(server)
    url = server.create_database()
    async with store_at(tmp_path, url):
        # Schema changes are not rolled back, so it leaves its tables, and no version.
        server.query(f"DELETE FROM {migrations.VERSION_TABLE}", url)
        server.query(f"INSERT INTO {migrations.lock.TABLE.name} VALUES (1, 'dead', 7)", url)
    async with store_at(tmp_path, url) as store:
        await migrations.check(store.database)


@pytest.mark.slow
@pytest.mark.parametrize("whose", ["ours", "nova's"])
async def test_default_login_of_mysql_works_without_tls(tmp_path, mysql, whose):
    url = mysql.create_database()
    assert "caching_sha2_password" in mysql.query("SHOW CREATE USER CURRENT_USER()")
    settings = settings_for(tmp_path, database={"connection": url})
    database = Database(settings) if whose == "ours" else cell_database(settings, "cell1", url)
    mysql.query("FLUSH PRIVILEGES")  # a cached password would let any driver in
    await database.reach(keep_trying=False)
    cipher = await database.snapshot(lambda c: c.exec_driver_sql("SHOW STATUS LIKE 'Ssl_cipher'"))
    assert cipher.all() == [("Ssl_cipher", "")]
    await database.close()


@pytest.mark.slow
async def test_idle_connection_that_mysql_has_closed_is_no_outage(tmp_path, mysql, caplog):
    async with store_at(tmp_path, mysql.create_database("idle")) as store:
        database = store.database
        database._dialect = dataclasses.replace(database._dialect, stall_seconds=1)
        await database.close()  # so that it connects again
        await store.feed.revision()
        connected = "SELECT id FROM information_schema.processlist WHERE db = 'idle'"
        await eventually(lambda: not mysql.query(connected))
        await store.write(create("rack"))
    assert "Cannot use the database" not in caplog.text


@pytest.mark.slow
async def test_settings_hold_behind_pgbouncer_and_stay_with_nobody_else(tmp_path, pgbouncer):
    url = pgbouncer.create_database("hasty")
    pgbouncer.query("ALTER DATABASE hasty SET synchronous_commit = off")
    query = sa.text(
        "SELECT current_setting('synchronous_commit'),"
        " current_setting('idle_in_transaction_session_timeout')"
    )
    async with store_at(tmp_path, url) as store:

        async def settings_in(run):
            results = await asyncio.gather(*(run(lambda c: c.execute(query)) for _ in range(20)))
            return {tuple(result.one()) for result in results}

        assert await settings_in(store.database.write) == {("on", "20s")}
        assert await settings_in(store.database.read) == {("off", "0")}


async def test_statements_stay_prepared_without_a_pooler(tmp_path, postgresql):
    async with store_at(tmp_path, postgresql.create_database()) as store:
        query = sa.text("SELECT count(*) FROM pg_prepared_statements")
        assert await store.database.read(lambda connection: connection.scalar(query)) > 0
