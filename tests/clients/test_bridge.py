"""The bridge on Nova's own schemas, judged by what a scheduler on the store then decides."""

import asyncio
import contextlib
import json
from dataclasses import replace

import pytest
import sqlalchemy as sa
from kilonova.bridge.nova_db import source
from kilonova.bridge.nova_db.servers import nova_servers
from kilonova.bridge.nova_db.tables import host_uuid
from kilonova.bridge.service import serve_bridge
from kilonova.objects.errors import Conflict, NoValidHost
from kilonova.providers import Hosts, Inventory
from kilonova.providers.details import Details
from kilonova.rpc import Context, open_transport
from kilonova.rpc.diagnostics import DiagnosticsAPI
from kilonova.scheduler.service import serve_scheduler
from kilonova.store import open_store
from kilonova.store.audit.checks import audit
from kilonova.store.feed import Follower
from kilonova.store.inventory.mirror import read_mirrored
from kilonova.store.placement.allocations import Allocate, ConsumerAllocations
from kilonova.store.placement.providers import CreateProvider, DeleteProvider, EditProvider
from kilonova.store.queries.catalog import smallest_flavors
from kilonova.testing import eventually

from tests.clients.nova_databases import now
from tests.support.clouds import Tenant, cloud_of, flavor, group, host, new_uuid, settings_for, spec
from tests.support.neutron import FakeNeutron

FILTERS = "ComputeFilter,ImagePropertiesFilter,ComputeCapabilitiesFilter,SameHostFilter"
STOCK = {"VCPU": Inventory(8), "MEMORY_MB": Inventory(8192), "DISK_GB": Inventory(100)}
ALIAS = '{"name": "gpu", "vendor_id": "10de", "product_id": "1db4"}'


class Beside(Tenant):
    """A scheduler and its store, beside a Nova."""

    @contextlib.asynccontextmanager
    async def bridged(self):
        async with serve_bridge(self.settings, self.store) as self.bridge:
            await self.bridge.caught_up.wait()
            yield

    async def caught_up(self, *cells):
        """Return once the store shows a read that began after this call."""
        clock, keys = asyncio.get_running_loop().time, ["api", *(cell.uuid for cell in cells)]
        began = clock()
        await eventually(
            lambda: all(self.bridge.lags().get(k, 1e9) < clock() - began for k in keys)
        )
        return await Follower(self.store.feed).current()

    async def add_provider(self, uuid, name, parent=None):
        """What nova-compute does through the Placement API."""
        await self.store.write(CreateProvider(uuid, name, parent))
        await self.store.write(EditProvider(uuid, lambda p: replace(p, inventories=STOCK)))

    async def add_hosts(self, cell, *names):
        nodes = {name: cell.add_host(name) for name in names}
        for name, uuid in nodes.items():
            await self.add_provider(uuid, name)
        return nodes

    async def offered(self, size=None, **fields):
        """Return the acceptable hosts of the chosen cell."""
        return sorted((await self.select(spec(size, **fields)))[0])

    async def refusal(self, size=None, **fields):
        with pytest.raises(NoValidHost) as refused:
            await self.select(spec(size, **fields))
        return str(refused.value)


@contextlib.asynccontextmanager
async def beside(nova, folder, url=None, default=None, rules=None, neutron=None, **options):
    settings = settings_for(
        folder,
        **nova.sections,
        kilonova_database={"connection": url or f"sqlite:///{folder}/kilonova.db"},
        bridge={"poll_interval": 0.02, "sweep_interval": 3600, **options},
        default=default or {"service_down_time": 3600},
        scheduler={
            "max_attempts": 10,
            "query_placement_for_routed_network_aggregates": bool(neutron),
        },
        neutron={"endpoint_override": neutron},
        filter_scheduler={"enabled_filters": FILTERS} | (rules or {}),
        pci={"alias": ALIAS},
    )
    async with (
        open_store(settings, migrate=True) as store,
        open_transport(settings) as bus,
        nova_servers(settings) as find_in_nova,
        serve_scheduler(settings, bus, store, find_in_nova=find_in_nova),
    ):
        yield Beside(settings, bus, store)


