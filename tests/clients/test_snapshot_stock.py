"""`kilonova snapshot` of stock Placement and Nova, and the twin that its file starts."""

import json
import re
import sys

import httpx
import pytest
import yaml
from kilonova.fleet import read_fleet
from kilonova.runtime.cloud import run_cloud
from kilonova.testing.process import Process

from tests.support.api import api_of, at
from tests.support.clouds import new_uuid, settings_for

from . import snapshot_stock
from .snapshot_stock import NODES, SERVER, ZONE

pytest.importorskip("placement")

POOL, GPU, MIGRATION, STRAY = (new_uuid() for _ in range(4))
ODD = {new_uuid(): name for name in ("a\x1b[2J\nb", " pad{n} ", "Twin", "twin", "null", "{host}")}
TRAITS = ("COMPUTE_NODE", "COMPUTE_IMAGE_TYPE_QCOW2", "COMPUTE_TRUSTED_CERTS", "HW_CPU_X86_AVX2")
LATEST = at("placement 1.39")


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    process = Process([sys.executable, "-P", snapshot_stock.__file__, folder], folder / "log")
    try:
        process.url = re.search(r"ready at (\S+)", process.wait_for("ready at", 120))[1]
        headers = {"X-Auth-Token": "admin", **LATEST}
        with httpx.Client(
            base_url=f"{process.url}/placement", headers=headers, trust_env=False, timeout=60
        ) as process.placement:
            populate(process.placement)
            yield process
    finally:
        process.kill()


def populate(placement):
    def put(uuid, part, value):
        path = f"/resource_providers/{uuid}"
        body = {"resource_provider_generation": placement.get(path).json()["generation"]}
        placement.put(f"{path}/{part}", json=body | {part: value}).raise_for_status()

    def add(uuid, name, parent=None, **parts):
        body = {"uuid": uuid, "name": name, "parent_provider_uuid": parent}
        placement.post("/resource_providers", json=body).raise_for_status()
        for part, value in parts.items():
            put(uuid, part, value)

    def claim(uuid, kind, held):
        body = {"project_id": "tenant", "user_id": "user", "consumer_generation": None}
        body["allocations"] = {provider: {"resources": held[provider]} for provider in held}
        reply = placement.put(f"/allocations/{uuid}", json=body | {"consumer_type": kind})
        reply.raise_for_status()

    machine = {"VCPU": {"total": 8, "allocation_ratio": 2.5}, "MEMORY_MB": {"total": 4096}}
    for host, uuid in NODES.items():
        traits = [*TRAITS, *(["COMPUTE_STATUS_DISABLED"] if host == "cmp1" else [])]
        add(uuid, f"{host}.example.org", inventories=machine, traits=traits)
    last, shared = NODES["cmp4"], ["MISC_SHARES_VIA_AGGREGATE"]
    put(NODES["cmp2"], "inventories", {})
    put(last, "aggregates", [ZONE])
    add(GPU, "some gpu", last, inventories={"VGPU": {"total": 4, "max_unit": 2, "step_size": 2}})
    add(POOL, "ceph", inventories={"DISK_GB": {"total": 99}}, traits=shared, aggregates=[ZONE])
    for uuid, name in ODD.items():
        add(uuid, name, NODES["cmp3"])
    add(STRAY, "stray", inventories={"DISK_GB": {"total": 9, "min_unit": 5, "max_unit": 2}})
    held = {last: {"VCPU": 5, "MEMORY_MB": 512}, GPU: {"VGPU": 2}, POOL: {"DISK_GB": 4}}
    claim(SERVER, "INSTANCE", held)
    claim(MIGRATION, "MIGRATION", {NODES["cmp0"]: {"VCPU": 20}})
    put(NODES["cmp0"], "inventories", machine | {"VCPU": {"total": 8}})  # now overcommitted


