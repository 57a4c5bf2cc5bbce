"""Capacity and use, for the fleet and for each zone and aggregate."""

from collections.abc import Sequence

import numpy as np

from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.messages.diagnostics import Capacity, Headroom, Scope, Supply
from ...objects.spec_view import SpecView
from ...providers import Hosts
from ..request.from_spec import query_for
from .headroom import HeadroomCounter
from .packing import Kinds
from .sandbox import Sandbox
from .scopes import RowList, Scopes


async def capacity(sandbox: Sandbox, specs: Sequence[SpecView]) -> Capacity:
    layout = Scopes.of(sandbox)
    places = [("fleet", layout.nodes), *layout.zones.items(), *layout.aggregates.items()]
    kinds = Kinds(sandbox)
    rooms = [await _rooms(sandbox, kinds, spec, [rows for _, rows in places]) for spec in specs]
    scopes = []
    for number, (name, rows) in enumerate(places):
        await sandbox.pace()
        available = int(np.count_nonzero(layout.available[rows]))
        supplies = _supplies(sandbox, layout, rows, every_pool=not number)
        scopes.append(Scope(name, len(rows), available, supplies, [r[number] for r in rooms]))
    first_aggregate = 1 + len(layout.zones)
    return Capacity(scopes[0], scopes[1:first_aggregate], scopes[first_aggregate:])


async def _rooms(
    sandbox: Sandbox, kinds: Kinds, spec: SpecView, places: list[RowList]
) -> list[Headroom]:
    name = spec.flavor.name or ""
    try:
        room = HeadroomCounter(sandbox.at_leisure(), kinds, query_for(spec))
    except (NoValidHost, InvalidRequest) as error:  # one bad flavor must not hide the others
        problem = str(error).removeprefix(NoValidHost.PREFIX)
        return [Headroom(name, 0, None, problem=problem)] * len(places)
    return [await room.among(rows) for rows in places]


def _supplies(
    sandbox: Sandbox, layout: Scopes, rows: RowList, every_pool: bool
) -> dict[str, Supply]:
    index, forest = sandbox.index, sandbox.index.forest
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