def primitive(name, **data):
    return {"nova_object.name": name, "nova_object.version": "1.2", "nova_object.data": data}


async def test_devices_capabilities_metrics_and_images_are_followed(nova, tmp_path):
    def pools(free):
        kind = {"vendor_id": "10de", "product_id": "1db4", "numa_node": 0}
        pool = primitive("PciDevicePool", **kind, count=free, tags={"dev_type": "type-PCI"})
        return json.dumps(primitive("PciDevicePoolList", objects=[pool]))

    cell, gpu = nova.add_cell("only"), flavor(specs={"pci_passthrough:alias": "gpu:1"})
    a = cell.add_host(
        "a",
        pci_stats=pools(1),
        host_ip="10.0.0.1",
        stats='{"boot_mode": "uefi", "num_vm_active": "1", "uptime": "up 1 day"}',
        metrics='[{"name": "cpu.percent", "value": 0.5}]',
    )
    b = cell.add_host("b", pci_stats="7", host_ip="near", metrics="{")
    server = cell.add_instance("a")
    for key, value in (("image_os_type", "linux"), ("image_colour", "red"), ("os_distro", "x")):
        row = {"instance_uuid": server, "key": key, "value": value, "deleted": 0}
        cell.insert("instance_system_metadata", **row)

    rules = {"image_props_weight_multiplier": 1}
    async with beside(nova, tmp_path, rules=rules) as cloud, cloud.bridged():
        await cloud.add_provider(a, "a")
        await cloud.add_provider(b, "b")
        metrics, images = (("cpu.percent", 50),), (("os_type", "linux", 1),)
        details = Details("10.0.0.1", (("boot_mode", "uefi"),), metrics, images)
        assert (await cloud.caught_up(cell)).details == {a: details}
        assert await cloud.offered(flavor(specs={"capabilities:boot_mode": "uefi"})) == ["a"]
        assert await cloud.place(gpu) == "a"
        assert "lacks free PCI devices" in await cloud.refusal(gpu)

        cell.sql(f"UPDATE instances SET host = 'b', updated_at = '{now()}'")
        for free in (0, 1):  # the guest has started, and then another has been deleted
            report = f"pci_stats = '{pools(free)}', updated_at = '{now()}'"
            cell.sql(f"UPDATE compute_nodes SET {report} WHERE host = 'a'")
            index = await cloud.caught_up(cell)
        assert [index.details[node].image_properties for node in (a, b)] == [(), images]
        assert await cloud.offered(gpu) == ["a"]


