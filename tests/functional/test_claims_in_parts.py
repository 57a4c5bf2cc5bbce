"""A very large request is claimed in parts, and still ends with all of its claims or none."""

import asyncio

import pytest
from kilonova.objects import InstanceGroup, read_spec
from kilonova.objects.errors import NoValidHost, Unavailable
from kilonova.scheduler import loop, parts
from kilonova.scheduler.loop import SchedulingLoop
from kilonova.scheduler.request import select_request
from kilonova.scheduler.service import serve_scheduler

from tests.support.clouds import flavor, group, host, new_uuid, spec

SCHEDULER = ["scheduler"]


@pytest.fixture(autouse=True)
def parts_of_two(monkeypatch):
    monkeypatch.setattr(parts, "MAX_WHOLE", 4)
    monkeypatch.setattr(parts, "PART", 2)


@pytest.fixture
def hold_part(monkeypatch):
    """Gives a function that holds back the nth part. Its future says how that part goes on."""
    decide, seen = SchedulingLoop._decide, []

    def hold(number):
        reached, outcome = asyncio.Event(), asyncio.Future()

        async def held_back(self, request, *args):
            if request.claimant.is_part:
                seen.append(request)
                if len(seen) == number:
                    reached.set()
                    await outcome
            return await decide(self, request, *args)

        monkeypatch.setattr(SchedulingLoop, "_decide", held_back)
        return reached, outcome

    return hold


@pytest.fixture
def one_message_id(monkeypatch):
    """Makes every call look like a redelivery of the same message."""
    claimant = select_request.Claimant
    monkeypatch.setattr(select_request, "Claimant", lambda _, *rest: claimant("same", *rest))


async def test_others_are_claimed_between_the_parts(start, hold_part):
    cloud, (reached, outcome) = await start(host("a"), host("b"), only=SCHEDULER), hold_part(2)
    large = asyncio.create_task(cloud.select(count=7))
    await reached.wait()
    await cloud.place()
    assert sum((await cloud.used()).values()) == 3
    outcome.set_result(None)
    assert [sorted(choices) for choices in await large] == [["a", "b"]] * 7
    assert sum((await cloud.used()).values()) == 8


async def test_request_that_cannot_fit_claims_no_part(start):
    cloud = await start(host("a"), only=SCHEDULER)
    before = (await cloud.store.feed.changes_since(-1)).usages
    with pytest.raises(NoValidHost, match="room for only 8 of the 9"):
        await cloud.select(count=9)
    assert (await cloud.store.feed.changes_since(-1)).usages == before


async def test_parts_are_given_back_when_another_takes_the_room(start, hold_part):
    cloud, (reached, outcome) = await start(host("a"), only=SCHEDULER), hold_part(3)
    large = asyncio.create_task(cloud.select(count=8))
    await reached.wait()
    await cloud.place(flavor(1))
    outcome.set_result(None)
    with pytest.raises(NoValidHost, match="The fleet changed while the 8 instances"):
        await large
    assert await cloud.used() == {"a": 1}


async def test_one_of_two_that_do_not_fit_together_is_placed(start):
    cloud = await start(host("a"), only=SCHEDULER)
    calls = [cloud.select(spec(project_id=project), 6) for project in "ab"]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert set(map(type, outcomes)) == {list, NoValidHost}
    assert await cloud.used() == {"a": 6}


async def test_flood_of_very_large_requests_is_refused(start, hold_part, monkeypatch):
    monkeypatch.setattr(loop, "LONG_BACKLOG", 1)
    monkeypatch.setattr(loop, "PLACES_FOR_BACKLOGS", 1)
    cloud, (reached, outcome) = await start(host("a"), host("b"), only=SCHEDULER), hold_part(1)
    first = asyncio.create_task(cloud.select(count=5))
    await reached.wait()
    with pytest.raises(Unavailable, match="too many long searches"):
        await cloud.select(count=5)
    outcome.set_result(None)
    assert len(await first) == 5


async def test_part_that_overruns_is_drafted_again(start, monkeypatch):
    decide = SchedulingLoop._decide
    monkeypatch.setattr(SchedulingLoop, "_decide", lambda *args: decide(*args[:-1], []))
    monkeypatch.setattr("kilonova.scheduler.pace.REQUEST_SECONDS", -1)
    cloud = await start(host("a"), only=SCHEDULER)
    await cloud.select(count=5)
    assert await cloud.used() == {"a": 5}


@pytest.mark.parametrize("named", [True, False], ids=["with a uuid", "with none"])
@pytest.mark.parametrize(("policy", "hosts"), [("anti-affinity", 5), ("affinity", 1)])
async def test_policy_holds_across_parts_that_choose_again(
    start, monkeypatch, policy, hosts, named
):
    decide = SchedulingLoop._decide
    monkeypatch.setattr(SchedulingLoop, "_decide", lambda *args: decide(*args[:-1], []))
    weigher = {"ram_weight_multiplier": -10.0 if hosts > 1 else 10.0}  # against the policy
    cloud = await start(*map(host, "abcde"), only=SCHEDULER, filter_scheduler=weigher)
    joined = group(policy) if named else InstanceGroup(policy=policy)
    picks = await cloud.select(spec(instance_group=joined), 5)
    assert len({choices[0] for choices in picks}) == len(await cloud.used()) == hosts


@pytest.mark.parametrize("error", [None, Unavailable("Cut off.")], ids=["goes on", "fails"])
async def test_repeat_that_overtakes_the_parts_claims_once_and_keeps_it(
    start, hold_part, one_message_id, error
):
    cloud, (reached, outcome) = await start(host("a"), host("b"), only=SCHEDULER), hold_part(2)
    uuids = [new_uuid() for _ in range(6)]
    first = asyncio.create_task(cloud.select(uuids=uuids))
    await reached.wait()
    async with serve_scheduler(cloud.settings, cloud.transport, cloud.store) as other:
        view = read_spec(spec().obj_to_primitive())
        claimed = await other.place(
            select_request.SelectRequest.read(cloud.context, view, uuids, 2)
        )
        answer = [[other.index.host_of(c.root_uuid).name for c in each] for each in claimed]
    outcome.set_exception(error) if error else outcome.set_result(None)
    [result] = await asyncio.gather(first, return_exceptions=True)
    assert isinstance(result, Unavailable) if error else result == answer
    assert await cloud.used() == {"a": 3, "b": 3}


async def test_instance_that_moves_keeps_its_source(start):
    cloud = await start(host("a"), host("b"), only=SCHEDULER)
    uuids = [new_uuid() for _ in range(5)]
    await cloud.select(spec(ignore_hosts=["b"]), uuids=uuids[-1:])
    await cloud.select(spec(ignore_hosts=["a"]), uuids=uuids)
    assert await cloud.used() == {"a": 1, "b": 5}


async def test_conductors_request_is_claimed_whole(start, hold_part):
    cloud, (reached, _) = await start(host("a")), hold_part(1)
    assert {server.status for server in await cloud.build(count=5)} == {"ACTIVE"}
    assert not reached.is_set()
