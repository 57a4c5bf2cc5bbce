"""What a driver is given, what becomes of its edits, and what becomes of its faults."""

import asyncio
import dataclasses
import threading

import pytest
from kilonova.compute.driver_calls import MAX_STUCK_THREADS
from kilonova.compute.drivers.fake.driver import FakeDriver
from kilonova.compute.tracker.nodes import TRAITS
from kilonova.objects.errors import Conflict, KilonovaError
from kilonova.providers.host import Hypervisor
from kilonova.providers.names import standard_traits
from kilonova.rpc.hosts import HostsAPI
from kilonova.store import schema
from kilonova.testing import eventually

from tests.functional.drivers import Scripted, operator_adds, running, stored
from tests.support.clouds import flavor, host, new_uuid

SHARES = "MISC_SHARES_VIA_AGGREGATE"
NO_AGENTS = ["conductor", "scheduler"]
CAPS = pytest.mark.parametrize("cap", ["1.0", "1.1"])


async def test_driver_sees_its_tree_and_its_sharing_providers_as_lone_roots(start):
    agg1, agg2, agg3 = new_uuid(), new_uuid(), new_uuid()

    def node(name, on_numa, on_pf):
        numas = [
            {"name": f"NUMA{n}", "children": [{"name": f"PF{2 * n - 1}"}, {"name": f"PF{2 * n}"}]}
            for n in (1, 2)
        ]
        side = 1 if name == "CN1" else 0
        numas[side]["aggregates"], numas[side]["children"][side]["aggregates"] = on_numa, on_pf
        return host(name, children=numas)

    shared = [
        {"full_name": name, "traits": SHARES, "aggregates": [aggregate]}
        for name, aggregate in (("SSP", agg1), ("BW1", agg2), ("BW2", agg3))
    ]
    cloud = await start(
        node("CN1", [agg1], [agg2]),
        node("CN2", [agg1], [agg3]),
        fleet={"pools": [{"name": "SHR_ROOT", "shares": False, "children": shared}]},
        only=NO_AGENTS,
    )
    seen = {}

    def script(tree, node, _):
        seen.update({p.name: p.parent_uuid and tree.data(p.parent_uuid).name for p in tree})
        tree.add_traits("SSP", "STORAGE_DISK_SSD")

    async with running(cloud, "CN1", attributes={"script": script}):
        pass
    assert seen == {
        **dict.fromkeys(["CN1", "SSP", "BW1"]),
        **dict.fromkeys(["CN1_NUMA1", "CN1_NUMA2"], "CN1"),
        **dict.fromkeys(["CN1_NUMA1_PF1", "CN1_NUMA1_PF2"], "CN1_NUMA1"),
        **dict.fromkeys(["CN1_NUMA2_PF3", "CN1_NUMA2_PF4"], "CN1_NUMA2"),
    }
    now = await stored(cloud)
    assert "STORAGE_DISK_SSD" in now["SSP"].traits
    assert (now["SSP"].parent_uuid, now["SSP"].host_uuid) == (now["SHR_ROOT"].uuid, None)


async def test_pool_in_another_hosts_tree_can_be_seen_but_not_edited(start):
    aggregate = new_uuid()
    export = {"name": "nfs", "traits": SHARES, "aggregates": [aggregate]}
    cloud = await start(
        host("a", children=[export]), host("b", aggregates=[aggregate]), only=NO_AGENTS
    )
    async with running(cloud, "b") as agent:
        agent.driver.script = lambda tree, *_: tree.add_traits("a_nfs", "CUSTOM_MINE")
        assert await agent.report() == {"b": 'The provider "a_nfs" does not belong to "b".'}


async def test_only_the_providers_that_differ_are_pushed(start, monkeypatch):
    cloud, pushed, push = await start(), [], HostsAPI.report_trees

    def spy(self, context, host_uuid, edits):
        pushed.append([provider.name for edit in edits for provider in edit.changed])
        return push(self, context, host_uuid, edits)

    monkeypatch.setattr(HostsAPI, "report_trees", spy)
    async with running(cloud, "a", fake={"vgpus": 2, "gpus": 2}) as agent:
        agent.driver.script = lambda tree, *_: tree.add_traits("a_gpu1", "CUSTOM_FAST")
        await agent.report()
        await agent.report()
    assert pushed == [["a", "a_gpu0", "a_gpu1"], ["a_gpu1"]]