async def test_scheduler_sees_what_nova_has_and_follows_each_change(
    nova, tmp_path, any_database_url
):
    east, west = nova.add_cell("east"), nova.add_cell("west")
    numa_cell = {"id": 0, "cpuset": [0, 1], "pcpuset": [], "pinned_cpus": [], "memory": 4096}
    numa_cell |= {"cpu_usage": 0, "memory_usage": 0, "siblings": [[0], [1]], "mempages": []}
    a = east.add_host(
        "a",
        cpu_info='{"vendor": "AMD", "features": ["sse", "aes"]}',
        stats='{"num_instances": "3", "io_workload": "2", "failed_builds": "1", "uptime": null}',
        numa_topology=json.dumps(
            primitive("NUMATopology", cells=[primitive("NUMACell", **numa_cell)])
        ),
    )
    b = east.add_host("b", stats="{", supported_instances="7", numa_topology="[]", cpu_info="x")
    nova.add_aggregate("first", "A", availability_zone="az1")
    nova.add_aggregate("second", "c", availability_zone="az2")

    async with beside(nova, tmp_path, any_database_url) as cloud:
        c, child = new_uuid(), new_uuid()
        await cloud.add_provider(a, "a")
        await cloud.add_provider(child, "a_gpu", parent=a)
        await cloud.add_provider(c, "c")
        generation = (await Follower(cloud.store.feed).current()).forest.providers[a].generation
        async with cloud.bridged():
            # The provider may come after its row, or before it.
            await cloud.add_provider(b, "b")
            west.add_host("c", uuid=c)
            index = await cloud.caught_up(east, west)
            assert sorted(cell.name for cell in index.cells.values()) == ["east", "west"]
            assert [index.host_of(uuid).name for uuid in (a, child, b, c)] == ["a", "a", "b", "c"]
            assert index.host_of(c).cell_uuid == west.uuid
            assert index.forest.providers[a].generation == generation
            assert [cell.memory_mb for cell in index.numa.topologies[a].cells] == [4096]
            hosts, row = Hosts(index), index.rows[a]
            assert (hosts.instances[row], hosts.io_ops[row], hosts.failed_builds[row]) == (3, 2, 1)
            assert await cloud.offered(availability_zone="az1") == ["a"]
            amd = flavor(specs={"capabilities:cpu_info:features": "<in> aes"})
            assert await cloud.offered(amd) == ["a"]
            assert "lacks free PCI devices" in await cloud.refusal(
                flavor(specs={"pci_passthrough:alias": "gpu:1"})
            )
            assert await audit(cloud.store) == []

            revision = await cloud.store.feed.revision()
            east.update("services", "TRUE", report_count=2, last_seen_up=now())
            east.update("compute_nodes", "TRUE", disk_available_least=7)
            await cloud.caught_up(east)
            assert await cloud.store.feed.revision() == revision

            stamp = now()
            for version in (1, 2):
                east.update(
                    "compute_nodes", "host = 'a'", hypervisor_version=version, updated_at=stamp
                )
                assert (await cloud.caught_up(east)).host_of(a).hypervisor.version == version

            east.update("services", "host = 'a'", disabled=1, disabled_reason="fans")
            west.update("services", "host = 'c'", forced_down=1)
            nova.api.update("cell_mappings", "name = 'west'", disabled=1)
            index = await cloud.caught_up(east, west)
            assert (index.host_of(a).disabled_reason, index.host_of(c).forced_down) == (
                "fans",
                True,
            )
            assert (index.cells[east.uuid].disabled, index.cells[west.uuid].disabled) == (
                False,
                True,
            )
            assert await cloud.offered() == ["b"]

            # Two names change places, between two reads.
            for old, new in (("first", "other"), ("second", "first"), ("other", "second")):
                nova.api.update("aggregates", f"name = '{old}'", name=new)
            nova.api.sql("DELETE FROM aggregate_hosts WHERE host = 'a'")
            index = await cloud.caught_up()
            zones = {each.name: each.zone for each in index.aggregates.values()}
            assert zones == {"first": "az2", "second": "az1"}
            assert index.host_of(a).aggregates == frozenset()

            await cloud.store.write(DeleteProvider(c))
            await cloud.add_provider(c, "c")
            await eventually(lambda: host_of(cloud, c))

            used = await cloud.used()
            east.sql(
                "UPDATE compute_nodes SET deleted = id, deleted_at = :at WHERE host = 'a'", at=now()
            )
            nova.api.sql("DELETE FROM cell_mappings WHERE name = 'west'")
            index = await cloud.caught_up(east)
            assert (index.host_of(a), index.host_of(child), index.host_of(c)) == (None, None, None)
            assert (list(index.cells), index.numa.topologies) == ([east.uuid], {})
            assert sorted(each.name for each in index.hosts.values()) == ["a", "b"]
            assert await cloud.used() == used

        revision = await cloud.store.feed.revision()
        async with cloud.bridged():
            assert await cloud.store.feed.revision() == revision


async def host_of(cloud, uuid):
    return (await Follower(cloud.store.feed).current()).host_of(uuid)


