"""An index does not grow with the hosts that have come and gone."""

from kilonova.scheduler.loop import SchedulingLoop
from kilonova.store import feed, schema
from kilonova.store.inventory.hosts import delete_host

from tests.support.clouds import host


async def test_rows_of_removed_hosts_are_reclaimed(start, monkeypatch):
    monkeypatch.setattr(feed, "_SPARE_ROWS", 2)
    monkeypatch.setattr("kilonova.scheduler.loop.RECENT_SECONDS", -1)  # every round reads the feed
    loops, catch_up = set(), SchedulingLoop._catch_up
    monkeypatch.setattr(SchedulingLoop, "_catch_up", lambda self: loops.add(self) or catch_up(self))
    cloud = await start(*map(host, "abcd"), only=["scheduler"])
    follower = feed.Follower(cloud.store.feed)
    assert len((await follower.current()).roots) == 4
    for each in await cloud.rows(schema.hosts.select().where(schema.hosts.c.name != "d")):
        await delete_host(cloud.store, each.uuid)
    for _ in range(2):  # the first catch-up sees the removals, and the second starts afresh
        assert await cloud.place() == "d"
        followed = await follower.current()
    assert [len(index.roots) for index in (followed, *(loop.index for loop in loops))] == [1, 1]
