"""`kilonova snapshot` of a kilonova, and the twin that its file starts."""

import asyncio
import contextlib
import json
import stat

import pytest
from kilonova.fleet import FleetError, read_fleet
from kilonova.fleet.snapshot import Snapshot, Unread, replacing, take_snapshot
from kilonova.objects.errors import KilonovaError
from kilonova.testing.deployment import write_fleet

from tests.support.api import api_of, at
from tests.support.clouds import cloud_of, host, new_uuid

PREFIXES = {"compute": "/compute/v2.1", "placement": "/placement", "kilonova": "/kilonova/v1"}
CHILD = {"name": "gpu{n}", "count": 2, "inventories": {"VGPU": 4}, "traits": ["CUSTOM_A100"]}
HOSTS = [
    host("no", zone="east", instances=[{"flavor": "small", "name": "010", "group": "spread"}]),
    host("over", vcpus=2, zone="west", instances=[{"resources": {"VCPU": 2}, "count": 2}]),
    host("<b>ホスト, #1: 'x'", disabled=True, disabled_reason="fan: broken", aggregates=["ssd"]),
    host("gpus", children=[CHILD], instances=[{"resources": {"VCPU": 1, "VGPU": 3}}]),
    host("dead", down=True),
    host("fenced", forced_down=True),
    {"name": "bare", "nodes": [{"name": "empty"}]},
    {"name": "idle", "nodes": []},
    {"name": "rack", "nodes": [{"name": "n{n}", "count": 2, "resource_class": "gold"}]},
]
REST = {
    "allow_overcommit": True,
    "flavors": {
        "small": {"resources": {"VCPU": 1, "MEMORY_MB": 64}, "extra_specs": {"team": "null"}}
    },
    "aggregates": [{"name": "ssd", "metadata": {"ssd": "true"}}],
    "server_groups": [{"name": "spread", "policy": "anti-affinity", "max_server_per_host": 2}]
    + [{"name": f"group-{n}", "policy": "affinity"} for n in range(3)],
    "pools": [{"name": "ceph", "inventories": {"DISK_GB": 500}, "aggregates": ["ssd"]}],
    "consumers": [{"uuid": new_uuid(), "type": "MIGRATION", "allocations": {"no": {"VCPU": 1}}}],
}
NO_ZONES = (
    "The zones that servers asked for: the compute API lacks microversion 2.96. "
    "A drain may plan to take a server out of its zone."
)


def quietly(_what, _total):
    return contextlib.nullcontext(lambda _count: None)


def getter(client, refusal=lambda kind, path: None):
    async def get(kind, path, version, query):
        if status := refusal(kind, path):
            raise Unread(f"status {status}", status)
        reply = await client.get(
            PREFIXES[kind] + path, params=query, headers=at(f"{kind} {version}")
        )
        if reply.status_code != 200:
            raise Unread(reply.text, reply.status_code)
        return reply.json()

    return get


async def fleet_from(get, path):
    taken = await take_snapshot(get, 4, quietly)
    with replacing(path) as write:
        return taken, write(taken)


@pytest.fixture
async def api(tmp_path):
    paged = {"max_limit": 2}
    async with (
        cloud_of(tmp_path, *HOSTS, fleet=REST, kilonova_api=paged) as cloud,
        api_of(cloud) as served,
    ):
        yield served


def login(state):
    return {"OS_CLIENT_CONFIG_FILE": str(state / "clouds.yaml"), "OS_CLOUD": "kilonova"}


def test_twin_has_the_same_snapshot_as_its_original(services):
    folder = services.folder
    source, files = write_fleet(folder, HOSTS, **REST), [folder / "a.yaml", folder / "b.json"]
    for fleet, output in zip([source, files[0]], files, strict=True):
        state = folder / f"state-{output.stem}"
        cloud = services.start("up", "--fleet", fleet, "--state-dir", state, "--port", 0)
        done = services.run("snapshot", "--output", output, "--json", env=login(state))
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert (report["hosts"], report["servers"], report["other_consumers"]) == (9, 4, 1)
        assert report["unread"] == []
        cloud.kill()
    assert read_fleet(files[0]) == read_fleet(files[1])
    assert stat.S_IMODE(files[0].stat().st_mode) == 0o600

    before = files[1].read_bytes()
    done = services.run("snapshot", "--output", files[1], env=login(state))
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert (files[1].read_bytes(), list(folder.glob(".snapshot*"))) == (before, [])


async def test_every_page_and_every_kind_of_host_is_copied(api, tmp_path):
    taken, fleet = await fleet_from(getter(api.admin), tmp_path / "copy.yaml")
    original = read_fleet(write_fleet(tmp_path, HOSTS, **REST))

    def facts(each):
        switches = each.disabled, each.disabled_reason, each.down, each.forced_down
        trees = {p.uuid: (p.name, p.parent_uuid, dict(p.inventories)) for p in each.providers}
        return each.service_uuid, switches, trees, {i.uuid: i.allocations for i in each.instances}

    assert {h.name: facts(h) for h in fleet.hosts} == {h.name: facts(h) for h in original.hosts}
    assert {a.uuid for a in fleet.aggregates} == {a.uuid for a in original.aggregates}
    assert (fleet.pools, len(fleet.groups), taken.unread) == (original.pools, 4, [])
    assert {"small", "m1.tiny", "m1.xlarge"} <= fleet.flavors.keys()
    [server] = next(each for each in fleet.hosts if each.name == "no").instances
    assert (server.name, server.group.max_server_per_host) == ("010", 2)


