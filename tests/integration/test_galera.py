"""The store on a Galera cluster, with a writer on each of its three nodes."""

import asyncio
import contextlib

import pytest
from kilonova.conductor.operations.build import OpenBuild
from kilonova.conductor.operations.leases import TakeOver
from kilonova.conductor.operations.steps import OperationLimits
from kilonova.objects.errors import ClaimRefused
from kilonova.objects.messages.servers import Status
from kilonova.providers.request.model import Candidate
from kilonova.store import open_store, schema
from kilonova.store.allocations.claims import Claim, Claimant
from kilonova.store.allocations.optimistic import OptimisticClaims
from kilonova.store.audit import audit
from kilonova.store.engine import database
from kilonova.store.engine.database import Database
from kilonova.store.feed import Follower
from kilonova.store.placement.lookups import ReadConsumer
from kilonova.store.records import Server
from kilonova.testing import Galera, MissingProgram, eventually

from tests.support.clouds import cloud_of, host, new_uuid, settings_for
from tests.support.relay import Relay
from tests.unit.conductor.cloud import spec_json

pytestmark = pytest.mark.slow
NODE = new_uuid()
VCPUS = 90
NO_LEASE = OperationLimits(lease_time=-1, timeout=600, max_attempts=3)


@pytest.fixture(scope="module")
def whole_cluster():
    with contextlib.ExitStack() as stack:
        clusters = []

        def whole_cluster():
            if not (clusters and all(node.process.running for node in clusters[-1].nodes)):
                stack.close()
                try:
                    clusters.append(stack.enter_context(Galera()))
                except MissingProgram as missing:
                    pytest.skip(str(missing))
            return clusters[-1]

        yield whole_cluster


@pytest.fixture
def galera(whole_cluster):
    return whole_cluster()


@pytest.fixture
async def stores(galera, tmp_path):
    """A store on each node, which fails over to the next. One build waits, its lease expired."""
    urls = galera.create_database()
    fleet = host("a", vcpus=VCPUS, uuid=NODE)
    async with cloud_of(tmp_path, fleet, only=[], database={"connection": urls[0]}) as cloud:
        server = Server(new_uuid(), "web", "project", "user", Status.BUILD, spec_json(1), 0, 0)
        await cloud.store.write(OpenBuild(NO_LEASE, new_uuid(), [server]))
    async with contextlib.AsyncExitStack() as stack:
        stores = []
        for first in range(len(urls)):
            relay = await stack.enter_async_context(Relay(*urls[first:], *urls[:first]))
            settings = settings_for(tmp_path, database={"connection": relay.url})
            stores.append(await stack.enter_async_context(open_store(settings)))
        yield stores


def claim(uuid):
    choices = [(Candidate(NODE, {NODE: {"VCPU": 1}}, {}),)]
    return Claim(Claimant(new_uuid(), (uuid,), "project", "user"), choices)


async def rows(store, table):
    return (await store.database.read(lambda c: c.execute(table.select()))).all()


async def take_over(store, operation, epochs):
    [due] = await store.write(TakeOver(NO_LEASE, operation.uuid, ()))
    epochs.append(due.operation.epoch)


async def test_migrating_on_every_node_at_once_is_harmless(galera, tmp_path):
    async def migrate(url):
        settings = settings_for(tmp_path, database={"connection": url})
        async with open_store(settings, migrate=True) as store:
            return await store.feed.revision()

    assert await asyncio.gather(*map(migrate, galera.create_database())) == [0, 0, 0]


async def test_no_epoch_is_given_twice_and_a_conflict_is_no_outage(stores, monkeypatch, caplog):
    monkeypatch.setattr(database, "_RETRY_SECONDS", 3600)
    [operation], epochs = await rows(stores[0], schema.operations), []

    async def race(store):
        for _ in range(40):
            await take_over(store, operation, epochs)

    async with asyncio.timeout(120):
        await asyncio.gather(*map(race, stores))
    assert sorted(epochs) == [operation.epoch + 1 + n for n in range(120)]
    assert "Cannot use the database" not in caplog.text


async def test_lagging_node_answers_with_what_another_has_committed(stores, tmp_path):
    writer, reader, _ = stores
    uuid, before = new_uuid(), await reader.feed.revision()
    await asyncio.gather(reader.read(ReadConsumer(uuid)), reader.feed.revision())  # connects
    brake = Database(settings_for(tmp_path), reader.database.address)

    async def lag(connection):
        await connection.exec_driver_sql("FLUSH TABLES WITH READ LOCK")
        await writer.write(claim(uuid))
        reads = [reader.read(ReadConsumer(uuid)), asyncio.create_task(reader.feed.revision())]
        await asyncio.wait(reads, timeout=1)
        await connection.exec_driver_sql("UNLOCK TABLES")
        return reads

    found, revision = await asyncio.gather(*await brake.read(lag))
    await brake.close()
    assert (found and found[0].uuid, revision) == (uuid, before + 1)


async def test_optimistic_claims_on_every_node_are_stored_only_if_granted(stores):
    granted, lost = [], []

    async def race(store):
        follower = Follower(store.feed)
        while len(granted) < VCPUS:
            index, uuid = await follower.current(), new_uuid()
            is_committed = await OptimisticClaims(store).commit(index, [claim(uuid)])
            (granted if is_committed else lost).append(uuid)

    await asyncio.gather(*map(race, stores))

    assert lost
    assert len(granted) == VCPUS
    for store in stores:
        assert {row.uuid for row in await rows(store, schema.consumers)} == set(granted)
        assert await audit(store) == []


async def test_claims_and_takeovers_race_while_a_node_is_killed(stores, galera):
    [operation], epochs, granted = await rows(stores[0], schema.operations), [], []

    async def race(store):
        for _ in range(VCPUS // 2):
            with contextlib.suppress(ClaimRefused):
                await store.write(claim(uuid := new_uuid()))
                granted.append(uuid)
            await take_over(store, operation, epochs)

    racing = asyncio.gather(*map(race, stores))
    await eventually(lambda: len(granted) > VCPUS // 5)
    galera.nodes[0].process.kill()
    assert len(granted) < VCPUS
    await racing

    assert len(granted) == VCPUS
    assert sorted(epochs) == [operation.epoch + 1 + n for n in range(3 * (VCPUS // 2))]
    for survivor in stores[1:]:
        assert {row.uuid for row in await rows(survivor, schema.consumers)} == set(granted)
        assert await audit(survivor) == []
