"""A store remembers a large group's members, and must answer as if it had fetched them all."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass, replace

import pytest
import sqlalchemy as sa
from kilonova.objects.errors import ClaimRefused, NoValidHost
from kilonova.providers.provider import Provider
from kilonova.providers.server_group import ServerGroup
from kilonova.store import open_store, schema
from kilonova.store.allocations import group_cache, groups, ledger
from kilonova.store.allocations.claims import Claim, Locate
from kilonova.store.inventory.mirror import WriteMirrored
from kilonova.store.placement.contents import ConsumerFacts, Contents, no_progress
from kilonova.store.placement.replacing import replace_contents
from kilonova.store.records import MIGRATION, Consumer, InstanceLocation, Operation, Step

from tests.support.clouds import cloud_of, group, host, new_uuid, settings_for, spec

HOSTS = list("abcdef")  # each has a node of the same name
INSTANCES = [f"i{n}" for n in range(16)]
GROUPS = ["first", "second", None]
LARGE = ServerGroup("large", "affinity")


@dataclass
class Put:
    """Give an instance a claim on some nodes, or with ``moves`` an operation and a migration."""

    uuid: str
    nodes: list
    group_uuid: str | None = None
    moves: bool = False
    fails: bool = False

    def declare(self, prefetch):
        prefetch.consumers.add(f"move-{self.uuid}" if self.moves else self.uuid)
        prefetch.providers.update(self.nodes)
        prefetch.fences.add(self.uuid)
        prefetch.locations.add(self.uuid)

    def apply(self, unit):
        held = {node: {"VCPU": 1} for node in self.nodes}
        consumer = Consumer(self.uuid, "p", "u", self.group_uuid, allocations=held)
        if self.moves:
            move = f"move-{self.uuid}"
            consumer = replace(consumer, uuid=move, type=MIGRATION, claim_key=self.uuid)
            unit.operations.put(Operation(self.uuid, move, Step.PREPARE, 1, 1, 0.0, 0.0))
            if not held:
                unit.operations.delete(self.uuid)
        ledger.allocate(unit, consumer, check=False)
        if self.fails:
            raise ClaimRefused("This is undone.")


@dataclass
class Link:
    """Give a node to a host."""

    node: str
    host_uuid: str

    def declare(self, prefetch):
        prefetch.providers.add(self.node)

    def apply(self, unit):
        unit.providers.put(Provider(self.node, self.node, self.node, host_uuid=self.host_uuid))


@dataclass
class Admit:
    """Return the count of members that a claim sees, and the nodes on which it is admitted."""

    group: ServerGroup
    own: list

    def declare(self, prefetch):
        groups.declare_admission(prefetch, self.group)
        prefetch.providers.update(HOSTS)

    def apply(self, unit):
        members, admitted = groups.members_by_host(unit, self.group, self.own), []
        for node in HOSTS:
            try:
                groups.admit(unit, self.group, self.own, [node])
            except (ClaimRefused, NoValidHost):
                continue
            admitted.append(node)
        return dict(members), admitted


async def expected(store, asked, own):
    """Return what ``Admit`` should, and whether all listed members are found, from whole tables."""
    tables = schema.providers, schema.consumers, schema.allocations, schema.residents

    async def read(connection):
        return [(await connection.execute(table.select())).all() for table in tables]

    providers, consumers, allocations, locations = await store.database.snapshot(read)
    host_of = {row.uuid: row.host_uuid for row in providers}
    claimed = {row.uuid for row in consumers if asked.uuid and row.group_uuid == asked.uuid}

    def held(*uuids):
        return {host_of[row.provider_uuid] for row in allocations if row.consumer_uuid in uuids}

    found = {}
    for uuid in set(INSTANCES).difference(own):
        move = f"move-{uuid}"
        if uuid in asked.members or claimed & {uuid, move}:
            hosts = held(uuid, move)
            for location in (row for row in locations if row.uuid == uuid):
                hosts = hosts - location.vacated | location.hosts
            found[uuid] = hosts | held(*claimed & {move})
    members = Counter(each for hosts in found.values() for each in hosts)
    is_moving = asked.policy == "affinity" and sum(map(bool, found.values())) == 1 < len(members)
    admitted = [node for node in HOSTS if not is_moving and asked.allows(host_of[node], members)]
    return dict(members), admitted, all(found[uuid] for uuid in asked.members.difference(own))


def random_change(rng):
    uuid, kind = rng.choice(INSTANCES), rng.random()
    nodes = rng.sample(HOSTS, rng.choice([0, 0, 1, 1, 2]))
    if kind < 0.03:
        return Link(rng.choice(HOSTS), rng.choice(HOSTS))
    if kind < 0.25:
        location = InstanceLocation(uuid, "cell", frozenset(nodes), frozenset(rng.sample(HOSTS, 2)))
        return WriteMirrored("locations", {uuid: location if nodes else None})
    return Put(uuid, nodes, rng.choice(GROUPS), moves=kind < 0.5, fails=rng.random() < 0.1)


def random_request(rng):
    listed = frozenset(rng.sample(INSTANCES, rng.choice([0, 1, 5, 15])))
    policy = rng.choice(["affinity", "anti-affinity"])
    asked = ServerGroup(rng.choice(GROUPS), policy, rng.randint(1, 3), listed)
    return asked, rng.sample(INSTANCES, rng.choice([0, 1, 1, 14]))


async def write_as_the_last_release(store, change):
    """Commit a change, with an entry in the feed that does not name its instances."""
    before = await store.feed.revision()
    await asyncio.gather(store.write(change), return_exceptions=True)
    latest = schema.feed.c.revision > before

    async def strip(connection):
        if text := await connection.scalar(sa.select(schema.feed.c.entry).where(latest)):
            entry = {name: value for name, value in json.loads(text).items() if name != "instances"}
            await connection.execute(
                schema.feed.update().where(latest).values(entry=json.dumps(entry))
            )

    await store.database.write(strip)


async def test_remembered_members_are_those_in_the_tables(tmp_path, any_database_url, monkeypatch):
    monkeypatch.setattr(group_cache, "LARGE_GROUP", 2)
    monkeypatch.setattr(group_cache, "MAX_CACHED_MEMBERS", 36)
    rng, settings = (
        random.Random(1),
        settings_for(tmp_path, database={"connection": any_database_url}),
    )
    async with open_store(settings, migrate=True) as store, open_store(settings) as other:
        await asyncio.gather(*(store.write(Link(name, name)) for name in HOSTS))
        for _ in range(80):
            if rng.random() < 0.1:
                await write_as_the_last_release(other, random_change(rng))
            await asyncio.gather(other.write(random_change(rng)), return_exceptions=True)
            changes = [random_change(rng) for _ in range(rng.randrange(4))]
            requests = [random_request(rng) for _ in range(2)]
            batch = [*changes, *(Admit(*request) for request in requests)]
            outcomes = await asyncio.gather(*map(store.write, batch), return_exceptions=True)
            located = await asyncio.gather(*(store.read(Locate(*r, ())) for r in requests))
            for request, outcome, found in zip(requests, outcomes[-2:], located, strict=True):
                members, admitted, is_complete = await expected(store, *request)
                assert (dict(found.members), found.is_complete) == (members, is_complete)
                if isinstance(outcome, ClaimRefused):
                    assert any(isinstance(change, Link) for change in changes)
                else:
                    assert outcome == (members, admitted)


@pytest.fixture
async def store(tmp_path):
    """A store that remembers the group ``LARGE``, with 40 members on a and one on b."""
    async with open_store(settings_for(tmp_path), migrate=True) as store:
        await asyncio.gather(*(store.write(Link(name, name)) for name in HOSTS))
        await asyncio.gather(*(store.write(Put(f"i{n}", ["a"], LARGE.uuid)) for n in range(40)))
        await store.write(Put("last", ["b"], LARGE.uuid))
        assert await counted_by_both(store) == {"a": 40, "b": 1}
        yield store


async def counted_by_both(store):
    """Return the members of ``LARGE`` by host, on which a lookup and a claim must agree."""
    members, _ = await store.write(Admit(LARGE, []))
    assert (await store.read(Locate(LARGE, (), ()))).members == members
    return members


async def test_member_that_the_last_release_adds_is_counted(store):
    await write_as_the_last_release(store, Put("new", ["c"], LARGE.uuid))
    assert await counted_by_both(store) == {"a": 40, "b": 1, "c": 1}


async def test_member_that_a_copy_of_placement_removes_is_not_counted(store):
    before = Contents(consumers={"last": ConsumerFacts("p", "u", None, 1, {"b": {"VCPU": 1}})})

    async def copy(statements):
        await statements.send()
        connection = statements.connection
        return await replace_contents(connection, before, Contents(), 0, no_progress), None

    await store.feed.commit(copy)
    assert await counted_by_both(store) == {"a": 40}


async def test_location_counts_when_an_earlier_change_finds_the_member_by_its_node(store):
    class Empty:
        def declare(self, prefetch):
            prefetch.consumers_on.add("b")

        def apply(self, unit):
            ledger.release(unit, "last")

    await store.write(Put("last", ["b"]))  # now a member only as it is listed
    location = InstanceLocation("last", "cell", frozenset("c"))
    await store.write(WriteMirrored("locations", {"last": location}))
    admit = Admit(replace(LARGE, members=frozenset({"last"})), [])
    await store.write(admit)
    _, (members, _) = await asyncio.gather(store.write(Empty()), store.write(admit))
    assert members == {"a": 40, "c": 1}


async def test_members_are_forgotten_when_the_database_goes_back_in_time(store):
    latest = await store.feed.revision()

    async def restore(connection):
        for column in (schema.consumers.c.uuid, schema.allocations.c.consumer_uuid):
            await connection.execute(column.table.delete().where(column == "last"))
        await connection.execute(schema.feed.delete().where(schema.feed.c.revision == latest))
        await connection.execute(schema.revision.update().values(value=latest - 1))

    await store.database.write(restore)
    await store.write(Put("new", ["c"], LARGE.uuid))
    assert await counted_by_both(store) == {"a": 40, "c": 1}


@pytest.mark.parametrize("policy", ["affinity", "anti-affinity", "soft-anti-affinity"])
@pytest.mark.parametrize("lists_members", [False, True])
async def test_rows_read_do_not_grow_with_the_group(tmp_path, monkeypatch, policy, lists_members):
    rows = []

    def counting(apply):
        def counted(change, unit):
            row_sets = unit.consumers, unit.providers, unit.locations, unit.operations
            rows.append(sum(len(list(row_set)) for row_set in row_sets))
            return apply(change, unit)

        return counted

    for kind in (Locate, Claim):
        monkeypatch.setattr(kind, "apply", counting(kind.apply))
    hosts = host("h{n}", 200, 200_000, 2000, count=10)
    async with cloud_of(tmp_path, hosts, only=["scheduler"]) as cloud:
        joined = group(policy, members=[], _rules={"max_server_per_host": "20"})
        for count in (150, 1, 1, 1):
            rows.clear()
            uuids = [new_uuid() for _ in range(count)]
            joined.members = joined.members + uuids if lists_members else []
            await cloud.select(spec(instance_group=joined), uuids=uuids)
    # Each reads the member that joined last and its node. The claim also reads its own node.
    assert len(rows) == 2
    assert max(rows) <= 3
