"""What is claimed for each kind of caller, under repeats and races."""

import asyncio
import contextlib
from collections import Counter

import pytest
from kilonova.objects.errors import InvalidRequest, NoValidHost, Superseded
from kilonova.rpc import Context
from kilonova.rpc.notifications.notifier import SelectionNotifier
from kilonova.scheduler.service import Scheduler, serve_scheduler
from kilonova.store import open_store

from tests.support.clouds import flavor, group, host, new_uuid, spec


@pytest.fixture
async def rival():
    """`await rival(cloud)` adds a scheduler with its own index and connections."""
    async with contextlib.AsyncExitStack() as stack:

        async def add(cloud):
            store = await stack.enter_async_context(open_store(cloud.settings))
            serving = serve_scheduler(cloud.settings, cloud.transport, store, seed=1)
            return await stack.enter_async_context(serving)

        yield add


async def test_call_that_is_delivered_again_claims_once_even_on_a_full_fleet(start, rival):
    for vcpus in (1, 8):
        name = f"h{vcpus}"
        cloud = await start(host(name, vcpus=vcpus), only=[])
        notifier = SelectionNotifier(cloud.transport, cloud.settings)
        one, two = [Scheduler(cloud.settings, await rival(cloud), notifier) for _ in range(2)]
        arguments = {
            "spec_obj": spec(force_hosts=[name]).obj_to_primitive(),
            "instance_uuids": [new_uuid()],
            "return_objects": True,
        }
        context = Context(msg_id=new_uuid())
        calls = (each.select_destinations(context, **arguments) for each in (one, one, two))
        first, *again = await asyncio.gather(*calls)
        assert again == [first, first]
        assert (await cloud.used())[name] == 1


async def test_second_request_for_an_instance_is_a_move_that_holds_both_hosts(start):
    cloud, instance = await start(host("a"), host("b")), new_uuid()
    await cloud.select(spec(force_hosts=["a"]), uuids=[instance])
    await cloud.select(spec(flavor(2), ignore_hosts=["a"]), uuids=[instance])
    assert await cloud.used() == {"a": 1, "b": 2}


@pytest.mark.parametrize(("release", "held"), [("queens", 1), ("pike", 3)])
async def test_second_claim_on_the_same_host_is_added_only_for_pike(start, release, held):
    cloud, instance = await start(host("a")), new_uuid()
    cloud.scheduler.version_cap = release
    await cloud.select(uuids=[instance])
    await cloud.select(spec(flavor(2)), uuids=[instance])
    assert await cloud.used() == {"a": held}


async def test_move_whose_sum_no_claim_may_hold_is_refused_with_the_reason(start):
    cloud, instance = await start(host("a", vcpus={"total": 4})), new_uuid()
    cloud.scheduler.version_cap = "pike"
    await cloud.select(spec(flavor(3)), uuids=[instance])
    with pytest.raises(NoValidHost, match="VCPU"):
        await cloud.select(spec(flavor(4)), uuids=[instance])
    assert await cloud.used() == {"a": 3}


async def test_answer_too_large_for_a_message_loses_alternates_or_is_refused_unclaimed(start):
    # Every Selection names each class, so that a few hundred fill a message.
    classes = [f"CUSTOM_{n}_{'X' * 240}" for n in range(100)]
    stock = dict.fromkeys(classes, 1000)
    hosts = host("h{n}", 1000, 10**6, 1000, count=3, inventories=stock)
    cloud = await start(hosts, only=["scheduler"])
    wordy = spec(flavor(specs={f"resources:{name}": "1" for name in classes}))
    with pytest.raises(InvalidRequest, match="700 instances would not fit in a message"):
        await cloud.select(wordy, 700)
    assert await cloud.used() == {}
    assert {len(choices) for choices in await cloud.select(wordy, 220)} == {2}
    assert sum((await cloud.used()).values()) == 220


async def test_request_without_uuids_sees_its_own_picks_and_claims_nothing(start):
    cloud = await start(host("a", vcpus=1), host("b", vcpus=1))
    reply = await cloud.scheduler.select_destinations(cloud.context, spec(num_instances=2), None)
    assert sorted(choices[0].service_host for choices in reply) == ["a", "b"]
    assert await cloud.used() == {}


async def test_rebuild_needs_no_room_and_claims_nothing(start):
    cloud = await start(host("a", vcpus=1))
    await cloud.place()
    hints = {"_nova_check_type": ["rebuild"]}
    assert await cloud.place(scheduler_hints=hints, force_hosts=["a"]) == "a"
    assert await cloud.used() == {"a": 1}


async def test_operation_that_has_ended_gets_nothing(start):
    cloud = await start(host("a"))
    stale = Context(operation=new_uuid(), epoch=1)
    with pytest.raises(Superseded):
        await cloud.scheduler.select_destinations(stale, spec(), [new_uuid()])
    assert await cloud.used() == {}


@pytest.mark.parametrize("multiplier", [1.0, -1.0], ids=["spreading", "packing"])
async def test_schedulers_that_race_fill_the_fleet_exactly(start, rival, multiplier):
    weights = {f"{name}_weight_multiplier": multiplier for name in ("ram", "cpu", "disk")}
    hosts = [host(f"h{n}", vcpus=4) for n in range(10)]
    cloud = await start(*hosts, only=["scheduler"], filter_scheduler=weights)
    await rival(cloud)
    await rival(cloud)
    await asyncio.gather(*(cloud.place() for _ in range(40)))
    assert await cloud.used() == {f"h{n}": 4 for n in range(10)}
    with pytest.raises(NoValidHost):
        await cloud.place()


@pytest.mark.parametrize(("policy", "hosts_used"), [("anti-affinity", 6), ("affinity", 1)])
async def test_group_policy_holds_across_racing_schedulers(start, rival, policy, hosts_used):
    cloud = await start(
        *(host(f"h{n}", memory_mb=8192 * 2**n) for n in range(6)), only=["scheduler"]
    )
    await rival(cloud)
    members = group(policy)
    placed = await asyncio.gather(*(cloud.place(instance_group=members) for _ in range(6)))
    assert len(Counter(placed)) == hosts_used
