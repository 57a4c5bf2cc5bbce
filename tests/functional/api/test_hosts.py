"""Hypervisors, services, aggregates and zones."""

import asyncio
from dataclasses import dataclass

import pytest
from kilonova.providers import Provider
from kilonova.providers.host import Hypervisor
from kilonova.providers.provider import Inventory
from kilonova.store import schema
from kilonova.store.allocations import ledger
from kilonova.store.inventory.hosts import RegisterHost
from kilonova.store.inventory.trees import UpdateTrees
from kilonova.store.records import Consumer
from kilonova.testing.waiting import eventually

from tests.functional.api.compute import aggregate, build, call, get, pages, refusal
from tests.support.clouds import host, new_uuid

KEPT = {"id", "status", "state", "hypervisor_hostname", "host_ip", "service"}
KEPT |= {"hypervisor_type", "hypervisor_version"}
LOST = {"cpu_info", "current_workload", "running_vms", "disk_available_least", "free_disk_gb"}
LOST |= {"local_gb", "local_gb_used", "free_ram_mb", "memory_mb", "memory_mb_used"}
LOST |= {"vcpus", "vcpus_used"}


async def service_of(api, name, version="2.88"):
    (service,) = await get(api.admin, f"/os-services?host={name}&binary=nova-compute", version)
    return f"/os-services/{service['id']}"


async def test_hypervisor_loses_its_figures_at_2_88(serve):
    api = await serve(host("a", memory_mb={"total": 8192, "reserved": 512}))
    await build(api, flavorRef="3")
    (old,) = await get(api.admin, "/os-hypervisors/detail", "2.87")
    (new,) = await get(api.admin, "/os-hypervisors/detail")
    assert (old.keys(), new.keys()) == (KEPT | LOST, KEPT | {"uptime"})
    assert (await get(api.admin, f"/os-hypervisors/{new['id']}")).keys() == new.keys()
    figures = ("vcpus", "vcpus_used", "memory_mb_used", "free_disk_gb", "running_vms")
    assert [old[name] for name in figures] == [8, 2, 4096 + 512, 60, 1]
    assert " up " in new["uptime"]
    for path in ("/os-hypervisors/statistics", f"/os-hypervisors/{new['id']}/uptime"):
        assert await get(api.admin, path, "2.87")
        await refusal(api.admin, "GET", path, status=404)


@pytest.mark.parametrize(("version", "kind"), [("2.33", int), ("2.53", str)])
async def test_hypervisors_are_paged_by_their_own_kind_of_id(serve, version, kind):
    api = await serve(*map(host, "abc"), only=[])
    found = await pages(api.admin, "/os-hypervisors?limit=2", "hypervisors", version)
    assert [[h["hypervisor_hostname"] for h in page] for page in found] == [["a", "b"], ["c"]]
    assert type(key := found[1][0]["id"]) is kind
    assert (await get(api.admin, f"/os-hypervisors/{key}", version))["service"]["host"] == "c"


async def test_hypervisors_are_searched_in_the_old_way_and_the_new(serve):
    api = await serve(host("east-1"), host("west-1"))
    server = await build(api, host="east-1")
    for version, path in [
        ("2.52", "/os-hypervisors/east/servers"),
        ("2.53", "/os-hypervisors?hypervisor_hostname_pattern=east&with_servers=True"),
    ]:
        (found,) = await get(api.admin, path, version)
        assert found["servers"] == [{"uuid": server["id"], "name": "web"}]
    await refusal(api.admin, "GET", "/os-hypervisors/east/search", status=404)
    await refusal(api.admin, "GET", "/os-hypervisors?hypervisor_hostname_pattern=north", status=404)


async def test_disabled_or_forced_down_host_takes_no_server(serve):
    api = await serve(host("a"))
    path = await service_of(api, "a")
    for change, undo, shown in [
        ({"status": "disabled", "disabled_reason": "fan"}, {"status": "enabled"}, "disabled"),
        ({"forced_down": True}, {"forced_down": False}, "down"),
    ]:
        assert shown in (await call(api.admin, "PUT", path, change))["service"].values()
        assert (await build(api))["status"] == "ERROR"
        await call(api.admin, "PUT", path, undo)
        assert (await build(api))["status"] == "ACTIVE"
    old = {"host": "a", "binary": "nova-compute"}
    reply = await call(api.admin, "PUT", "/os-services/disable", old, "2.52")
    assert reply == {"service": {**old, "status": "disabled"}}
    assert (await get(api.admin, "/os-services?host=a"))[0]["status"] == "disabled"
    await refusal(api.admin, "PUT", "/os-services/enable", old)
    await refusal(api.admin, "PUT", path, {"status": "enabled", "disabled_reason": "x"})


