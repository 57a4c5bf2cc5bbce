"""A rebalance: the hosts that it covers, its goal's moves, and the figures before and after."""

import numpy as np

from ....objects.errors import InvalidRequest, NoValidHost
from ....objects.messages.diagnostics import RoomAdvice
from ....objects.messages.plans import Balance, RebalanceOptions, RebalancePlan
from ....objects.spec_view import SpecView
from ....providers import Mask
from ...filters.base import Reason
from ...request.from_spec import query_for
from ...request.query import Query
from ..headroom import HeadroomCounter
from ..packing import TreeClassifier
from ..trees import fleet_map
from .consolidate import consolidate
from .loads import Loads
from .make_room import RoomMaker
from .planner import Planner
from .spread import spread

FEW_MOVES = 10
_NEAREST_HOSTS = 32
_OUTSIDE = Reason("host.outside", "the host is not part of the rebalance")


async def rebalance(
    planner: Planner, options: RebalanceOptions, spec: SpecView | None
) -> RebalancePlan:
    """Plan a rebalance. ``spec`` is the request to make room for."""
    if (spec is None) == (options.goal == "make-room"):
        raise InvalidRequest("Making room needs a flavor, and no other goal takes one.")
    index, sandbox = planner.index, planner.sandbox
    scope = _scope(planner, options.zone, options.aggregate)
    try:
        query = query_for(spec) if spec else None
        before = await _balance(planner, scope, query)
    except NoValidHost as refusal:
        raise InvalidRequest(refusal.reason) from None
    map_before = await fleet_map(sandbox) if options.maps else None
    was_in_use = index.consumers[index.all_rows] > 0

    if query:
        blocking = await RoomMaker(planner, scope, query).plan(options.count, options.max_moves)
    elif options.goal == "consolidate":
        blocking = await consolidate(planner, scope, options.max_moves)
    else:
        blocking = await spread(planner, scope, options.max_moves)

    emptied = np.flatnonzero(was_in_use & (index.consumers[index.all_rows] == 0)).tolist()
    return RebalancePlan(
        options.goal,
        await planner.take_moves(),
        await planner.reasons(blocking[: options.max_moves], scope, _OUTSIDE),
        before,
        await _balance(planner, scope, query),
        sorted({planner.residents.host(row).name for row in emptied}),
        planner.moved_by,
        map_before,
        await fleet_map(sandbox) if options.maps else None,
    )


async def advise(planner: Planner, query: Query, count: int) -> RoomAdvice | None:
    """Say whether a few moves would make room for this many more of a query."""
    maker = RoomMaker(planner, _scope(planner, query.zone, None), query, _NEAREST_HOSTS)
    await maker.plan(count, FEW_MOVES)
    return RoomAdvice(count, len(planner.moves)) if maker.gained >= count else None


def _scope(planner: Planner, zone: str | None, aggregate: str | None) -> Mask:
    """Return the hosts that are enabled and up, and in the zone and the aggregate."""
    scopes = planner.scopes
    scope = scopes.available.copy()
    if zone:
        scope &= planner.mask(scopes.zone(zone))
    if aggregate:
        scope &= planner.mask(scopes.aggregate(planner.index, aggregate))
    return scope


async def _balance(planner: Planner, scope: Mask, query: Query | None) -> Balance:
    index, sandbox, slots = planner.index, planner.sandbox, None
    if query:
        sandbox.pipeline.devices(query)
        counter = HeadroomCounter(sandbox, TreeClassifier(sandbox), query)
        await counter.among(planner.scopes.nodes)
        slots = (await counter.among(np.flatnonzero(scope))).fits
    in_use = int(np.count_nonzero(index.consumers[index.all_rows][scope]))
    fullest = round(float(Loads(index).of_all()[scope].max(initial=0)), 4)
    return Balance(in_use, int(np.count_nonzero(scope)) - in_use, fullest, slots)