@CAPS
@pytest.mark.parametrize(
    ("field", "value"),
    [("traits", "CUSTOM_GOLD"), ("aggregates", "0a1b2c3d-0000-4000-8000-00000000000f")],
)
async def test_operators_edit_between_the_read_and_the_write_survives(start, field, value, cap):
    cloud, seen = await start(), []

    def script(tree, node, _):
        tree.add_traits(node, "HW_CPU_X86_SGX")
        seen.append(value in getattr(tree.data(node), field))
        return operator_adds(cloud, node, **{field: {value}})

    async with running(cloud, "a", upgrade_levels={"conductor": cap}) as agent:
        agent.driver.script = script
        assert not await agent.report()
    node = (await stored(cloud))["a"]
    assert seen == [False, True]
    assert value in getattr(node, field) and "HW_CPU_X86_SGX" in node.traits


async def test_capabilities_become_traits_and_lapse(start):
    cloud = await start()
    names = ("supports_multiattach", "supports_image_type_raw", "supports_evacuate")
    async with running(
        cloud, "a", attributes={"capabilities": dict.fromkeys(names, True)}
    ) as agent:
        await operator_adds(cloud, "a", traits={"CUSTOM_GOLD"})
        before = (await stored(cloud))["a"].traits
        agent.driver.capabilities = {"supports_multiattach": False}
        await agent.report()
    lapsed = before - (await stored(cloud))["a"].traits
    assert lapsed == {"COMPUTE_VOLUME_MULTI_ATTACH", "COMPUTE_IMAGE_TYPE_RAW"}
    assert set(TRAITS.values()) <= standard_traits()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "set to fail every report"),
        ("cycle", '"a_loop" cannot be its own parent'),
        ("duplicate_name", '"a" is in the tree already'),
        ("unknown_trait", 'Provider "a", traits: "HW_CPU_X86_AVX3" is not a standard trait'),
        ("negative_inventory", 'Provider "a", inventory of VCPU: total must be'),
    ],
)
async def test_faulty_driver_changes_nothing_and_is_logged_once(start, caplog, fault, cause):
    cloud = await start()
    async with running(cloud, "a") as agent:
        before, driver = await stored(cloud), agent.driver
        sound = dataclasses.replace(driver.machine, traits=frozenset(["CUSTOM_NEW"]))
        driver.machine = dataclasses.replace(sound, fail_reports=fault)
        await agent.report()
        await agent.report()
        assert await stored(cloud) == before
        [logged] = [message for message in caplog.messages if "node 'a'" in message]
        assert cause in logged
        driver.machine = sound
        assert not await agent.report()
    assert "CUSTOM_NEW" in (await stored(cloud))["a"].traits


@CAPS
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda tree: tree.new_child("other", "bad"), 'The name "other" belongs to'),
        (lambda tree: tree.remove("bad"), 'removed "bad", the root of its node'),
        (lambda tree: tree.new_root("stray"), f"must be a root with the trait {SHARES}"),
        (lambda tree: 1 / 0, "division by zero"),
    ],
)
async def test_bad_node_does_not_stop_the_others(start, spoil, cause, cap):
    def script(tree, node, _):
        if node == "bad":
            spoil(tree)

    cloud = await start(host("other"))
    attributes = {"nodes": ["first", "bad", "last"], "script": script}
    levels = {"conductor": cap}
    async with running(cloud, "a", attributes=attributes, upgrade_levels=levels) as agent:
        assert cause in agent.tracker.problems["bad"]
    assert set(await stored(cloud)) == {"other", "first", "last"}


async def test_hanging_driver_times_out_and_piles_up_no_threads(start):
    release, entered = threading.Event(), []

    class Hanging(FakeDriver):
        async def get_available_nodes(self):
            return self.nodes

        def update_provider_tree(self, tree, node, allocations=None):
            if node.startswith("stuck"):
                entered.append(node)
                release.wait()

    cloud, attributes = await start(), {"nodes": ["stuck", "sound"], "report_timeout": 0.25}
    async with running(cloud, "a", kind=Hanging, attributes=attributes) as agent:
        try:
            assert "within 0.25 s" in agent.tracker.problems["stuck"]
            assert "still stuck" in (await agent.report())["stuck"]
            assert (entered, set(await stored(cloud))) == (["stuck"], {"sound"})
            agent.driver.nodes, agent.driver.report_timeout = [f"stuck{n}" for n in range(30)], 0.01
            assert len(await agent.report()) == 30
            await eventually(lambda: len(entered) == MAX_STUCK_THREADS)
        finally:
            release.set()
        agent.driver.report_timeout = 60

        async def recovered():
            return not await agent.report()

        await eventually(recovered)


