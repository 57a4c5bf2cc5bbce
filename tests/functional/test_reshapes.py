"""Inventory and the claims on it move together, or not at all."""

import asyncio
import re

import pytest
from kilonova.compute import ReshapeNeeded
from kilonova.store import schema

from tests.functional.drivers import operator_adds, running, stored
from tests.support.clouds import cloud_of, flavor, host, new_uuid
from tests.support.source import ROOT

VGPU = flavor(specs={"resources:VGPU": "1"})


class Splitting:
    """Leaves the root with nothing, gives two children 4 VGPU each, and deals out the claims."""

    def __init__(self):
        self.given, self.meanwhile = [], None

    async def __call__(self, tree, node, allocations=None):
        root = tree.data(node)
        if not root.inventories:
            return
        if allocations is None:
            tree.add_traits(node, "CUSTOM_HALF_DONE")
            raise ReshapeNeeded
        self.given.append({uuid: dict(record) for uuid, record in allocations.items()})
        children = [tree.data(name).uuid for name in ("a_0", "a_1")]
        tree.update_inventory(node, {})
        for child in children:
            tree.update_inventory(child, {"VGPU": {"total": 4}})
        for n, record in enumerate(allocations.values()):
            record["allocations"] = {children[n % 2]: {"resources": {"VGPU": 1}}}
        if self.meanwhile and (pending := self.meanwhile(allocations)):
            await pending


@pytest.fixture
async def split(start):
    """A root with only 8 VGPU, two servers on it, two empty children, and the agent to split it."""
    servers = [{"resources": {"VGPU": 1}, "count": 2}]
    children = [{"name": "{n}", "count": 2}]
    node = {"name": "a", "inventories": {"VGPU": 8}, "children": children, "instances": servers}
    cloud = await start(node, only=["conductor", "scheduler"])

    async def nothing(*_):
        pass

    async with running(cloud, "a", attributes={"update_provider_tree": nothing}) as agent:
        script = Splitting()
        agent.driver.update_provider_tree = script.__call__
        yield cloud, agent, script


async def test_reshape_may_leave_a_provider_with_nothing(split):
    cloud, agent, script = split
    root, revision = (await stored(cloud))["a"], await cloud.store.feed.revision()
    assert not await agent.report()
    assert await cloud.store.feed.revision() == revision + 1
    assert await cloud.used("VGPU") == {"a_0": 1, "a_1": 1}
    now = await stored(cloud)
    assert [sum(i.total for i in now[n].inventories.values()) for n in sorted(now)] == [0, 4, 4]
    assert now["a"].traits == root.traits
    [given] = script.given
    for row in await cloud.rows(schema.consumers.select()):
        assert given[row.uuid] == {
            "allocations": {root.uuid: {"generation": 2, "resources": {"VGPU": 1}}},
            "project_id": row.project_id,
            "user_id": row.user_id,
            "consumer_generation": 1,
        }
        assert row.generation == 1


def each_holds(resources):
    def edit(allocations):
        [child] = next(iter(allocations.values()))["allocations"]
        for record in allocations.values():
            record["allocations"] = {child: {"resources": resources}}

    return edit


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (each_holds({"VGPU": 3}), '"a_0" has 1 VGPU free, and 3 is needed'),
        (each_holds({"VCPU": 1}), '"a_0" has no VCPU'),
        (each_holds({"VGPU": -1}), "must be from 1 to"),
        (each_holds({}), "with nothing"),
        (lambda held: held.clear(), "with nothing"),
        (lambda held: held.update({new_uuid(): next(iter(held.values()))}), "adds the consumer"),
        (lambda held: held.update({uuid: {} for uuid in held}), "lack the key 'allocations'"),
    ],
)
async def test_bad_reshape_changes_nothing(split, spoil, cause):
    cloud, agent, script = split
    script.meanwhile, revision = spoil, await cloud.store.feed.revision()
    assert cause in (await agent.report())["a"]
    assert await cloud.store.feed.revision() == revision
    assert await cloud.used("VGPU") == {"a": 2}


