"""What Placement's own suite cannot see: the API beside agents, servers and the scheduler."""

import asyncio
from collections import Counter

import pytest
import sqlalchemy as sa
from kilonova.api.placement import candidates
from kilonova.objects.errors import NoValidHost, StaleGeneration
from kilonova.providers import Provider
from kilonova.providers.provider import SHARING_TRAIT
from kilonova.store import schema
from kilonova.store.inventory.trees import UpdateTrees

from tests.placement.operators import Operator, holding
from tests.support.api import at
from tests.support.clouds import flavor, host, new_uuid

NODE = new_uuid()


@pytest.fixture
async def operate(serve):
    async def operate(*hosts, **more):
        api = await serve(*hosts, **more)
        return Operator(api.admin), api.cloud

    return operate


async def consumers_by_root(cloud):
    usages = schema.usages.c
    counts = sa.select(usages.provider_uuid, usages.consumers).where(usages.consumers != 0)
    return dict(await cloud.rows(counts))


async def test_200_claims_racing_for_100_slots(operate):
    operator, cloud = await operate(host("a", vcpus=100, uuid=NODE), only=[])

    replies = await asyncio.gather(*(operator.claim({NODE: {"VCPU": 1}}) for _ in range(200)))

    assert Counter(reply.status_code for reply in replies) == {204: 100, 409: 100}
    assert await cloud.used() == {"a": 100}


async def test_the_scheduler_and_the_api_see_each_others_claims(operate):
    operator, cloud = await operate(host("a", vcpus=3, uuid=NODE))

    async def used():
        summaries = (await operator.candidates("resources=DISK_GB:1"))["provider_summaries"]
        return summaries[NODE]["resources"]["VCPU"]["used"]

    assert await used() == 0
    generation = await operator.generation(NODE)
    await cloud.place()
    assert await used() == 1
    assert await operator.generation(NODE) > generation

    assert (await operator.claim({NODE: {"VCPU": 2}})).status_code == 204
    with pytest.raises(NoValidHost):
        await cloud.place()


async def test_consumers_providers_are_listed_in_the_order_written(operate):
    operator, _ = await operate(only=[])
    uuids, consumer = sorted([await operator.provider(name, VCPU=1) for name in "abc"]), new_uuid()
    for generation, order in ((None, uuids[::-1]), (1, [uuids[1], uuids[0], uuids[2]])):
        await operator.claim({uuid: {"VCPU": 1} for uuid in order}, consumer, generation)
        assert list((await operator.ok("GET", f"/allocations/{consumer}"))["allocations"]) == order


async def test_consumers_swap_places_on_full_providers(operate):
    operator, cloud = await operate(only=[])
    a, b = await operator.provider("a", VCPU=1), await operator.provider("b", VCPU=1)
    one, two = new_uuid(), new_uuid()
    await operator.claim({a: {"VCPU": 1}}, one)
    await operator.claim({b: {"VCPU": 1}}, two)

    swap = {one: holding({b: {"VCPU": 1}}, 1), two: holding({a: {"VCPU": 1}}, 1)}
    await operator.ok("POST", "/allocations", swap)

    assert list((await operator.ok("GET", f"/allocations/{one}"))["allocations"]) == [b]
    assert await consumers_by_root(cloud) == {a: 1, b: 1}


async def test_a_provider_that_has_shrunk_lets_usage_fall_but_not_grow(operate):
    operator, _ = await operate(only=[])
    a, consumer = await operator.provider("a", VCPU=8), new_uuid()
    await operator.claim({a: {"VCPU": 8}}, consumer)
    await operator.stock(a, VCPU=2)

    assert (await operator.claim({a: {"VCPU": 6}}, consumer, 1)).status_code == 204
    assert (await operator.claim({a: {"VCPU": 7}}, consumer, 2)).status_code == 409


@pytest.mark.parametrize(("fault", "status"), [(None, 204), ("stale", 409), ("overfull", 409)])
async def test_a_reshape_that_empties_the_root_is_all_or_nothing(operate, fault, status):
    operator, cloud = await operate(only=[])
    root = await operator.provider("root", VGPU=8)
    left, right = [await operator.provider(name, root) for name in ("left", "right")]
    one, two = new_uuid(), new_uuid()
    for consumer in (one, two):
        await operator.claim({root: {"VGPU": 1}}, consumer)
    inventories = {
        root: await operator.restock(root),
        left: await operator.restock(left, VGPU=4),
        right: await operator.restock(right, VGPU=4),
    }
    inventories[right]["resource_provider_generation"] += fault == "stale"
    allocations = {
        one: holding({left: {"VGPU": 1}}, 1),
        two: holding({right: {"VGPU": 5 if fault == "overfull" else 1}}, 1),
    }
    revision = await cloud.store.feed.revision()

    body = {"inventories": inventories, "allocations": allocations}
    assert (await operator.send("POST", "/reshaper", body)).status_code == status

    assert await cloud.used("VGPU") == ({"root": 2} if fault else {"left": 1, "right": 1})
    assert await cloud.store.feed.revision() == revision + (not fault)
    assert await consumers_by_root(cloud) == {root: 2}