def snapshot(services, stock, token):
    overrides = {
        "compute_endpoint_override": f"{stock.url}/v2.1",
        "placement_endpoint_override": f"{stock.url}/placement",
    }
    cloud = {"auth_type": "admin_token", "auth": {"endpoint": stock.url, "token": token}}
    (clouds := services.folder / "clouds.yaml").write_text(
        yaml.safe_dump({"clouds": {"stock": cloud | overrides}})
    )
    path, before = services.folder / "fleet.yaml", len(stock.output())
    flags = ["--os-cloud", "stock", "--output", path, "--json"]
    done = services.run("snapshot", *flags, env={"OS_CLIENT_CONFIG_FILE": str(clouds)})
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r'"([A-Z]+) /\S* HTTP/1.1"', stock.output()[before:])) == {"GET"}
    return json.loads(done.stdout), read_fleet(path)


async def assert_twin_agrees(stock, fleet, folder, parts):
    async with run_cloud(settings_for(folder), fleet) as cloud, api_of(cloud) as twin:
        for uuid in (*NODES.values(), POOL, GPU, *ODD):
            for part in parts:
                path = f"/resource_providers/{uuid}/{part}"
                ours = await twin.admin.get(f"/placement{path}", headers=LATEST)
                theirs = stock.placement.get(path)
                assert comparable(ours, part) == comparable(theirs, part), path
        query = "/allocation_candidates?resources=VCPU:1,MEMORY_MB:1"
        ours = await twin.admin.get(f"/placement{query}", headers=LATEST)
        theirs = stock.placement.get(query)
        assert (
            ours.json()["provider_summaries"].keys() == theirs.json()["provider_summaries"].keys()
        )


def comparable(reply, part):
    body = reply.json(object_hook=lambda d: {k: v for k, v in d.items() if "generation" not in k})
    return set(body[part]) - {"COMPUTE_STATUS_DISABLED"} if part == "traits" else body[part]


async def test_admin_gets_a_whole_twin(services, stock, tmp_path):
    report, fleet = snapshot(services, stock, "admin")
    assert report["unread"] == []
    assert re.search(r"hypervisors/detail\?\S*marker=", stock.output())
    assert re.search(r"flavors/detail\?\S*marker=", stock.output())
    hosts = {host.name: host for host in fleet.hosts}
    assert {name: host.uuid for name, host in hosts.items()} == NODES
    assert [(h.name, h.disabled_reason) for h in fleet.hosts if h.disabled] == [
        ("cmp1", r"fan\nbroken")
    ]
    assert hosts["cmp0"].hypervisor.supported_instances[0] == ("aarch64", "kvm", "hvm")
    assert [(a.uuid, a.metadata["availability_zone"], a.hosts) for a in fleet.aggregates] == [
        (ZONE, "east", ("cmp4",))
    ]
    assert list(fleet.flavors) == [f"size{n}" for n in range(1, 6)]
    assert fleet.flavors["size5"].resources == {"VCPU": 5, "MEMORY_MB": 512, "DISK_GB": 4}
    [server], [migration] = hosts["cmp4"].instances, fleet.consumers
    assert (server.name, server.flavor, server.group.name) == ("web (n)", "size5", "apart")
    assert server.zone == "east"
    assert (migration.uuid, migration.type) == (MIGRATION, "MIGRATION")
    odd = {provider.name for provider in hosts["cmp3"].providers[1:]}
    assert odd == {r"a\x1b[2J\nb", "pad(n)", "Twin", "twin~2", "null", "(host)"}
    assert len(report["changed"]) == 4
    parts = ("inventories", "usages", "allocations", "aggregates", "traits")
    await assert_twin_agrees(stock, fleet, tmp_path, parts)


async def test_auditor_gets_the_same_use_and_is_told_what_is_missing(services, stock, tmp_path):
    report, fleet = snapshot(services, stock, "auditor")
    assert all("403 Forbidden" in line for line in report["unread"])
    assert {re.match(r"[^(:]+", line)[0].strip() for line in report["unread"]} >= {
        *(f"A provider's {part}" for part in ("traits", "aggregates", "allocations")),
        *(f"The {kind}" for kind in ("services", "hypervisors", "aggregates", "servers")),
    }
    assert (len(fleet.flavors), report["hosts"]) == (4, 4)
    await assert_twin_agrees(stock, fleet, tmp_path, ("inventories", "usages"))