async def test_groups_and_hints_see_old_servers_and_their_moves(nova, tmp_path):
    cell = nova.add_cell("only")
    server = cell.add_instance("a")  # it has no claim
    async with beside(nova, tmp_path) as cloud:
        nodes = await cloud.add_hosts(cell, "a", "b", "c")

        async def apart():
            return await cloud.offered(instance_group=group("anti-affinity", members=[server]))

        async with cloud.bridged():
            assert await apart() == ["b", "c"]
            assert await cloud.offered(scheduler_hints={"same_host": [server]}) == ["a"]

            cell.add_migration(server, "resize", "finished", "a", "b")
            cell.update("instances", "TRUE", host="b", vm_state="resized")
            await cloud.caught_up(cell)
            assert await apart() == ["c"]

            cell.update("instances", "TRUE", vm_state="active")  # its migration is left unfinished
            await cloud.caught_up(cell)
            assert await apart() == ["a", "c"]

            # An evacuated server keeps its claim on the dead host.
            both = {nodes[name]: {"VCPU": 1} for name in ("b", "c")}
            await cloud.store.write(Allocate([ConsumerAllocations(server, both)]))
            cell.add_migration(server, "evacuation", "done", "b", "c")
            cell.update("instances", "TRUE", host="c")
            await cloud.caught_up(cell)
            assert await cloud.offered(instance_group=group("affinity", members=[server])) == ["c"]

            cell.update("instances", "TRUE", vm_state="deleted")
            await cloud.caught_up(cell)
            assert (await read_mirrored(cloud.store)).locations == {}


async def test_sweep_finds_what_no_timestamp_shows(nova, tmp_path):
    cell = nova.add_cell("only")
    long_ago = {"created_at": now(-3600), "updated_at": now(-3600)}
    node, purged = cell.add_host("a", **long_ago), cell.add_instance("a", **long_ago)
    async with beside(nova, tmp_path, sweep_interval=0.2) as cloud, cloud.bridged():
        await cloud.add_provider(node, "a")
        assert list((await read_mirrored(cloud.store)).locations) == [purged]
        cell.sql("DELETE FROM instances")
        late = cell.add_instance("a", **long_ago)
        cell.update("compute_nodes", "TRUE", stats='{"io_workload": "5"}', **long_ago)

        async def is_found():
            stored = await read_mirrored(cloud.store)
            return list(stored.locations) == [late] and stored.links[node].io_ops == 5

        await eventually(lambda: host_of(cloud, node))
        await eventually(is_found)


async def test_flavors_of_the_catalog_follow_novas(nova, tmp_path):
    nova.add_flavor("pinned", {"hw:cpu_policy": "dedicated"})
    async with beside(nova, tmp_path, sweep_interval=0.2) as cloud, cloud.bridged():

        async def shown():
            return {each.name: each.extra_specs for each in await smallest_flavors(cloud.store, 9)}

        async def is_replaced():
            return await shown() == {"plain": {}}

        assert await shown() == {"pinned": {"hw:cpu_policy": "dedicated"}}
        nova.api.update("flavors", "TRUE", disabled=True)
        nova.add_flavor("plain", {})
        await eventually(is_replaced)


async def test_plan_keeps_a_server_on_the_segment_of_its_port(nova, tmp_path):
    cell, neutron = nova.add_cell("only"), FakeNeutron()
    segment, rack, port = new_uuid(), frozenset([new_uuid()]), new_uuid()
    neutron.subnets["first"] = {"network_id": "routed", "segment_id": segment}
    neutron.ports[port] = {"network_id": "routed", "fixed_ips": [{"subnet_id": "first"}]}
    server = cell.add_instance("a")
    ports = [{"id": port, "network": {"id": "routed", "meta": {"physical_network": "rack"}}}]
    cell.insert(
        "instance_info_caches", instance_uuid=server, network_info=json.dumps(ports), deleted=0
    )
    nova.api.insert(
        "request_specs", instance_uuid=server, spec=json.dumps(spec().obj_to_primitive())
    )
    nova.api.insert("host_mappings", cell_id=cell.id, host="a")
    with neutron.serving() as url:
        async with beside(nova, tmp_path, neutron=url) as cloud, cloud.bridged():
            nodes = await cloud.add_hosts(cell, "a", "b", "c")
            await cloud.store.write(CreateProvider(segment, "segment", None))
            await cloud.caught_up(cell)
            await cloud.caught_up(cell)

            async def join(*uuids):
                for uuid in uuids:
                    await cloud.store.write(
                        EditProvider(uuid, lambda p: replace(p, aggregates=rack))
                    )

            async def drain():
                return await DiagnosticsAPI(cloud.transport, cloud.settings).drain(
                    Context(), ["a"], [], []
                )

            await join(segment, nodes["a"])
            await cloud.select(spec(force_hosts=["a"]), uuids=[server])
            assert [each.code for each in (await drain()).stuck] == ["network.segment"]
            await join(nodes["c"])
            assert [each.destination for each in (await drain()).moves] == ["c"]