@pytest.mark.parametrize(("rival", "consumers"), [("claim", 3), ("delete", 1), ("edit", 2)])
async def test_reshape_that_loses_a_race_starts_again(split, rival, consumers):
    cloud, agent, script = split

    def race(allocations):
        script.meanwhile = None
        if rival == "claim":
            return cloud.place(flavor(0, 0, 0, {"resources:VGPU": "1"}))
        if rival == "delete":
            return cloud.delete(min(allocations))
        return operator_adds(cloud, "a_1", traits={"CUSTOM_GOLD"})

    script.meanwhile = race
    assert not await agent.report()
    assert [len(given) for given in script.given] == [2, consumers]
    used = await cloud.used("VGPU")
    assert "a" not in used and sum(used.values()) == consumers


async def test_builds_that_race_a_reshape_all_end_up_on_the_children(start):
    cloud, identity = await start(), new_uuid()
    async with running(cloud, "a", identity, fake={"vgpus": 24}) as agent:
        servers = await cloud.build(VGPU, count=4)
        settings = agent.driver.settings
        builds = asyncio.gather(*(cloud.build(VGPU) for _ in range(20)))
        split = settings.fake.model_copy(update={"gpus": 2})
        agent.driver.settings = settings.model_copy(update={"fake": split})
        assert not await agent.report()
        servers += [server for built in await builds for server in built]
    assert [server.fault for server in servers] == [None] * 24
    assert await cloud.used("VGPU") == {"a_gpu0": 12, "a_gpu1": 12}


async def test_reshape_waits_under_a_cap_of_1_0(start, caplog):
    cloud, identity, used = await start(), new_uuid(), []
    for gpus, cap in ((0, "1.0"), (1, "1.0"), (1, "1.1")):
        sections = {"fake": {"vgpus": 4, "gpus": gpus}, "upgrade_levels": {"conductor": cap}}
        async with running(cloud, "a", identity, **sections):
            await cloud.build(VGPU)
            used.append(await cloud.used("VGPU"))
    assert used == [{"a": 1}, {"a": 2}, {"a_gpu0": 3}]
    assert caplog.text.count("Waiting to reshape: that needs conductor RPC 1.1") == 1


async def test_edited_fleet_file_moves_vgpu_to_children_under_its_servers(tmp_path):
    async with cloud_of(tmp_path, host("a", inventories={"VGPU": 8})) as cloud:
        await cloud.build(VGPU, count=2)
    gpus = [{"name": "gpu{n}", "count": 2, "inventories": {"VGPU": 4}}]
    async with cloud_of(tmp_path, host("a", children=gpus)) as cloud:
        assert await cloud.used("VGPU") == {"a_gpu0": 1, "a_gpu1": 1}
        assert await cloud.used("VCPU") == {"a": 2}


async def test_local_disks_move_to_one_pool_with_their_claims(start):
    cloud, identities = await start(), {"a": new_uuid(), "b": new_uuid()}
    for fake in ({}, {"disk_pool": "nfs"}):
        for name, identity in identities.items():
            async with running(cloud, name, identity, fake=fake):
                await cloud.build(flavor(root_gb=10), force_hosts=[name])
    assert await cloud.used("DISK_GB") == {"nfs": 40}


async def test_driver_in_the_guide_reshapes_and_runs_servers(start):
    [source] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/drivers.md").read_text(), re.DOTALL
    )
    exec(source, names := {})
    cloud, identity = await start(), new_uuid()
    async with running(cloud, "a", identity, fake={"vgpus": 8}):
        await cloud.build(VGPU)
    async with running(cloud, "a", identity, kind=names["AcmeDriver"]) as agent:
        [server] = await cloud.build(VGPU)
        assert agent.driver.list_guests() == [server.uuid]
    assert await cloud.used("VGPU") == {"a_gpu": 2}
    assert "COMPUTE_IMAGE_TYPE_QCOW2" in (await stored(cloud))["a"].traits
