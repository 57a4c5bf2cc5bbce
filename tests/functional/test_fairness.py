"""No request or project holds up the others, and nothing is claimed for a caller that has left."""

import asyncio
import math
from collections import Counter

import pytest
from kilonova.conductor import node_fit, scheduler_client
from kilonova.objects import Selection
from kilonova.objects.errors import InvalidRequest, NoValidHost, Unavailable
from kilonova.rpc import Context, SchedulerAPI
from kilonova.rpc.caller import Caller
from kilonova.scheduler import loop, pace
from kilonova.scheduler.loop import SchedulingLoop
from kilonova.scheduler.round import Round
from kilonova.scheduler.selector import HostSelector
from kilonova.testing import eventually

from tests.support.clouds import flavor, group, host, spec

CARDS = [{"name": f"gpu{n}", "inventories": {"VGPU": n}} for n in range(101, 116, 2)]
GPU_HOSTS = [host(f"h{n}", children=CARDS) for n in range(20)]
# It takes the search far more than its limit to show that these do not fit.
HARD = flavor(specs={f"resources{n}:VGPU": str(n) for n in (25, *range(26, 63, 2))})
SCHEDULER = ["scheduler"]


def send(cloud, size=None, project="noisy", count=1, **fields):
    return asyncio.create_task(cloud.select(spec(size, project_id=project, **fields), count))


async def stopped(calls, monkeypatch):
    """End the hard searches, and count their outcomes by type."""
    monkeypatch.setattr(pace, "SEARCH_SECONDS", 0)
    return Counter(map(type, await asyncio.gather(*calls, return_exceptions=True)))


@pytest.fixture(autouse=True)
def searches_end_only_when_told(monkeypatch):
    monkeypatch.setattr(pace, "SEARCH_SECONDS", math.inf)
    monkeypatch.setattr(node_fit, "SEARCH_SECONDS", math.inf)


@pytest.fixture
def drafts(monkeypatch):
    """Has every request for several instances drafted. The test says when each draft is done."""
    monkeypatch.setattr(pace, "REQUEST_SECONDS", -1)
    ready, draft = asyncio.Queue(), SchedulingLoop._draft

    async def held_back(*args):
        choices, go_on = await draft(*args), asyncio.Event()
        ready.put_nowait(go_on.set)
        await go_on.wait()
        return choices

    monkeypatch.setattr(SchedulingLoop, "_draft", held_back)
    return ready


async def test_hard_search_is_stopped_and_its_build_says_why(start, monkeypatch):
    monkeypatch.setattr(pace, "SEARCH_SECONDS", 0)
    cloud = await start(*GPU_HOSTS[:2])
    [server] = await cloud.build(HARD)
    assert "was stopped after" in server.fault


async def test_conductors_own_hard_search_holds_up_no_build_and_is_stopped(start, monkeypatch):
    cloud, searching = await start(GPU_HOSTS[0], only=["conductor", "compute"]), asyncio.Event()
    search = node_fit.candidates

    async def name_a_node(*args):  # as a scheduler does up to RPC 4.3
        return [[Selection(service_host="h0", nodename="h0").obj_to_primitive()]]

    monkeypatch.setattr(SchedulerAPI, "select_as_primitives", name_a_node)
    monkeypatch.setattr(node_fit, "candidates", lambda *args: searching.set() or search(*args))
    hard = await cloud.start_build(HARD)
    await searching.wait()
    assert (await cloud.build())[0].status == "ACTIVE"
    assert (await cloud.conductor.get_servers(cloud.context, hard))[0].status == "BUILD"
    monkeypatch.setattr(node_fit, "SEARCH_SECONDS", 0)
    assert "was stopped after" in (await cloud.settle(hard))[0].fault


async def test_plain_and_long_calls_overtake_hard_searches(start, monkeypatch):
    cloud = await start(*GPU_HOSTS, only=SCHEDULER)
    hard = [send(cloud, HARD) for _ in range(loop.MAX_DRAFTING + 1)]
    await send(cloud)
    with pytest.raises(NoValidHost, match="less than 9 VCPU"):
        await send(cloud, flavor(9))
    monkeypatch.setattr(pace, "REQUEST_SECONDS", -1)
    assert len(await send(cloud, project="quiet", count=30)) == 30
    assert not any(call.done() for call in hard)
    assert await stopped(hard, monkeypatch) == {InvalidRequest: len(hard)}
    assert sum((await cloud.used()).values()) == 31


@pytest.mark.parametrize("seconds", [-1, 60], ids=["rounds cut short", "whole rounds"])
async def test_projects_take_turns(start, monkeypatch, seconds):
    monkeypatch.setattr("kilonova.scheduler.round.ROUND_SECONDS", seconds)
    served, choose = [], HostSelector.choose

    def noting(self, query, *args):
        served.append(query.project_id)
        return choose(self, query, *args)

    monkeypatch.setattr(HostSelector, "choose", noting)
    cloud = await start(host("a", 20, 20_000), only=SCHEDULER)
    await asyncio.gather(*(send(cloud, project=project) for project in "aaaaaabbbc"))
    assert "".join(served) == "abcababaaa"


async def test_project_waits_for_the_next_round_after_an_overrun(start, monkeypatch):
    rounds, choose = [], Round.choose

    async def noting(self, batch, located):
        await choose(self, batch, located)
        rounds.append("".join(w.request.project for w in batch if w not in self.unserved))

    monkeypatch.setattr("kilonova.scheduler.round.ROUND_SECONDS", math.inf)
    monkeypatch.setattr(Round, "choose", noting)
    cloud = await start(*GPU_HOSTS[:2], only=SCHEDULER)
    hard = [send(cloud, HARD, "a") for _ in range(3)]
    await asyncio.gather(*(send(cloud, project="b") for _ in range(3)))
    await stopped(hard, monkeypatch)
    assert list(filter(None, rounds)) == ["abbb", "a", "a"]