async def test_consumers_are_counted_on_the_root_that_a_subtree_moves_to(operate):
    operator, cloud = await operate(only=[])
    old, new = await operator.provider("old", VCPU=4), await operator.provider("new")
    child = await operator.provider("child", old)
    leaf = await operator.provider("leaf", child, VGPU=4)
    both = new_uuid()
    await operator.claim({old: {"VCPU": 1}, leaf: {"VGPU": 1}}, both)
    await operator.claim({leaf: {"VGPU": 1}})
    before = await operator.ok("GET", f"/allocations/{both}")

    move = {"name": "child", "parent_provider_uuid": new}
    await operator.ok("PUT", f"/resource_providers/{child}", move)

    assert await consumers_by_root(cloud) == {old: 1, new: 2}
    assert await cloud.used("VGPU") == {"leaf": 2}
    assert await operator.ok("GET", f"/allocations/{both}") == before


async def test_providers_that_are_read_together_each_get_their_own_consumers(operate):
    operator, _ = await operate(host("a", uuid=NODE), only=[])
    pool, idle = await operator.provider("pool", DISK_GB=9), await operator.provider("idle")
    one = new_uuid()
    await operator.claim({NODE: {"VCPU": 1, "MEMORY_MB": 2}, pool: {"DISK_GB": 3}}, one)

    def shown(**resources):
        return {one: {"resources": resources, "consumer_generation": 1}}

    expected = {NODE: shown(VCPU=1, MEMORY_MB=2), pool: shown(DISK_GB=3), idle: {}}
    paths = [f"/resource_providers/{uuid}/allocations" for uuid in (*expected, new_uuid())]
    *replies, unknown = await asyncio.gather(*(operator.send("GET", path) for path in paths))

    assert unknown.status_code == 404
    for (uuid, held), reply in zip(expected.items(), replies, strict=True):
        generation = await operator.generation(uuid)
        assert reply.json() == {"allocations": held, "resource_provider_generation": generation}


async def test_a_compute_finds_its_tree_and_only_its_sharing_providers(operate):
    operator, _ = await operate(host("a", uuid=NODE), host("b"), only=[])
    child, aggregate = await operator.provider("gpu", NODE, VGPU=1), new_uuid()
    for name, aggregates in (("near", [aggregate]), ("far", [new_uuid()])):
        pool = await operator.provider(name)
        for part, values in (("traits", [SHARING_TRAIT]), ("aggregates", aggregates)):
            body = {part: values, "resource_provider_generation": await operator.generation(pool)}
            await operator.ok("PUT", f"/resource_providers/{pool}/{part}", body)

    async def names(query):
        found = await operator.ok("GET", f"/resource_providers?{query}")
        return {provider["name"] for provider in found["resource_providers"]}

    assert await names(f"in_tree={child}") == {"a", "gpu"}
    assert await names(f"in_tree={NODE}&resources=VGPU:1") == {"gpu"}
    assert await names(f"in_tree={NODE}&name=b") == await names(f"in_tree={new_uuid()}") == set()
    assert await names(f"member_of=in:{aggregate}&required={SHARING_TRAIT}") == {"near"}
    assert await names(f"required=!{SHARING_TRAIT}") == {"a", "b", "gpu"}


async def test_a_child_added_to_a_node_belongs_to_its_host(operate):
    operator, cloud = await operate(host("a", uuid=NODE))
    await operator.provider("gpu", NODE, VGPU=1)

    assert await cloud.place(flavor(specs={"resources:VGPU": "1"})) == "a"
    (owner,) = {uuid for (uuid,) in await cloud.rows(sa.select(schema.providers.c.host_uuid))}
    assert owner is not None


async def test_a_node_keeps_its_name_its_place_and_its_used_children(operate):
    operator, _ = await operate(host("a", uuid=NODE), only=[])
    other, gpu = await operator.provider("other"), await operator.provider("gpu", NODE, VGPU=1)
    await operator.claim({gpu: {"VGPU": 1}})

    for uuid, body in (
        (NODE, {"name": "b"}),
        (NODE, {"name": "a", "parent_provider_uuid": other}),
        (gpu, {"name": "gpu", "parent_provider_uuid": other}),
    ):
        assert (await operator.send("PUT", f"/resource_providers/{uuid}", body)).status_code == 409


async def test_custom_names_exist_while_a_fleet_uses_them(operate):
    gold = host("a", traits=["CUSTOM_FAST"], inventories={"CUSTOM_GOLD": {"total": 1}})
    operator, _ = await operate(gold, only=[])

    assert "CUSTOM_FAST" in (await operator.ok("GET", "/traits"))["traits"]
    classes = (await operator.ok("GET", "/resource_classes"))["resource_classes"]
    assert classes[-1]["name"] == "CUSTOM_GOLD"
    found = await operator.candidates("resources=CUSTOM_GOLD:1&required=CUSTOM_FAST")
    assert len(found["allocation_requests"]) == 1
    for path in ("/traits/CUSTOM_FAST", "/resource_classes/CUSTOM_GOLD"):
        assert (await operator.send("DELETE", path)).status_code == 409


