"""Evening out load, by moving servers from the fullest host to the emptiest that takes them."""

import heapq

import numpy as np

from ....providers import FloatArray, Mask
from .loads import Loads
from .planner import Planner
from .residents import NODES_AT_ONCE, Resident

TOLERANCE = 0.05  # two hosts whose loads are this close are even
_ROUNDING = 1e-9


async def spread(planner: Planner, scope: Mask, max_moves: int) -> list[Resident]:
    """Plan the moves. Return the servers that should have moved, but may not."""
    return await _Spreader(planner, scope).plan(max_moves)


class _Spreader:
    """Makes only moves that leave both hosts less loaded than the source was.

    A host gives or takes, never both. So the moves are possible in any order, and any of them can
    be left out.
    """

    def __init__(self, planner: Planner, scope: Mask) -> None:
        self._planner, self._residents, self._loads = (
            planner,
            planner.residents,
            Loads(planner.index),
        )
        self._takers = scope.copy()
        self._have_taken: set[int] = set()
        self._failed: dict[Resident, None] = {}
        # By a server's size, the least load that a taker would have with it. That can only rise.
        self._least: dict[tuple[int, ...], float] = {}
        loads = self._loads.of_all()
        self._fullest = [(-loads[row], row) for row in np.flatnonzero(scope & (loads > 0)).tolist()]
        heapq.heapify(self._fullest)

    async def plan(self, max_moves: int) -> list[Resident]:
        planner = self._planner
        while self._fullest and len(planner.moves) < max_moves:
            await planner.sandbox.throttle()
            load, row = -self._fullest[0][0], self._fullest[0][1]
            if load - self._loads.of_all()[self._takers].min(initial=load) <= TOLERANCE:
                break
            if row not in self._residents.listed:
                await self._residents.list_nodes(self._upcoming())
            if server := self._choice(row):
                if not server.is_described:
                    await self._residents.describe(
                        filter(None, map(self._choice, self._upcoming()))
                    )
                await self._move(server, row, load)
                heapq.heapreplace(self._fullest, (-self._loads.of(row), row))
            else:
                heapq.heappop(self._fullest)
        while needless := await self._last_needless():
            planner.cancel(needless)
        return [server for server in self._failed if planner.obstacle(server)]

    def _upcoming(self) -> list[int]:
        near_the_top = self._fullest[: 16 * NODES_AT_ONCE]
        return [row for _, row in heapq.nsmallest(NODES_AT_ONCE, near_the_top)]

    def _choice(self, row: int) -> Resident | None:
        """Return the server whose move would leave the fuller of its two hosts least loaded."""
        if row in self._have_taken or row in self._residents.changed:
            return None
        loads, best = self._loads, None
        bar = (loads.of(row) - _ROUNDING, 0.0)
        by_size = {loads.size(s): s for s in self._residents.on(row) if s not in self._failed}
        for size, server in by_size.items():
            if size not in self._least:
                self._loads_with(server)
            left = loads.of(row, server, -1)
            if (outcome := (max(left, self._least[size]), left)) < bar:
                best, bar = server, outcome
        return best

    def _loads_with(self, server: Resident) -> FloatArray:
        loads = self._loads.of_all(server)
        self._least[self._loads.size(server)] = loads[self._takers].min(initial=np.inf)
        return loads

    async def _move(self, server: Resident, row: int, load: float) -> None:
        def cost(server: Resident) -> FloatArray:
            after = self._loads_with(server)
            is_better = (after < load - _ROUNDING) & (self._loads.of_all() < load - TOLERANCE)
            return np.where(is_better, after, np.inf)

        if await self._planner.move(server, self._takers, cost):
            self._takers[row] = False
            self._have_taken.add(server.position.row)
        else:
            self._failed[server] = None

    async def _last_needless(self) -> Resident | None:
        for server in reversed(self._planner.moves):
            await self._planner.sandbox.throttle()
            if self._would_return(server):
                return server
        return None

    def _would_return(self, server: Resident) -> bool:
        """Say whether later moves have made it better for a server to be where it was."""
        source, row = self._planner.moves[server].source.row, server.position.row
        loads, load = self._loads, self._loads.of(row)
        after = max(loads.of(source, server), loads.of(row, server, -1))
        return loads.of(source) < load - TOLERANCE and after < load - _ROUNDING
