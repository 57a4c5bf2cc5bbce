"""The requests of Nova's conductor, and what it then does with the Selections."""

import json
from dataclasses import dataclass, replace

import pytest
from kilonova.objects import (
    CellMapping,
    Destination,
    InstancePCIRequest,
    InstancePCIRequests,
    RequestGroup,
    RequestLevelParams,
)
from kilonova.objects.errors import InvalidRequest, NoValidHost, Unavailable
from kilonova.providers.host import Cell

from tests.placement.operators import Operator
from tests.support.api import api_of, at
from tests.support.clouds import flavor, host, new_uuid, spec

EAST, WEST = new_uuid(), new_uuid()
LARGE = {"vcpus": 800, "memory_mb": 800_000, "disk_gb": 8000}
REBUILD = {"_nova_check_type": ["rebuild"]}


@pytest.fixture
async def cells(start):
    """The best host is in the west, and the next best in the east."""
    return await start(
        host("west1", cell_uuid=WEST, **LARGE),
        host("west2", cell_uuid=WEST),
        host("east1", 400, 400_000, 4000, cell_uuid=EAST),
        host("east2", 200, 200_000, 2000, cell_uuid=EAST),
        only=["scheduler"],
        filter_scheduler={"io_ops_weight_multiplier": -100},  # so that a batch spreads
    )


@dataclass(frozen=True)
class PutCell:
    cell: Cell

    def declare(self, needs):
        needs.cells.add(self.cell.uuid)

    def apply(self, unit):
        unit.cells.put(self.cell)


def within(cell_uuid, **more):
    return Destination(cell=CellMapping(uuid=cell_uuid), **more)


async def selections(cloud, request, uuid=None):
    uuids = [uuid or new_uuid()]
    return (await cloud.scheduler.select_destinations(cloud.context, request, uuids))[0]


async def test_alternates_are_in_the_cell_of_the_claimed_host(cells):
    chosen = await selections(cells, spec())
    assert [(s.service_host, s.cell_uuid) for s in chosen] == [("west1", WEST), ("west2", WEST)]


async def test_each_instance_of_a_batch_has_alternates_in_its_own_cell(cells):
    batch = await cells.select(count=2)
    assert batch == [["west1", "west2"], ["east1", "east2"]]


@pytest.mark.parametrize(
    ("destination", "ignored", "expected"),
    [
        (within(EAST), [], ["east1", "east2"]),
        (within(EAST), ["EAST1"], ["east2"]),
        (within(EAST, host="east2", node="east2"), [], ["east2"]),
        (Destination(node="east2"), [], ["east2"]),
        (within(EAST, allow_cross_cell_move=True), [], ["east1", "east2"]),
        (within(EAST, allow_cross_cell_move=True), ["east1", "east2"], ["west1", "west2"]),
        (Destination(host="west2", cell=None, allow_cross_cell_move=True), [], ["west2"]),
    ],
)
async def test_move_leaves_its_cell_only_if_it_may_and_must(cells, destination, ignored, expected):
    request = spec(requested_destination=destination, ignore_hosts=ignored)
    assert await cells.select(request) == [expected]


async def test_requested_host_in_another_cell_is_refused(cells):
    with pytest.raises(NoValidHost, match="names another destination"):
        await cells.place(requested_destination=within(EAST, host="west1"))


async def test_disabled_cell_takes_only_its_own_servers(cells):
    await cells.store.write(PutCell(Cell(WEST, "west", disabled=True)))
    assert await cells.select() == [["east1", "east2"]]
    with pytest.raises(NoValidHost, match="1 because the host's cell is disabled"):
        await cells.place(force_hosts=["west1"])
    assert await cells.place(requested_destination=within(WEST)) == "west1"
    leaving = within(WEST, allow_cross_cell_move=True)
    assert await cells.place(requested_destination=leaving) == "east1"

    await cells.store.write(PutCell(Cell(WEST, "west")))
    assert await cells.place() == "west1"


async def test_refusal_under_nova_names_a_host_only_to_an_admin(cells):
    await cells.store.write(PutCell(Cell(WEST, "west")))
    with pytest.raises(NoValidHost, match=r"4 because the host has less than 900 VCPU free\.$"):
        await cells.place(flavor(900))
    cells.context = replace(cells.context, is_admin=True)
    with pytest.raises(NoValidHost, match="Nearest miss: west1"):
        await cells.place(flavor(900))


async def test_under_nova_a_bad_request_and_an_outage_are_refusals(cells, monkeypatch, caplog):
    bad = flavor(specs={"resources:VCPU": "many"})
    with pytest.raises(InvalidRequest, match="resources:VCPU"):
        await cells.place(bad)
    await cells.store.write(PutCell(Cell(WEST, "west")))
    await cells.place()
    with pytest.raises(NoValidHost, match=r"The request is not valid\. .*resources:VCPU"):
        await cells.place(bad)

    async def away(*_):
        raise Unavailable("Cannot use the database at db7.")

    with monkeypatch.context() as patch, pytest.raises(NoValidHost, match="Try again") as refused:
        patch.setattr(cells.store.database, "run", away)
        await cells.place()
    assert "db7" in caplog.text
    assert "db7" not in str(refused.value)


async def test_destination_needs_one_of_each_list_of_aggregates_and_no_forbidden_one(start):
    one, two, three, barred = (new_uuid() for _ in range(4))
    cloud = await start(
        host("fits", aggregates=[two, three]),
        host("half", aggregates=[one]),
        host("barred", aggregates=[one, three, barred]),
        only=["scheduler"],
    )
    wanted = Destination(aggregates=[f"{one},{two}", three], forbidden_aggregates={barred})
    assert await cloud.select(spec(requested_destination=wanted)) == [["fits"]]


