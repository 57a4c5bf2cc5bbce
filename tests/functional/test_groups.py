"""Server groups: in batches, in moves that race, and in a fleet of any size."""

import asyncio
import contextlib
from collections import Counter
from dataclasses import replace

import pytest
from kilonova.objects.errors import ClaimRefused, NoValidHost
from kilonova.scheduler.service import serve_scheduler
from kilonova.store import open_store
from kilonova.store.allocations.claims import Claim

from tests.support.clouds import flavor, group, host, new_uuid, spec

LARGE = {"vcpus": 800, "memory_mb": 800_000, "disk_gb": 8000}
# With this, a pick does not make its host less attractive: only a policy can part two servers.
INDIFFERENT = {"io_ops_weight_multiplier": 0}


async def join(cloud, members, name):
    """Put a new member on a host, and return its UUID."""
    uuid = new_uuid()
    await cloud.select(spec(instance_group=members, force_hosts=[name]), uuids=[uuid])
    return uuid


@pytest.mark.parametrize("schedulers", [1, 2])
async def test_members_that_move_at_once_do_not_meet_on_the_best_host(start, schedulers):
    cloud = await start(host("a"), host("b"), host("c", **LARGE), filter_scheduler=INDIFFERENT)
    apart = group("anti-affinity")
    servers = {name: await join(cloud, apart, name) for name in "ab"}
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(schedulers - 1):
            store = await stack.enter_async_context(open_store(cloud.settings))
            await stack.enter_async_context(serve_scheduler(cloud.settings, cloud.transport, store))
        moves = [
            cloud.select(spec(instance_group=apart, ignore_hosts=[source]), uuids=[uuid])
            for source, uuid in servers.items()
        ]
        outcomes = await asyncio.gather(*moves, return_exceptions=True)

    # The winner counts on both of its hosts, so the loser cannot take the one that it is leaving.
    [refusal] = [each for each in outcomes if isinstance(each, NoValidHost)]
    assert "2 because the host already has its share" in refusal.reason
    assert await cloud.used() == {"a": 1, "b": 1, "c": 1}
    assert await cloud.place() == "c"  # the lost race is not held against it


async def test_batch_sees_its_own_picks_in_hosts_and_in_alternates(start):
    cloud = await start(host("a", **LARGE), host("b"), filter_scheduler=INDIFFERENT)
    assert await cloud.select(spec(instance_group=group("anti-affinity")), 2) == [["a"], ["b"]]


async def test_alternate_is_checked_against_the_group_again_when_it_is_used(start):
    broken = {"faults": {"fail_builds": True}, **LARGE}
    cloud = await start(host("a", **broken), host("b", **broken), host("c"))
    await cloud.build(count=2, group=group("anti-affinity"))
    assert await cloud.used() == {"c": 1}


async def test_only_acceptable_host_is_found_however_it_ranks(start):
    others = host("h{n}", count=49, **LARGE)
    cloud = await start(others, host("last"), only=["scheduler"])
    together = group("affinity")
    await join(cloud, together, "last")
    assert await cloud.select(spec(instance_group=together)) == [["last"]]
    assert await cloud.select(spec(force_hosts=["last"])) == [["last"]]


async def test_batch_in_an_empty_affinity_group_follows_its_first_pick(start):
    cloud = await start(host("a"), host("b"), host("c"))
    picks = await cloud.select(spec(instance_group=group("affinity")), 4)
    assert picks == [picks[0]] * 4
    assert len(picks[0]) == 1


async def test_max_server_per_host(start):
    cloud = await start(host("a", **LARGE), host("b"), filter_scheduler=INDIFFERENT)
    pairs = group("anti-affinity", _rules={"max_server_per_host": "2"})
    picks = await cloud.select(spec(instance_group=pairs), 4)
    assert Counter(hosts[0] for hosts in picks) == {"a": 2, "b": 2}
    with pytest.raises(NoValidHost, match="its share of the group"):
        await cloud.place(instance_group=pairs)


@pytest.mark.parametrize(
    ("policy", "spread"), [("soft-affinity", [1, 3]), ("soft-anti-affinity", [2, 2])]
)
async def test_soft_policy_is_followed_while_it_can_be(start, policy, spread):
    strong = {f"{policy.replace('-', '_')}_weight_multiplier": 100}
    cloud = await start(host("a", vcpus=3), host("b", vcpus=3), filter_scheduler=strong)
    picks = await cloud.select(spec(flavor(), instance_group=group(policy)), 4)
    assert sorted(Counter(hosts[0] for hosts in picks).values()) == spread


async def test_listed_host_that_we_lack_still_binds_an_affinity_group(start):
    cloud = await start(host("a"), only=["scheduler"])
    with pytest.raises(NoValidHost, match="the group's servers are on another host"):
        await cloud.place(instance_group=group("affinity", hosts=["elsewhere"]))
    assert await cloud.place(instance_group=group("anti-affinity", hosts=["elsewhere"])) == "a"


async def test_own_host_binds_an_affinity_group_only_if_another_member_may_be_there(start):
    cloud, own = await start(host("a"), host("b"), only=["scheduler"]), new_uuid()
    await cloud.select(spec(force_hosts=["a"]), uuids=[own])

    def leave(*members):
        together = group("affinity", hosts=["a"], members=list(members))
        return cloud.select(spec(instance_group=together, ignore_hosts=["a"]), uuids=[own])

    with pytest.raises(NoValidHost, match="the group's servers are on another host"):
        await leave(own, new_uuid())
    assert await leave(own) == [["b"]]


async def test_ledger_admits_the_listed_host_that_the_filter_admits(start):
    cloud = await start(host("a"), host("b"), only=["scheduler"])
    split = group("affinity")
    await join(cloud, split, "a")
    split.hosts = ["a", "b"]
    assert await cloud.place(instance_group=split, ignore_hosts=["a"]) == "b"


async def test_ledger_refuses_a_listed_host_under_anti_affinity(start, monkeypatch):
    cloud = await start(host("a"), host("b"), only=["scheduler"])
    claims, apply = [], Claim.apply
    monkeypatch.setattr(Claim, "apply", lambda it, unit: claims.append(it) or apply(it, unit))
    await cloud.place(force_hosts=["a"])
    assert await cloud.place(instance_group=group("anti-affinity", hosts=["a"])) == "b"

    on_a, apart = claims
    claimant = replace(apart.claimant, instance_uuids=(new_uuid(),))
    with pytest.raises(ClaimRefused, match='rules out "a"'):
        await cloud.store.write(replace(apart, claimant=claimant, choices=on_a.choices))