async def test_host_is_up_while_its_count_moves_whatever_its_clock_says(nova, tmp_path):
    cell = nova.add_cell("only")
    for name, seen in (("behind", -3600), ("ahead", 3600), ("dead", -3600)):
        cell.add_host(name, seen)
    nova.add_cell("former").add_host("ahead", -3600)  # a service that a move between cells left
    times = {"service_down_time": 3, "report_interval": 1}
    async with beside(nova, tmp_path, default=times) as cloud:

        async def silent_are(*names):
            cell.sql("UPDATE services SET report_count = report_count + 1 WHERE host = 'behind'")
            return await cloud.store.liveness.silent() == set(map(host_uuid, names))

        async with cloud.bridged():
            assert await cloud.store.liveness.silent() == {host_uuid("behind"), host_uuid("dead")}
            assert (await read_mirrored(cloud.store)).hosts[
                host_uuid("ahead")
            ].cell_uuid == cell.uuid
            await eventually(lambda: silent_are("ahead", "dead"))
        # A new bridge has only the timestamps, and does not take a host down on their word.
        async with cloud.bridged():
            assert host_uuid("behind") not in await cloud.store.liveness.silent()
            assert host_uuid("dead") in await cloud.store.liveness.silent()


async def test_cell_that_is_away_loses_nothing_and_is_named_in_refusals(nova, tmp_path):
    east, west = nova.add_cell("east"), nova.add_cell("west")
    nova.add_aggregate("far", "w", availability_zone="far")
    west.add_instance("w")
    async with beside(nova, tmp_path, max_lag=1) as cloud:
        await cloud.add_hosts(east, "e")
        await cloud.add_hosts(west, "w")

        async def is_unreachable(cell=west):
            return (await read_mirrored(cloud.store)).cells[cell.uuid].unreachable

        def point_west_at(url):
            nova.api.update("cell_mappings", "name = 'west'", database_connection=url)

        async with cloud.bridged():
            await cloud.caught_up(east, west)
            before = await read_mirrored(cloud.store)
            point_west_at(f"{west.url}_gone")
            await eventually(is_unreachable)
        async with cloud.bridged():  # one that has never read the cell
            after = await read_mirrored(cloud.store)
            assert replace(after, cells={}) == replace(before, cells={})
            assert not cloud.bridge.is_current()
            assert await cloud.store.liveness.silent() == set()
            assert await cloud.offered() == ["e"]
            refusal = await cloud.refusal(availability_zone="far")
            assert "cannot read the database of the host's cell" in refusal

            point_west_at(west.url)
            await cloud.caught_up(west)
            assert await cloud.offered(availability_zone="far") == ["w"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("UPDATE alembic_version SET version_num = 'f00'", "at the revision 'f00'"),
        ("ALTER TABLE services DROP COLUMN forced_down", "lacks services.forced_down"),
    ],
)
async def test_schema_that_changes_under_it_stops_it(nova, tmp_path, change, reason):
    cell = nova.add_cell("only")
    async with beside(nova, tmp_path, sweep_interval=0.05) as cloud:
        with pytest.raises(source.UnknownSchema, match=reason):
            async with cloud.bridged():
                await asyncio.to_thread(cell.sql, change)  # it waits for the bridge's snapshot
                await asyncio.Event().wait()


async def test_it_cannot_write_to_nova_and_leaves_a_cloud_of_our_own_alone(nova, tmp_path):
    async with cloud_of(tmp_path, host("ours"), only=["scheduler"]):
        pass
    async with beside(nova, tmp_path) as cloud:
        with pytest.raises(Conflict, match='such as "ours"'):
            async with cloud.bridged():
                pass

    async def delete(connection):
        with pytest.raises(sa.exc.DBAPIError, match="READ ONLY"):
            await connection.exec_driver_sql("DELETE FROM cell_mappings")

    database = source.api_database(cloud.settings)
    await database.read(delete)
    await database.close()
