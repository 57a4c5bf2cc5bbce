"""Capacity and use, for the fleet and for each zone and aggregate."""

from collections.abc import Sequence

import numpy as np

from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.messages.diagnostics import Capacity, Room, Scope, Supply
from ...objects.spec_view import SpecView
from ...providers import Hosts
from ..request.from_spec import query_for
from .headroom import RoomFor
from .packing import Kinds
from .sandbox import Bench
from .scopes import Layout, RowList


async def capacity(bench: Bench, specs: Sequence[SpecView]) -> Capacity:
    layout = Layout.of(bench)
    places = [("fleet", layout.nodes), *layout.zones.items(), *layout.aggregates.items()]
    kinds = Kinds(bench)
    rooms = [await _rooms(bench, kinds, spec, [rows for _, rows in places]) for spec in specs]
    scopes = []
    for number, (name, rows) in enumerate(places):
        await bench.pace()
        available = int(np.count_nonzero(layout.available[rows]))
        supplies = _supplies(bench, layout, rows, every_pool=not number)
        scopes.append(Scope(name, len(rows), available, supplies, [r[number] for r in rooms]))
    first_aggregate = 1 + len(layout.zones)
    return Capacity(scopes[0], scopes[1:first_aggregate], scopes[first_aggregate:])


async def _rooms(bench: Bench, kinds: Kinds, spec: SpecView, places: list[RowList]) -> list[Room]:
    name = spec.flavor.name or ""
    try:
        room = RoomFor(bench.at_leisure(), kinds, query_for(spec))
    except (NoValidHost, InvalidRequest) as error:  # one bad flavor must not hide the others
        problem = str(error).removeprefix(NoValidHost.PREFIX)
        return [Room(name, 0, None, problem=problem)] * len(places)
    return [await room.among(rows) for rows in places]


def _supplies(bench: Bench, layout: Layout, rows: RowList, every_pool: bool) -> dict[str, Supply]:
    index, forest = bench.index, bench.index.forest
    usable = rows[layout.available[rows]]
    sums = {}  # by class: total, reserved, capacity, used, unclaimed, and free
    for name, stock in index.stocks.items():
        columns = (stock.total, stock.reserved, stock.capacity, stock.used, stock.free)
        sums[name] = np.array([*(c[rows].sum() for c in columns), stock.free[usable].sum()])

    for pool in forest.pools.values():
        home, reaching = index.rows[pool.root_uuid], Hosts(index).reaches(pool)
        at_home = bool(index.is_node[home]) and home in rows  # then its tree has counted it
        is_added = not at_home and (every_pool or reaching[rows].any())
        is_freed = reaching[usable].any() and not (at_home and layout.available[home])
        for name, inventory in pool.inventories.items():
            free, used = forest.free(pool, name), forest.used(pool.uuid, name)
            if is_added:
                sums[name][:5] += (
                    inventory.total,
                    inventory.reserved,
                    inventory.capacity,
                    used,
                    free,
                )
            if is_freed:
                sums[name][5] += free

    supplies = {}
    for name in sorted(sums):
        total, reserved, most, used, unclaimed, free = map(int, sums[name])
        if total:
            supplies[name] = Supply(total, reserved, most, used, free, unclaimed - free)
    return supplies