async def test_the_claim_of_a_server_can_only_be_rearranged_on_its_node(operate):
    operator, cloud = await operate(host("a", uuid=NODE))
    (server,) = await cloud.start_build()
    await cloud.settle([server])
    group = new_uuid()
    await cloud.store.database.write(
        lambda c: c.execute(schema.consumers.update().values(group_uuid=group))
    )
    path = f"/allocations/{server}"
    shown = await operator.ok("GET", path)
    rest = dict(shown["allocations"][NODE]["resources"])
    cpu = {"VCPU": rest.pop("VCPU")}
    numa = await operator.provider("numa", NODE, VCPU=4)
    elsewhere = await operator.provider("elsewhere", VCPU=4)

    def moved(allocations, **more):
        return shown | {"allocations": holding(allocations)["allocations"]} | more

    assert (await operator.send("DELETE", path)).status_code == 409
    for refused in (
        moved({}),
        moved({NODE: rest}),
        moved({NODE: rest, elsewhere: cpu}),
        moved({NODE: rest | cpu}, project_id="another"),
    ):
        reply = await operator.send("PUT", path, refused)
        assert (reply.status_code, "Compute API" in reply.text) == (409, True)

    await operator.ok("PUT", path, moved({NODE: rest, numa: cpu}))
    assert await cloud.used() == {"numa": 1}
    assert await cloud.rows(sa.select(schema.consumers.c.group_uuid)) == [(group,)]
    await cloud.delete(server)
    assert await cloud.used() == {}


async def test_only_the_claim_of_our_own_migration_is_protected(operate):
    operator, cloud = await operate(host("a", uuid=NODE), only=[])
    ours, theirs = new_uuid(), new_uuid()
    for uuid in (ours, theirs):
        body = holding({NODE: {"VCPU": 1}}) | {"consumer_type": "MIGRATION"}
        await operator.ok("PUT", f"/allocations/{uuid}", body)
    keyed = schema.consumers.update().where(schema.consumers.c.uuid == ours)
    await cloud.store.database.write(lambda c: c.execute(keyed.values(claim_key=new_uuid())))

    assert (await operator.send("DELETE", f"/allocations/{ours}")).status_code == 409
    assert (await operator.send("DELETE", f"/allocations/{theirs}")).status_code == 204


@pytest.fixture
async def wide(operate):
    """Two trees, each of 8 children with one unit."""
    operator, _ = await operate(only=[])
    for name in "ab":
        root = await operator.provider(name)
        for number in range(8):
            await operator.provider(f"{name}{number}", root, VGPU=1)

    def ask(groups, more=""):
        query = "&".join(f"resources{number + 1}=VGPU:1" for number in range(groups))
        return operator.send("GET", f"/allocation_candidates?{query}&group_policy=none{more}")

    return ask


async def test_wide_trees_answer_from_both_hosts_or_not_at_all(wide):
    found = (await wide(8, "&limit=1000")).json()
    assert len(found["allocation_requests"]) == 1000
    assert len({one["root_provider_uuid"] for one in found["provider_summaries"].values()}) == 2
    assert (await wide(9)).json() == {"allocation_requests": [], "provider_summaries": {}}


@pytest.mark.parametrize(("limit", "value"), [("MAX_CANDIDATES", 10), ("SEARCH_SECONDS", 0)])
async def test_a_search_past_a_limit_is_refused_not_cut_short(wide, monkeypatch, limit, value):
    monkeypatch.setattr(candidates, limit, value)
    reply = await wide(8)
    assert (reply.status_code, "limit" in reply.text) == (400, True)


async def test_an_error_as_html_escapes_the_request(serve):
    api = await serve(only=[])
    reply = await api.admin.get("/placement/<b>", headers={"Accept": "text/html"})
    assert "&lt;b&gt;" in reply.text


async def test_a_member_is_refused(serve):
    api = await serve(only=[])
    reply = await api.member.get("/placement/resource_providers", headers=at("placement latest"))
    assert reply.status_code == 403


async def test_writes_that_placement_does_not_count_fool_no_generation_check(serve):
    api = await serve(host("a", uuid=NODE), only=[])
    operator, cloud = Operator(api.admin), api.cloud
    path, first = f"/resource_providers/{NODE}", await operator.generation(NODE)
    [node] = [Provider(*row) for row in await cloud.rows(schema.providers.select())]
    for _ in range(3):
        url, body = f"/placement{path}/aggregates", [new_uuid()]
        assert (await api.admin.put(url, json=body, headers=at("placement 1.1"))).is_success
    assert await operator.generation(NODE) == first
    assert (await cloud.rows(schema.usages.select()))[0].generation < 0

    with pytest.raises(StaleGeneration):
        await cloud.store.write(UpdateTrees(node.host_uuid, [node], {}))
    for _ in range(4):  # the usage's counter passes through its first value
        assert (await operator.claim({NODE: {"VCPU": 1}})).status_code == 204
        stale = {"resource_provider_generation": first, "traits": []}
        assert (await operator.send("PUT", f"{path}/traits", stale)).status_code == 409
