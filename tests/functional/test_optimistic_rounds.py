"""A round that does not read the feed still sees all that was committed before its requests."""

import asyncio
import math

import pytest
from kilonova.objects.errors import NoValidHost
from kilonova.scheduler import loop
from kilonova.store.audit import audit
from kilonova.store.feed import Feed
from kilonova.store.inventory.hosts import SetDisabled

from tests.support.clouds import flavor, host


@pytest.fixture
async def cloud(start, monkeypatch):
    """Has two hosts, of which "a" is the better, and has just committed a claim there."""
    monkeypatch.setattr(loop, "RECENT_SECONDS", math.inf)
    hosts = host("a", 64, 640_000), host("b", 4, 4096)
    cloud = await start(*hosts, only=["scheduler"])
    assert await cloud.place() == "a"
    return cloud


async def test_calls_in_a_row_do_not_read_the_feed(cloud, monkeypatch):
    reads, changes_for = [], Feed.changes_for
    monkeypatch.setattr(Feed, "changes_for", lambda *args: reads.append(1) or changes_for(*args))
    for _ in range(10):
        await cloud.place()
    assert len(reads) <= 1  # it may be time to look for silent hosts
    assert (await cloud.used(), await audit(cloud.store)) == ({"a": 11}, [])


async def test_host_that_was_just_disabled_gets_nothing(cloud):
    await cloud.store.write(SetDisabled("a", True))
    assert await cloud.place() == "b"


async def test_host_that_was_just_enabled_is_found(cloud):
    await cloud.store.write(SetDisabled("a", True))
    for _ in range(4):  # by the last of these, claims are optimistic again
        await cloud.place(flavor(1, 1, 1))
    await cloud.store.write(SetDisabled("a", False))
    assert await cloud.place() == "a"


async def test_refusal_among_claims_is_answered(cloud):
    calls = cloud.place(), cloud.place(flavor(65)), cloud.place()
    first, refusal, last = await asyncio.gather(*calls, return_exceptions=True)
    assert (type(refusal), sum((await cloud.used()).values())) == (NoValidHost, 3)
    assert {first, last} <= {"a", "b"}