async def test_call_that_comes_during_a_large_request_goes_before_the_next(start, monkeypatch):
    served, choose, quiet = [], SchedulingLoop._choose, []

    async def noting(self, batch, *args, **options):
        served.extend(waiting.request.project for waiting in batch)
        if batch and not quiet:
            quiet.append(send(cloud, project="quiet"))
            await eventually(lambda: self._waiting.count("quiet"))
        return await choose(self, batch, *args, **options)

    monkeypatch.setattr(loop, "MAX_ROUND_INSTANCES", 2)
    monkeypatch.setattr(pace, "REQUEST_SECONDS", math.inf)
    monkeypatch.setattr(SchedulingLoop, "_choose", noting)
    cloud = await start(host("a"), only=SCHEDULER)
    await asyncio.gather(*(send(cloud, count=2) for _ in range(3)))
    await quiet[0]
    assert served == ["noisy", "quiet", "noisy", "noisy"]


async def test_round_commits_what_it_has_when_its_time_is_up(start, monkeypatch):
    monkeypatch.setattr("kilonova.scheduler.round.ROUND_SECONDS", -1)
    cloud = await start(host("a"), only=SCHEDULER)
    before = (await cloud.store.feed.changes_since(-1)).revision
    await asyncio.gather(*(send(cloud) for _ in range(5)))
    assert (await cloud.store.feed.changes_since(-1)).revision >= before + 5


async def test_flood_of_hard_searches_leaves_places_for_others(start, monkeypatch):
    monkeypatch.setattr(loop, "LONG_BACKLOG", 2)
    monkeypatch.setattr(loop, "PLACES_FOR_BACKLOGS", 6)
    cloud = await start(*GPU_HOSTS, only=SCHEDULER)
    hard = [send(cloud, HARD) for _ in range(6)]
    for _ in range(8):  # each round takes at least one of them
        await send(cloud, project="quiet")
    with pytest.raises(Unavailable, match="too many long searches"):
        await send(cloud, HARD)
    await asyncio.gather(*(send(cloud, project="quiet") for _ in range(20)))
    assert await stopped(hard, monkeypatch) == {InvalidRequest: 6}
    await send(cloud)


async def test_draft_holds_no_room_and_is_claimed_whole_or_not_at_all(start, drafts):
    cloud = await start(host("a"), host("b"), only=SCHEDULER)
    large = send(cloud, count=16)
    finish = await drafts.get()
    taken = await cloud.place()
    finish()
    with pytest.raises(NoValidHost, match="room for only 15 of the 16"):
        await large
    assert await cloud.used() == {taken: 1}


async def test_draft_that_lost_a_host_takes_another_and_keeps_its_policy(start, drafts):
    packing = {"ram_weight_multiplier": -10.0}
    hosts = (host(name, memory_mb=1024 * n) for n, name in enumerate("abcd", 1))
    cloud = await start(*hosts, only=SCHEDULER, filter_scheduler=packing)
    large = send(cloud, count=3, instance_group=group("anti-affinity"))
    finish = await drafts.get()
    assert await cloud.place(flavor(8)) == "a"
    finish()
    (await drafts.get())()
    assert sorted(choices[0] for choices in await large) == ["b", "c", "d"]
    assert await cloud.used() == {"a": 8, "b": 1, "c": 1, "d": 1}


@pytest.mark.parametrize("waits_for", ["_catch_up", "_commit"])
async def test_calls_whose_callers_have_left_claim_nothing(start, monkeypatch, waits_for):
    cloud = await start(host("a", 30, 30_000), only=SCHEDULER)
    step = getattr(SchedulingLoop, waits_for)

    gone = []
    monkeypatch.setattr(Caller, "has_given_up", lambda _: bool(gone))
    monkeypatch.setattr(SchedulingLoop, waits_for, lambda *args: gone.append(1) or step(*args))
    outcomes = await asyncio.gather(*(send(cloud) for _ in range(20)), return_exceptions=True)
    assert all("its caller's timeout has passed" in str(outcome) for outcome in outcomes)
    assert await cloud.used() == {}


async def test_hard_search_ends_when_its_caller_leaves(start, monkeypatch):
    cloud, asked = await start(*GPU_HOSTS, only=SCHEDULER), []
    monkeypatch.setattr(Caller, "has_given_up", lambda _: asked.append(1) or len(asked) > 20)
    with pytest.raises(Unavailable, match="its caller's timeout has passed"):
        await send(cloud, HARD)


async def test_conductor_holds_back_a_burst_but_not_other_projects(start, monkeypatch):
    monkeypatch.setattr(scheduler_client, "MAX_CALLS_PER_PROJECT", 2)
    cloud, asking, released = await start(host("a"), only=["conductor"]), [], asyncio.Event()

    async def note_until_released(self, context, *args):
        asking.append(context.project_id)
        await released.wait()
        raise NoValidHost("There is no scheduler.")

    monkeypatch.setattr(SchedulerAPI, "select_as_primitives", note_until_released)
    for _ in range(5):
        await cloud.start_build()
    await cloud.conductor.build_servers(Context(project_id="quiet"), ["server"], flavor())
    await eventually(lambda: "quiet" in asking)
    assert asking == ["project", "project", "quiet"]
    released.set()
    await eventually(lambda: len(asking) == 6)
