"""The store on each database."""

import asyncio
import contextlib
import dataclasses
import os
import signal

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from kilonova.objects.errors import ClaimRefused, Unavailable
from kilonova.providers.request.model import Candidate
from kilonova.store import feed, migrations, open_store, schema
from kilonova.store.allocations.claims import Claim, Claimant
from kilonova.store.allocations.optimistic import OptimisticClaims
from kilonova.store.audit import audit
from kilonova.store.engine import database, round_trips
from kilonova.store.inventory.hosts import SetDisabled

from tests.support.clouds import cloud_of, host, new_uuid, settings_for
from tests.support.relay import Relay

NODE = new_uuid()


@pytest.fixture
async def cloud(tmp_path, any_database_url):
    hosts = host("a", vcpus=100, uuid=NODE), host("b")
    async with cloud_of(
        tmp_path, *hosts, only=[], database={"connection": any_database_url}
    ) as cloud:
        yield cloud


def claim(*vcpus, project="project"):
    choices = [(Candidate(NODE, {NODE: {"VCPU": amount}}, {}),) for amount in vcpus]
    return Claim(Claimant(new_uuid(), tuple(new_uuid() for _ in vcpus), project, "user"), choices)


async def outcomes(store, claims):
    done = await asyncio.gather(*map(store.write, claims), return_exceptions=True)
    return [type(outcome) for outcome in done]


async def test_migrations_build_exactly_the_schema(cloud):
    def differences(connection):
        options = {
            "version_table": migrations.VERSION_TABLE,
            "compare_type": False,
            "include_name": lambda name, *_: name != migrations.lock.TABLE.name,
        }
        return compare_metadata(
            MigrationContext.configure(connection, opts=options), schema.metadata
        )

    assert await cloud.store.database.read(lambda c: c.run_sync(differences)) == []


async def test_migrating_twice_at_once_is_harmless(tmp_path, any_server_url):
    settings = settings_for(tmp_path, database={"connection": any_server_url})

    async def migrate():
        async with open_store(settings, migrate=True) as store:
            return await store.feed.revision()

    assert await asyncio.gather(migrate(), migrate()) == [0, 0]


async def test_refused_member_of_a_batch_is_undone_whole_and_alone(cloud):
    before = await cloud.store.feed.revision()
    assert await outcomes(cloud.store, [claim(60), claim(30, 30), claim(40)]) == [
        list,
        ClaimRefused,
        list,
    ]
    assert await cloud.used() == {"a": 100}
    assert await cloud.store.feed.revision() == before + 1


async def test_member_that_the_database_itself_refuses_fails_alone(cloud):
    kinds = await outcomes(cloud.store, [claim(1), claim(2, project=None), claim(4)])
    assert kinds == [list, sa.exc.IntegrityError, list]
    assert await cloud.used() == {"a": 5}


async def test_racing_writers_never_overcommit(cloud):
    async with contextlib.AsyncExitStack() as stack:
        stores = [await stack.enter_async_context(open_store(cloud.settings)) for _ in range(4)]

        async def write(store):
            return [
                kind
                for _ in range(10)
                for kind in await outcomes(store, [claim(1) for _ in range(5)])
            ]

        kinds = [kind for each in await asyncio.gather(*map(write, stores)) for kind in each]
    assert (kinds.count(list), kinds.count(ClaimRefused)) == (100, 100)
    assert await cloud.used() == {"a": 100}


async def test_statements_per_batch_do_not_grow_with_it(cloud, monkeypatch):
    statements, send = [], round_trips.send

    def noting(connection, sent):
        if asyncio.current_task() is cloud.store._writer._task:  # and not a periodic write
            statements.extend(sent)
        return send(connection, sent)

    await cloud.store.write(claim(1))
    monkeypatch.setattr(round_trips, "send", noting)
    counts = []
    for size in (1, 20, 60):
        statements.clear()
        await outcomes(cloud.store, [claim(1) for _ in range(size)])
        counts.append(len(statements))
    assert 0 < counts[0] == counts[1] == counts[2]
    assert await cloud.used() == {"a": 82}


async def optimistic(cloud, *claims, store=None):
    """Commit claims against the fleet as it is now, and return the call that does so."""
    index = await feed.Follower(cloud.store.feed).current()
    return lambda: OptimisticClaims(store or cloud.store).commit(index, claims)


async def test_whole_round_is_committed_in_one_round_trip(tmp_path, mariadb, monkeypatch):
    texts, send = [], round_trips._send_at_once

    def noting(connection, statements, values):
        texts.append([statement.sql.split()[0] for statement in statements])
        return send(connection, statements, values)

    database = {"connection": mariadb.create_database()}
    node = host("a", vcpus=256, uuid=NODE)
    async with cloud_of(tmp_path, node, only=[], database=database) as cloud:
        commit = await optimistic(cloud, *(claim(1) for _ in range(256)))
        monkeypatch.setattr(round_trips, "_send_at_once", noting)
        assert await commit()
        assert ["START", "UPDATE", *["INSERT"] * 5, "COMMIT"] in texts
        assert await cloud.used() == {"a": 256}


async def test_optimistic_claims_are_stored_only_if_nobody_came_first(cloud):
    first, late = await optimistic(cloud, claim(30), claim(30)), await optimistic(cloud, claim(60))
    is_tried = not cloud.store.database.address.dialect.logs_failed_statements
    assert (bool(await first()), await late()) == (is_tried, None)
    assert await cloud.used() == ({"a": 60} if is_tried else {})
    assert await audit(cloud.store) == []