@dataclass
class Hold:
    consumer: Consumer

    def declare(self, needs):
        needs.providers.update(self.consumer.allocations)

    def apply(self, unit):
        ledger.allocate(unit, self.consumer)


async def test_deleted_service_takes_its_tree_and_leftover_claims(serve):
    a, b = new_uuid(), new_uuid()
    api = await serve(host("a", uuid=a), host("b", uuid=b), only=[])
    store, path = api.cloud.store, await service_of(api, "a")
    gpu = Provider(new_uuid(), "gpu", a, parent_uuid=a, inventories={"VGPU": Inventory(2)})
    await store.write(UpdateTrees(path.rpartition("/")[2], [gpu], {}))
    evacuated = {a: {"VCPU": 2}, gpu.uuid: {"VGPU": 1}, b: {"VCPU": 2}}
    await store.write(Hold(Consumer(new_uuid(), "p", "u", allocations=evacuated)))

    await call(api.admin, "DELETE", path, expect=204)
    assert await api.cloud.used() == {"b": 2}
    assert [row.name for row in await api.cloud.rows(schema.providers.select())] == ["b"]
    await refusal(api.admin, "DELETE", path, status=404)


async def test_service_is_deleted_after_its_servers_are_evacuated(serve):
    api = await serve(host("a"), host("b"))
    uuids = [(await build(api, host="a"))["id"] for _ in range(2)]
    path = await service_of(api, "a")
    await call(api.admin, "PUT", path, {"forced_down": True})
    for uuid in uuids:
        await call(api.admin, "POST", f"/servers/{uuid}/action", {"evacuate": {}})
    await api.cloud.settle(uuids)
    await call(api.admin, "DELETE", path, expect=204)
    assert await api.cloud.used() == {"b": 2}


async def test_service_that_a_move_could_return_to_is_not_deleted(serve):
    api = await serve(host("a"), host("b"))
    server = f"/servers/{(await build(api, host='a'))['id']}"
    await call(api.admin, "POST", f"{server}/action", {"migrate": None})
    await eventually(lambda: get(api.admin, "/servers?status=VERIFY_RESIZE"))
    await refusal(api.admin, "DELETE", await service_of(api, "a"), status=409)
    assert await api.cloud.used() == {"a": 1, "b": 1}


async def test_service_with_servers_is_not_deleted(serve):
    api = await serve(host("a"))
    server = await build(api)
    message = await refusal(api.admin, "DELETE", await service_of(api, "a"), status=409)
    assert server["id"] in message
    assert await api.cloud.used() == {"a": 1}
    assert len(await api.cloud.rows(schema.heartbeats.select())) == 1


async def test_host_that_is_deleted_and_enrolled_again_counts_once(serve):
    api = await serve(host("a"), host("b"), only=[])
    for version in ("2.1", "2.88", "2.88"):
        await call(api.admin, "DELETE", await service_of(api, "a", version), version=version)
        again = await api.cloud.store.write(
            RegisterHost(new_uuid(), "a", Hypervisor(), 1, "::1", 0)
        )
        node = Provider(uuid := new_uuid(), "a", uuid, inventories={"VCPU": Inventory(8)})
        await api.cloud.store.write(UpdateTrees(again.uuid, [node], {}))
        sums = await get(api.admin, "/os-hypervisors/statistics", "2.1")
        listed = await get(api.admin, "/os-hypervisors/detail", "2.1")
        assert (sums.pop("count"), sums["vcpus"]) == (2, 16)
        assert sums == {name: sum(each[name] for each in listed) for name in sums}


async def test_aggregate_is_mirrored_to_providers_and_makes_a_zone(serve):
    api = await serve(host("a"), host("b"))

    async def mirrored():
        return {r.name: set(r.aggregates) for r in await api.cloud.rows(schema.providers.select())}

    path = await aggregate(api, "rack", "b", availability_zone="west")
    assert await mirrored() == {"a": set(), "b": {(await get(api.admin, path))["uuid"]}}
    zones = await get(api.admin, "/os-availability-zone/detail")
    assert {z["zoneName"]: list(z["hosts"]) for z in zones} == {"nova": ["a"], "west": ["b"]}
    assert {z["hosts"] for z in await get(api.member, "/os-availability-zone")} == {None}

    server = await build(api, availability_zone="west")
    assert server["OS-EXT-SRV-ATTR:host"] == "b"
    leave = {"remove_host": {"host": "b"}}
    assert "west" in await refusal(api.admin, "POST", f"{path}/action", leave, 409)
    await refusal(api.admin, "PUT", path, {"aggregate": {"availability_zone": "x"}})
    assert "still has hosts" in await refusal(api.admin, "DELETE", path)

    await api.cloud.delete(server["id"])
    await call(api.admin, "POST", f"{path}/action", leave)
    await call(api.admin, "DELETE", path)
    assert await mirrored() == {"a": set(), "b": set()}
    assert await get(api.admin, "/os-aggregates") == []


