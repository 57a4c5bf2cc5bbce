"""A request that the search cannot settle."""

import asyncio

from tests.support.clouds import flavor, host


async def test_hard_packing_is_stopped_and_other_builds_go_on(start, monkeypatch):
    monkeypatch.setattr("kilonova.scheduler.selector.SEARCH_SECONDS", 0)
    cards = [{"name": f"gpu{n}", "inventories": {"VGPU": n}} for n in range(1000, 1016)]
    amounts = enumerate([*range(700, 708), *range(400, 417)], 1)
    hard = flavor(specs={f"resources{n}:VGPU": str(amount) for n, amount in amounts})
    cloud = await start(host("a", children=cards))
    [stopped], [built] = await asyncio.gather(cloud.build(hard), cloud.build())
    assert "was stopped after" in stopped.fault
    assert (built.status, await cloud.used()) == ("ACTIVE", {"a": 1})
