"""A process's lease, on every kind of database."""

import asyncio

from kilonova.settings import Settings
from kilonova.store import open_store
from kilonova.store.process_leases import BRIDGE_LEASE


async def test_one_of_many_gets_the_lease_until_it_lapses_or_is_given_up(any_database_url):
    settings, now = Settings(database={"connection": any_database_url}), 1000.0
    async with open_store(settings, migrate=True, clock=lambda: now) as store:

        async def holder(name):
            return (await BRIDGE_LEASE.take(store, name, 3, 15)).holder

        assert await BRIDGE_LEASE.last_report(store) is None
        [winner] = set(await asyncio.gather(*map(holder, "abcd")))
        now += 14
        assert await holder(winner) == winner
        now += 14
        assert await holder("late") == winner
        now += 1
        assert await holder("late") == await holder(winner) == "late"
        await BRIDGE_LEASE.release(store, winner)
        assert await holder("next") == "late"
        await BRIDGE_LEASE.release(store, "late")
        assert await BRIDGE_LEASE.last_report(store) == now
        assert await holder("next") == "next"
