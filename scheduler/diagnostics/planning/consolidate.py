"""Emptying as many hosts as a number of moves allows: all of a host's servers, or none."""

import numpy as np

from ....providers import FloatArray, Mask
from ..scopes import RowList
from .loads import Loads
from .planner import Planner
from .residents import NODES_AT_ONCE, Resident


async def consolidate(planner: Planner, scope: Mask, max_moves: int) -> list[Resident]:
    """Plan the moves. Return the servers that may not move, on hosts that were to be emptied."""
    index, residents, loads = planner.index, planner.residents, Loads(planner.index)
    counts = index.consumers[index.all_rows].copy()
    in_use = scope & (counts > 0)  # an empty host takes nothing, so no later plan undoes this one
    order = _order(loads, in_use, counts, max_moves)
    penalty, blocking = np.zeros(len(in_use)), list[Resident]()
    is_outdated = True

    def cost(server: Resident) -> FloatArray:
        return loads.packing_cost(server) + penalty

    for turn, row in enumerate(order.tolist()):
        await planner.sandbox.throttle()
        budget = max_moves - len(planner.moves)
        if counts[row] > budget:
            continue
        if not _reach(loads, in_use, counts, order[turn : turn + 1], budget):
            is_outdated = True
            continue
        if is_outdated:
            # The hosts that are to be emptied next take servers last, the very next last of all.
            reach = _reach(loads, in_use, counts, order[turn:], budget)
            penalty[:] = 0
            penalty[order[turn : turn + reach]] = 2 * np.arange(reach, 0, -1)
        if row not in residents.listed:
            await residents.read_all(order[turn : turn + NODES_AT_ONCE].tolist())
        servers = await residents.read_all([row])
        blocking += (fixed := [server for server in servers if planner.obstacle(server)])
        in_use[row] = False
        is_emptied = (
            not fixed
            and row not in residents.changed
            and sum(server not in planner.moves for server in servers) <= budget
            and not await planner.move_all(servers, in_use, cost, or_none=True)
        )
        in_use[row] = is_outdated = not is_emptied
    return blocking


def _order(loads: Loads, in_use: Mask, counts: FloatArray, max_moves: int) -> RowList:
    """Order the hosts by fewest servers. If room runs out first, the smallest go first."""
    rows = np.flatnonzero(in_use)
    largest = loads.capacity.max(axis=1, keepdims=True, initial=1)
    used, size = ((each / largest).sum(axis=0)[rows] for each in (loads.used(), loads.capacity))
    orders = rows[np.lexsort((used, counts[rows]))], rows[np.lexsort((used, counts[rows], size))]
    return max(orders, key=lambda order: _reach(loads, in_use, counts, order, max_moves))


def _reach(loads: Loads, in_use: Mask, counts: FloatArray, order: RowList, moves: int) -> int:
    """Return the most hosts that could be emptied in this order, by the moves and the free room."""
    spare = (loads.capacity - loads.used()).clip(0) @ in_use
    # What a host takes with it is all of its capacity: its free room, and room for its servers.
    has_room = (loads.capacity[:, order].cumsum(axis=1) <= spare[:, np.newaxis]).all(axis=0)
    return int(np.count_nonzero(has_room & (counts[order].cumsum() <= moves)))
