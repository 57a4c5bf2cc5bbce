"""Capacity and use, for the fleet and for each zone and aggregate."""

from collections.abc import Sequence

import numpy as np

from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.messages.diagnostics import Capacity, Headroom, ResourceTotals, Scope
from ...objects.spec_view import SpecView
from ...providers import Hosts
from ..request.from_spec import query_for
from .headroom import HeadroomCounter
from .packing import TreeClassifier
from .sandbox import Sandbox
from .scopes import RowList, Scopes


async def capacity(sandbox: Sandbox, specs: Sequence[SpecView]) -> Capacity:
    """Report each scope's resources, and how many more instances of each spec fit there."""
    scopes = Scopes.of(sandbox)
    places = [("fleet", scopes.nodes), *scopes.zones.items(), *scopes.aggregates.items()]
    classifier = TreeClassifier(sandbox)
    headrooms = [
        await _headrooms(sandbox, classifier, spec, [rows for _, rows in places]) for spec in specs
    ]
    reports = []
    for number, (name, rows) in enumerate(places):
        await sandbox.throttle()
        hosts, available = (_count_hosts(sandbox, r) for r in (rows, rows[scopes.available[rows]]))
        resources = _resource_totals(sandbox, scopes, rows, is_fleet=not number)
        reports.append(Scope(name, hosts, available, resources, [r[number] for r in headrooms]))
    first_aggregate = 1 + len(scopes.zones)
    return Capacity(reports[0], reports[1:first_aggregate], reports[first_aggregate:])


def _count_hosts(sandbox: Sandbox, rows: RowList) -> int:
    """Count the hosts of some nodes. A bare metal host has many."""
    return len({sandbox.index.node(row).host_uuid for row in rows.tolist()})


async def _headrooms(
    sandbox: Sandbox, classifier: TreeClassifier, spec: SpecView, places: list[RowList]
) -> list[Headroom]:
    """Return one spec's headroom in each of these sets of rows."""
    name = spec.flavor.name or ""
    try:
        counter = HeadroomCounter(sandbox.without_io_limit(), classifier, query_for(spec))
    except (NoValidHost, InvalidRequest) as error:  # one bad flavor must not hide the others
        problem = str(error).removeprefix(NoValidHost.PREFIX)
        return [Headroom(name, 0, None, problem=problem)] * len(places)
    return [await counter.among(rows) for rows in places]


def _resource_totals(
    sandbox: Sandbox, scopes: Scopes, rows: RowList, is_fleet: bool
) -> dict[str, ResourceTotals]:
    """Sum each resource class over some nodes, counting each sharing provider once."""
    index, forest = sandbox.index, sandbox.index.forest
    usable = rows[scopes.available[rows]]
    sums = {}  # by class: total, reserved, capacity, used, unclaimed, and free
    for name, columns in index.inventories.items():
        summed = (columns.total, columns.reserved, columns.capacity, columns.used, columns.free)
        sums[name] = np.array([*(c[rows].sum() for c in summed), columns.free[usable].sum()])

    for shared in forest.sharing.values():
        home, reaching = index.rows[shared.root_uuid], Hosts(index).reaches(shared)
        at_home = bool(index.is_node[home]) and home in rows  # then its tree has counted it
        is_added = not at_home and (is_fleet or reaching[rows].any())
        is_freed = reaching[usable].any() and not (at_home and scopes.available[home])
        for name, inventory in shared.inventories.items():
            free, used = forest.free(shared, name), forest.used(shared.uuid, name)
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

    resources = {}
    for name in sorted(sums):
        total, reserved, most, used, unclaimed, free = map(int, sums[name])
        if total:
            resources[name] = ResourceTotals(total, reserved, most, used, free, unclaimed - free)
    return resources
