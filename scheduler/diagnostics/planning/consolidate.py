"""Emptying as many hosts as a number of moves allows: all of a host's servers, or none."""

import numpy as np

from ....providers import FloatArray, Mask
from ..scopes import RowList
from .loads import Loads
from .planner import Planner
from .residents import NODES_AT_ONCE, Resident, Size

_HOSTS_TO_FIT_ON = 8  # that are tried for a server which needs another to make way


async def consolidate(planner: Planner, scope: Mask, max_moves: int) -> list[Resident]:
    """Plan the moves. Return the servers that may not move, on hosts that were to be emptied."""
    return await _Consolidator(planner, scope, max_moves).plan()


class _Consolidator:
    """Empties hosts in turn. For a server that fits nowhere, a smaller one may make way."""

    def __init__(self, planner: Planner, scope: Mask, max_moves: int) -> None:
        self._planner, self._residents, self._max_moves = planner, planner.residents, max_moves
        self._loads = Loads(planner.index)
        self._counts = planner.index.consumers[planner.index.all_rows].copy()
        # An empty host takes nothing, so no later plan undoes this one.
        self._in_use = scope & (self._counts > 0)
        self._penalty = np.zeros(len(scope))
        # A server that made way cannot be moved again, as the room that it left is taken.
        self._staying: set[int] = set()  # the rows that such servers went to
        self._homeless: set[Size] = set()  # sizes for which there is no room, and none to be made
        self._blocking: list[Resident] = []

    async def plan(self) -> list[Resident]:
        planner, loads, in_use, counts = self._planner, self._loads, self._in_use, self._counts
        order, is_outdated = _order(loads, in_use, counts, self._max_moves), True
        for turn, row in enumerate(order.tolist()):
            await planner.sandbox.throttle()
            budget = self._max_moves - len(planner.moves)
            if counts[row] > budget:
                continue
            if row in self._staying or not _reach(loads, in_use, counts, order[turn:][:1], budget):
                is_outdated = True
                continue
            if row not in self._residents.listed:
                await self._read(order[turn : turn + NODES_AT_ONCE].tolist())
            if self._has_homeless(row):
                is_outdated = True
                continue
            if is_outdated:
                # The hosts to be emptied next take servers last, the very next last of all.
                reach = _reach(loads, in_use, counts, order[turn:], budget)
                self._penalty[:] = 0
                self._penalty[order[turn : turn + reach]] = 2 * np.arange(reach, 0, -1)
            in_use[row] = False
            in_use[row] = is_outdated = not await self._empty(row)
        return self._blocking

    async def _read(self, rows: list[int]) -> None:
        await self._residents.list_nodes(rows)
        await self._residents.read_all(row for row in rows if not self._has_homeless(row))

    def _has_homeless(self, row: int) -> bool:
        return any(server.size in self._homeless for server in self._residents.on(row))

    async def _empty(self, row: int) -> bool:
        """Move all of a node's servers, or none, and say which."""
        planner, servers = self._planner, await self._residents.read_all([row])
        self._blocking += (fixed := [server for server in servers if planner.obstacle(server)])
        moves = len(planner.moves) + sum(server not in planner.moves for server in servers)
        if fixed or row in self._residents.changed or moves > self._max_moves:
            return False
        mark, gone_to = planner.mark(), set[int]()
        for server in await planner.move_all(servers, self._in_use, self._cost):
            moves += 1
            if moves > self._max_moves or not (other := await self._make_way(server)):
                planner.undo(mark)
                if (
                    moves <= self._max_moves
                    and self._lacking(server)[:, self._in_use].any(axis=0).all()
                ):
                    self._homeless.add(server.size)
                return False
            gone_to.add(other.position.row)
        self._staying |= gone_to
        return True

    async def _make_way(self, server: Resident) -> Resident | None:
        """Move a smaller server off some host, and this one there. Return the smaller one."""
        planner, size, lacking = self._planner, self._loads.size, self._lacking(server)
        gaps = (lacking / self._loads.capacity.clip(1)).sum(axis=0)
        rows = np.flatnonzero(self._in_use & (gaps > 0) & (self._penalty == 0))
        await self._residents.list_nodes(
            nearest := rows[gaps[rows].argsort()[:_HOSTS_TO_FIT_ON]].tolist()
        )
        for row in nearest:
            enough = (
                other
                for other in self._residents.on(row)
                if other not in planner.moves and (lacking[:, row] <= size(other)).all()
            )
            other = min(enough, key=size, default=None)
            if other is None or size(other) >= size(server) or row in self._residents.changed:
                continue
            await self._residents.describe([other])
            mark = planner.mark()
            if await planner.move(other, self._in_use, self._cost):
                if await planner.move(server, planner.mask([row]), self._cost):
                    return other
                planner.undo(mark)
        return None

    def _lacking(self, server: Resident) -> FloatArray:
        """Return how much of each class each node lacks for a server."""
        loads = self._loads
        lacking: FloatArray = loads.used(server) - loads.capacity
        return lacking.clip(0)

    def _cost(self, server: Resident) -> FloatArray:
        return self._loads.packing_cost(server) + self._penalty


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