async def test_optimistic_claims_leave_repeats_and_refusals_to_the_usual_way(cloud, caplog):
    stored = claim(10)
    await cloud.store.write(stored)
    revision = await cloud.store.feed.revision()
    for claims in ([claim(1), stored], [claim(50), claim(50)]):
        assert not await (await optimistic(cloud, *claims))()
    assert (await cloud.used(), await cloud.store.feed.revision()) == ({"a": 10}, revision)
    assert "Cannot use the database" not in caplog.text


async def test_optimistic_claim_is_not_stored_for_a_caller_that_left_while_it_waited(cloud):
    locked, gone = asyncio.Event(), []

    def check_caller():
        if gone:
            raise Unavailable("The caller has left.")

    async def stall(connection):
        await cloud.store.feed.lock(connection)
        locked.set()
        await asyncio.sleep(1)
        gone.append(True)

    waiting = claim(3)
    claimant = dataclasses.replace(waiting.claimant, check_caller=check_caller)
    commit = await optimistic(cloud, dataclasses.replace(waiting, claimant=claimant))
    stalled = asyncio.create_task(cloud.store.database.write(stall))
    await locked.wait()
    assert (await commit(), await stalled, await cloud.used()) == (None, None, {})


async def test_optimistic_claim_whose_commit_is_cut_says_that_it_is_stored(tmp_path, mariadb):
    url = mariadb.create_database()
    async with (
        cloud_of(tmp_path, host("a", uuid=NODE), only=[], database={"connection": url}) as cloud,
        Relay(url) as relay,
        open_store(settings_for(tmp_path, database={"connection": relay.url})) as store,
    ):
        commit = await optimistic(cloud, claim(3), store=store)
        relay.cut_when = cloud.used
        assert await commit()
        assert (relay.cut_when, await cloud.used()) == (None, {"a": 3})


async def test_feed_tells_only_what_changed(cloud):
    store = cloud.store
    start = await store.feed.revision()
    await store.write(claim(3))
    await store.write(SetDisabled("b", True))
    delta = await store.feed.changes_since(start)
    assert (delta.revision, delta.whole, delta.providers) == (start + 2, False, {})
    assert [(host.name, host.disabled) for host in delta.hosts.values()] == [("b", True)]
    assert [(usage.provider_uuid, usage.used) for usage in delta.usages] == [(NODE, {"VCPU": 3})]
    assert dataclasses.replace(await store.feed.changes_since(delta.revision), usages=()) == type(
        delta
    )(delta.revision)


async def test_reader_left_behind_by_trimming_gets_everything(cloud, monkeypatch):
    monkeypatch.setattr(feed, "KEPT_ENTRIES", 2)
    monkeypatch.setattr(feed, "_TRIM_EVERY", 1)
    start = await cloud.store.feed.revision()
    for _ in range(4):
        await cloud.store.write(claim(1))
    delta = await cloud.store.feed.changes_since(start)
    assert (delta.whole, len(delta.providers), delta.usages[0].used) == (True, 2, {"VCPU": 4})


async def test_text_is_stored_as_text(cloud):
    reason = "'); DROP TABLE hosts; -- 100% \N{GRINNING FACE} 主机"
    await cloud.store.write(SetDisabled("a", True, reason))
    assert {row.disabled_reason for row in await cloud.rows(schema.hosts.select())} == {
        reason,
        None,
    }


@pytest.mark.parametrize("written_since", [0, 1, 2])
async def test_reader_starts_afresh_when_the_database_has_gone_back_in_time(cloud, written_since):
    store = cloud.store
    start = await store.feed.revision()
    await store.write(claim(1))
    seen = (await store.feed.changes_since(start)).revision

    async def restore(connection):
        await connection.execute(schema.feed.delete().where(schema.feed.c.revision > start))
        await connection.execute(schema.revision.update().values(value=start))

    await store.database.write(restore)
    for _ in range(written_since):
        await store.write(claim(2))
    delta = await store.feed.changes_since(seen)
    assert (delta.whole, delta.revision) == (True, start + written_since)


async def test_connection_that_falls_silent_is_replaced(tmp_path, postgresql, monkeypatch):
    monkeypatch.setattr(database, "READ_SECONDS", 2)
    url = postgresql.create_database("silent")
    async with open_store(
        settings_for(tmp_path, database={"connection": url}), migrate=True
    ) as store:
        backends = postgresql.query("SELECT pid FROM pg_stat_activity WHERE datname = 'silent'")
        with contextlib.ExitStack() as stopped:
            for pid in map(int, backends.split()):
                os.kill(pid, signal.SIGSTOP)
                stopped.callback(os.kill, pid, signal.SIGCONT)
            assert backends
            assert await store.feed.revision() == 0


async def test_user_who_may_not_create_tables_is_told_so(tmp_path, postgresql):
    postgresql.query("CREATE USER plain PASSWORD 's3cret'")
    url = "postgresql://plain:s3cret@" + postgresql.create_database().partition("@")[2]
    with pytest.raises(migrations.SchemaError, match=r"plain:\*\*\*@.*permission denied"):
        await open_store(
            settings_for(tmp_path, database={"connection": url}), migrate=True
        ).__aenter__()