async def test_host_cannot_race_into_two_zones(serve):
    api = await serve(host("a"), only=[])
    paths = [await aggregate(api, zone, availability_zone=zone) for zone in ("east", "west")]
    join = {"add_host": {"host": "a"}}
    replies = await asyncio.gather(
        *(api.admin.post(f"/compute/v2.1{path}/action", json=join) for path in paths)
    )
    assert sorted(reply.status_code for reply in replies) == [200, 409]
    await refusal(api.admin, "POST", f"{paths[0]}/action", {"add_host": {"host": "z"}}, 404)
    await refusal(api.admin, "PUT", paths[0], {"aggregate": {"name": "west"}}, 409)


async def test_ratio_on_an_aggregate_is_refused_as_it_would_be_ignored(serve):
    fleet = {"aggregates": [{"name": "rack", "metadata": {"ram_allocation_ratio": 2}}]}
    api = await serve(host("a"), fleet=fleet, only=[])
    [rack] = [each for each in await get(api.admin, "/os-aggregates") if each["name"] == "rack"]
    path = f"/os-aggregates/{rack['id']}/action"
    body = {"set_metadata": {"metadata": {"cpu_allocation_ratio": "2.0"}}}
    assert "would be ignored" in await refusal(api.admin, "POST", path, body)
    body = {"set_metadata": {"metadata": {"ram_allocation_ratio": None}}}
    assert (await call(api.admin, "POST", path, body))["aggregate"]["metadata"] == {}


async def test_statistics_and_zones_leave_out_disabled_hosts(serve):
    busy = {"instances": [{"resources": {"VCPU": 2}, "count": 2}]}
    off = {"disabled": True, **busy}
    api = await serve(host("a", **busy), host("b", **off), host("c", zone="far", **off), only=[])
    enabled, *_ = await get(api.admin, "/os-hypervisors/detail", "2.87")
    sums = await get(api.admin, "/os-hypervisors/statistics", "2.87")
    assert (sums.pop("count"), sums["vcpus"], sums["running_vms"]) == (1, 8, 2)
    assert sums == {name: enabled[name] for name in sums}
    for path in ("/os-availability-zone", "/os-availability-zone/detail"):
        nova, far = await get(api.admin, path)
        states = [(z["zoneName"], z["zoneState"]["available"]) for z in (nova, far)]
        assert states == [("nova", True), ("far", False)]
    assert (list(nova["hosts"]), far["hosts"]) == (["a"], None)


async def test_id_of_the_wrong_form_is_told_from_an_unknown_one(serve):
    api = await serve(host("a"), only=[])
    for method, path, version, status in [
        ("GET", "/os-hypervisors/1", "2.53", 400),
        ("GET", "/os-hypervisors/a/uptime", "2.53", 400),
        ("GET", "/os-hypervisors/a", "2.52", 404),
        ("GET", f"/os-hypervisors/{new_uuid()}", "2.53", 404),
        ("DELETE", "/os-services/1", "2.53", 400),
        ("DELETE", f"/os-services/{new_uuid()}", "2.52", 400),
        ("DELETE", "/os-services/1", "2.52", 404),
        ("GET", "/os-aggregates/rack", "2.88", 400),
        ("DELETE", "/os-aggregates/rack", "2.88", 400),
        ("DELETE", "/os-aggregates/-1", "2.88", 404),
    ]:
        await refusal(api.admin, method, path, status=status, version=version)


async def test_aggregate_names_and_keys_ignore_case_as_on_mysql(serve):
    api = await serve(host("a"), only=[])
    path, other = await aggregate(api, "Zürich"), await aggregate(api, "other")
    for name in ("ZÜRICH", "zurich"):
        await refusal(api.admin, "POST", "/os-aggregates", {"aggregate": {"name": name}}, 409)
        await refusal(api.admin, "PUT", other, {"aggregate": {"name": name}}, 409)
    await call(api.admin, "PUT", path, {"aggregate": {"name": "zurich"}})
    await refusal(api.admin, "PUT", path, {"aggregate": {}})
    await refusal(api.admin, "POST", f"{path}/action", {"add_host": {"host": "A"}}, 404)
    for changes, status, left in [
        ({"ssd": "1", "SSD": "2"}, 400, {}),
        ({"ssd": "1"}, 200, {"ssd": "1"}),
        ({"SSD": "2", "gpu": "1"}, 400, {"ssd": "1"}),
        ({"SSD": "2", "ssd": None}, 200, {"SSD": "2"}),
        ({"Ssd": None, "absent": None}, 200, {}),
    ]:
        body = {"set_metadata": {"metadata": changes}}
        await call(api.admin, "POST", f"{path}/action", body, expect=status)
        assert (await get(api.admin, path))["metadata"] == left