async def test_zone_that_a_server_asked_for_is_copied_from_2_96_and_else_is_a_gap(api, tmp_path):
    [server] = await api.cloud.build(zone="east")
    _, fleet = await fleet_from(getter(api.admin), tmp_path / "copy.yaml")
    zones = {each.uuid: each.zone for one in fleet.hosts for each in one.instances if each.zone}
    assert zones == {server.uuid: "east"}

    async def older(kind, path, version, query):
        if version == "2.96":
            raise Unread("too new", 406)
        return await getter(api.admin)(kind, path, version, query)

    assert (await take_snapshot(older, 4, quietly)).unread == [NO_ZONES]


async def test_without_the_compute_api_hosts_are_made_from_trees(api, tmp_path):
    get = getter(api.admin, lambda kind, path: kind == "compute" and 403)
    taken, fleet = await fleet_from(get, tmp_path / "copy.yaml")
    assert len(taken.unread) == 6
    assert {each.name for each in fleet.hosts} >= {"no", "over", "gpus", "n0", "empty"}
    assert sum(len(each.instances) for each in fleet.hosts) == 4
    assert "# Not read: The flavors: status 403" in (tmp_path / "copy.yaml").read_text()


def tampering(client, edit):
    async def get(kind, path, version, query):
        reply = await getter(client)(kind, path, version, query)
        edit(reply)
        return reply

    return get


async def test_what_a_newer_or_damaged_cloud_holds_is_changed_and_told(api, tmp_path):
    def edit(reply):
        if "traits" in reply:
            reply["traits"].append("HW_FROM_THE_FUTURE")
        if "allocations" in reply and "resource_provider_generation" in reply:
            reply["allocations"][new_uuid()] = {"resources": {"FPGA": 1}}
        for aggregate in reply.get("aggregates", ()):
            if isinstance(aggregate, dict):
                aggregate["hosts"] = ["no", "long-gone"]
                aggregate["metadata"] = {"availability_zone": f"a:{aggregate['name']}"}

    taken, fleet = await fleet_from(tampering(api.admin, edit), tmp_path / "copy.yaml")
    for words in ("HW_FROM_THE_FUTURE", "no inventory", "two zones", "colon"):
        assert any(words in line for line in taken.changed), words
    assert [a.metadata for a in fleet.aggregates if "no" in a.hosts] == [
        {"availability_zone": "a-east"}
    ]


async def test_pages_that_go_round_or_make_no_sense_are_a_gap(api):
    def edit(reply):
        if "flavors" in reply:
            reply["flavors_links"] = [{"rel": "next", "href": "?marker=1"}]
        if "servers" in reply:
            reply["servers"] = [7]

    flavors, servers = (await take_snapshot(tampering(api.admin, edit), 4, quietly)).unread
    assert ("do not advance" in flavors, "unknown form" in servers) == (True, True)


async def test_member_is_told_that_it_may_not_read_placement(api):
    with pytest.raises(KilonovaError, match="Use a login that may read Placement"):
        await take_snapshot(getter(api.member), 4, quietly)


async def test_passing_fault_is_retried_and_a_lasting_one_stops_the_snapshot(api):
    faults = [503]
    get = getter(api.admin, lambda kind, path: path.endswith("traits") and faults and faults.pop())
    assert ((await take_snapshot(get, 4, quietly)).unread, faults) == ([], [])
    get = getter(api.admin, lambda kind, path: path.endswith("traits") and 503)
    with pytest.raises(KilonovaError, match=r"Placement fails at .*traits"):
        await take_snapshot(get, 4, quietly)


async def test_requests_are_bounded(api):
    get, running, peaks = getter(api.admin), [], []

    async def counting(*request):
        running.append(request)
        peaks.append(len(running))
        await asyncio.sleep(0)
        try:
            return await get(*request)
        finally:
            running.pop()

    await take_snapshot(counting, 3, quietly)
    assert max(peaks) == 3


def test_file_stays_as_it_was_if_the_copy_could_not_be_read_back(tmp_path):
    (path := tmp_path / "copy.yaml").write_text("earlier")
    with pytest.raises(FleetError, match="cannot hold this cloud"), replacing(path) as write:
        write(Snapshot({"hosts": [{"name": "a"}]}, [], []))
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


@pytest.mark.parametrize(("name", "cause"), [(".", "not a regular file"), ("no/x", "Cannot write")])
def test_unusable_output_is_refused_before_anything_is_read(tmp_path, name, cause):
    with pytest.raises(FleetError, match=cause), replacing(tmp_path / name):
        pytest.fail("the path was accepted")