async def test_many_nodes_go_in_one_push_under_their_own_uuids(start):
    cloud, nodes = await start(), [new_uuid() for _ in range(1000)]
    async with running(cloud, "a", attributes={"nodes": []}) as agent:
        agent.driver.nodes, revision = nodes, await cloud.store.feed.revision()
        await agent.report()
    assert await cloud.store.feed.revision() == revision + 1
    assert {name: p.uuid for name, p in (await stored(cloud)).items()} == {n: n for n in nodes}


async def test_unlisted_node_is_removed_once_it_has_no_allocations(start):
    cloud, fake = await start(), {"vgpus": 1, "gpus": 1}
    async with running(cloud, "a", attributes={"nodes": ["x", "y"]}, fake=fake) as agent:
        [server] = await cloud.build(flavor(specs={"resources:VGPU": "1"}))
        [gpu] = await cloud.used("VGPU")
        agent.driver.nodes = []
        assert "it has allocations" in (await agent.report())[gpu[0]]
        assert set(await stored(cloud)) == {gpu[0], gpu}
        await cloud.delete(server.uuid)
        assert not await agent.report()
    assert not await stored(cloud)


async def test_machine_renamed_in_another_case_keeps_its_nodes_and_gains_more(start):
    cloud, identity, nodes = await start(), new_uuid(), [new_uuid() for _ in range(20)]
    async with running(cloud, "Rack1", identity, attributes={"nodes": nodes[:10]}):
        pass
    async with running(cloud, "rack1", identity, attributes={"nodes": nodes}):
        servers = await cloud.build(flavor(root_gb=1000), count=20)
    assert {(server.status, server.host) for server in servers} == {("ACTIVE", "Rack1")}
    assert set(await cloud.used()) == set(nodes)
    with pytest.raises(Conflict, match='registered as "Rack1"'):
        await running(cloud, "rack2", identity).__aenter__()
    assert len(await cloud.rows(schema.hosts.select())) == 1


async def test_machine_renamed_in_another_case_keeps_its_own_tree(start):
    cloud, identity, trees = await start(), new_uuid(), []
    for name in ("Rack1", "rack1"):
        async with running(cloud, name, identity, fake={"vgpus": 1, "gpus": 1}) as agent:
            assert not agent.tracker.problems
            trees.append(await stored(cloud))
    assert trees[0] == trees[1]


@pytest.mark.parametrize("asked", [True, False])
async def test_driver_may_ask_for_a_report_before_a_claim_is_freed(start, asked):
    cloud, held = await start(), []

    async def script(tree, node, _):
        held.append((len(agent.driver.guests), await cloud.used()))

    async with running(cloud, "a", attributes={"reports_after_changes": asked}) as agent:
        [server] = await cloud.build()
        agent.driver.script = script
        await cloud.delete(server.uuid)
    assert held == [(0, {"a": 1})] * asked


async def test_reports_that_wait_together_share_one(start):
    cloud, calls = await start(), []
    async with running(cloud, "a") as agent:
        agent.driver.script = lambda *_: calls.append(1)
        await asyncio.gather(*(agent.report() for _ in range(20)))
    assert len(calls) == 2


async def test_driver_is_started_before_the_agent_registers_and_stopped_after(start):
    stopped = []

    class Connecting(Scripted):
        async def __aenter__(self):
            if self.settings.default.host == "broken":
                raise KilonovaError("no such CPU model")
            self.hypervisor = Hypervisor("connected")

        async def __aexit__(self, *_):
            stopped.append(True)

    cloud = await start()
    with pytest.raises(KilonovaError, match="no such CPU model"):
        await running(cloud, "broken", kind=Connecting).__aenter__()
    async with running(cloud, "a", kind=Connecting):
        assert not stopped
    [row] = await cloud.rows(schema.hosts.select())
    assert (row.name, row.hypervisor.type, stopped) == ("a", "connected", [True])