async def test_disabled_trait_stops_a_forced_build_but_no_rebuild(start):
    cloud = await start(host("a", traits=["COMPUTE_STATUS_DISABLED"]), only=["scheduler"])
    here = {"force_hosts": ["a"], "force_nodes": ["a"]}
    with pytest.raises(NoValidHost, match="the host is disabled"):
        await cloud.place(**here)
    accelerated = flavor(specs={"accel:device_profile": "fpga"})
    assert await cloud.place(accelerated, scheduler_hints=REBUILD, **here) == "a"
    assert await cloud.used() == {}


async def test_evacuation_adds_to_the_claim_and_charges_a_shared_pool_once(start):
    shared = [new_uuid()]
    pool = {"name": "nfs", "inventories": {"CUSTOM_SHARE": 10}, "aggregates": shared}
    hosts = host("a", aggregates=shared), host("b", aggregates=shared)
    cloud = await start(*hosts, fleet={"pools": [pool]}, only=["scheduler"])
    size, uuid = flavor(specs={"resources:CUSTOM_SHARE": "2"}), new_uuid()
    async with api_of(cloud) as api:
        placement = Operator(api.admin)
        await cloud.select(spec(size, force_hosts=["a"]), uuids=[uuid])
        booted = await placement.ok("GET", f"/allocations/{uuid}")
        assert (booted["consumer_generation"], booted["consumer_type"]) == (1, "unknown")
        await placement.ok("PUT", f"/allocations/{uuid}", booted | {"consumer_type": "INSTANCE"})

        assert await cloud.select(spec(size, ignore_hosts=["a"]), uuids=[uuid]) == [["b"]]
        moved = await placement.ok("GET", f"/allocations/{uuid}")
    assert (moved["consumer_generation"], moved["consumer_type"]) == (3, "INSTANCE")
    assert await cloud.used() == {"a": 1, "b": 1}
    assert await cloud.used("CUSTOM_SHARE") == {"nfs": 2}


async def test_ports_are_mapped_and_an_alternate_can_be_claimed_as_it_is(start):
    bandwidth, packets = "NET_BW_EGR_KILOBIT_PER_SEC", "NET_PACKET_RATE_KILOPACKET_PER_SEC"

    def switch(name, egress):
        bridge = {"name": "br", "inventories": {bandwidth: egress}, "traits": ["CUSTOM_PHYSNET"]}
        stock = {"inventories": {packets: 100}, "traits": ["CUSTOM_SWITCH"]}
        return {"name": name, "children": [bridge], **stock}

    children = [switch("slow", 10), switch("fast", 1000)]
    cloud = await start(
        host("a", children=children, traits=["CUSTOM_WIRED"], **LARGE),
        host("b", children=children, traits=["CUSTOM_WIRED"]),
        host("unwired", children=children),
        only=["scheduler"],
    )
    ids, uuid = [new_uuid() for _ in range(3)], new_uuid()
    request = spec(
        requested_resources=[
            RequestGroup(
                requester_id=ids[0], resources={bandwidth: 500}, required_traits={"CUSTOM_PHYSNET"}
            ),
            RequestGroup(requester_id=ids[1], resources={packets: 50}),
            RequestGroup(requester_id=ids[2], required_traits={"CUSTOM_SWITCH"}),
        ],
        request_level_params=RequestLevelParams(root_required={"CUSTOM_WIRED"}, same_subtree=[ids]),
    )
    first, alternate = await selections(cloud, request, uuid)
    async with api_of(cloud) as api:
        providers = await Operator(api.admin).ok("GET", "/resource_providers")
        names = {each["uuid"]: each["name"] for each in providers["resource_providers"]}
        for selection, node in ((first, "a"), (alternate, "b")):
            mappings = json.loads(selection.allocation_request)["mappings"]
            mapped = [[names[provider] for provider in mappings[id_]] for id_ in ids]
            assert mapped == [[f"{node}_fast_br"], [f"{node}_fast"], [f"{node}_fast"]]

        # The compute that failed gives the claim up, and the conductor sends the next unchanged.
        path, owner = f"/placement/allocations/{uuid}", {"project_id": "p", "user_id": "u"}
        await api.admin.delete(path)
        claimed = await api.admin.put(
            path,
            json=json.loads(alternate.allocation_request) | owner | {"consumer_generation": None},
            headers=at(f"placement {alternate.allocation_request_version}"),
        )
    assert claimed.status_code == 204, claimed.text
    assert await cloud.used(bandwidth) == {"b_fast_br": 500}


@pytest.mark.parametrize(("marks", "given"), [(["OWNER_NOVA"], 1), ([], 2)])
async def test_pci_device_of_another_service_is_left_alone_where_nova_marks_its_own(
    start, marks, given
):
    cards = [
        {"name": "cyborg", "inventories": {"PGPU": 1}},
        {"name": "nova", "inventories": {"PGPU": 1}, "traits": marks},
    ]
    cloud = await start(host("a", children=cards, traits=marks), only=["scheduler"])
    device = InstancePCIRequest(count=1, alias_name="gpu", request_id=new_uuid())
    wants = {
        "pci_requests": InstancePCIRequests(requests=[device]),
        "requested_resources": [
            RequestGroup(requester_id=f"{device.request_id}-0", resources={"PGPU": 1})
        ],
    }
    for _ in range(given):
        await cloud.place(**wants)
    with pytest.raises(NoValidHost):
        await cloud.place(**wants)
    assert (await cloud.used("PGPU"))["a_nova"] == 1
