"""Slots: how many more servers of one request each node could take."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from ....providers import FloatArray, Hosts, Mask
from ....providers.index.columns import Rows
from ...filters.resources import CapacityFilter
from ...request.query import Query
from ..sandbox import Sandbox
from .planner import Planner
from .residents import Resident, Size

Amounts: TypeAlias = tuple[float, ...]
"""So much of each class that the request asks for, in slots."""

_ROUNDING = 1e-9
_MAX_SIZES = 256  # whose costs are kept


class Slots:
    """Counts slots by dividing free room, and by the real pipeline where that may be too many."""

    def __init__(self, planner: Planner, query: Query) -> None:
        self._sandbox, self._hosts = planner.sandbox, Hosts(planner.index)
        self._query = query = planner.sandbox.pipeline.keyed(query)
        self.eligible, self._changing = planner.filters(query)
        self._totals = query.resources.totals()
        is_plain = len(query.resources.groups) == 1 and all(
            isinstance(rule, CapacityFilter) for rule in self._changing
        )
        self.is_exact: Mask = self._hosts.simple & is_plain
        self._start = planner.sandbox.fork()
        self._sizes: dict[Size, Amounts] = {}
        # By size: the index's position, and as of then each node's cost and its slots to lose.
        self._costs: dict[Size, tuple[int, FloatArray]] = {}
        self._counted = np.full(len(self._hosts), np.inf)  # infinite until a node is counted

    def size(self, server: Resident) -> Amounts:
        """Return what a server holds of each class, in slots."""
        if (size := server.size) not in self._sizes:
            self._sizes[size] = tuple(size.get(name, 0) / n for name, n in self._totals.items())
        return self._sizes[size]

    def room(self, rows: Rows | None = None) -> FloatArray:
        """Return the free room in slots, with a line for each class and a column for each node."""
        hosts = self._hosts if rows is None else Hosts(self._hosts.index, rows)
        return np.array([hosts.free(name) / n for name, n in self._totals.items()])

    def most_to_gain(self, scope: Mask) -> float:
        """Return the slots that some nodes would gain if all of their free room were in one."""
        if not self.is_exact[scope].all():
            return np.inf
        room = self.room() + _ROUNDING
        now = np.floor(room.min(axis=0))[scope & self.eligible].sum()
        return float(np.floor(room[:, scope].sum(axis=1).min()) - now)

    def in_use(self) -> FloatArray:
        return np.array([self._hosts.used(name) / n for name, n in self._totals.items()])

    def shortage(self) -> FloatArray:
        """Return what every node lacks for its next slot."""
        room = self.room()
        lacking: FloatArray = (np.floor(room.min(axis=0)) + 1 - room - _ROUNDING).clip(0)
        return lacking

    def shortage_of(self, row: int) -> Amounts:
        """Return what a counted node lacks for its next slot."""
        one, wanted = Hosts(self._hosts.index, np.array([row])), int(self._counted[row]) + 1
        return tuple(
            max(wanted - one.free(name).item() / n - _ROUNDING, 0)
            for name, n in self._totals.items()
        )

    def cost(self, server: Resident, may_lose: Mask | None) -> FloatArray:
        """Spare the nodes that are near their next slot, and rule out those that would lose one.

        Those in ``may_lose`` are not ruled out, but come last.
        """
        index = self._hosts.index
        if len(self._costs) > _MAX_SIZES:
            self._costs.clear()
        position, known = self._costs.get(server.size) or (-1, np.zeros((2, len(self._hosts))))
        rows = index.changed_since(position)
        known[:, rows] = self._assess(server, rows)
        self._costs[server.size] = index.position, known
        return np.where(known[1] > (0 if may_lose is None else may_lose), np.inf, known[0])

    def _assess(self, server: Resident, rows: Rows) -> FloatArray:
        """Return two lines: the cost of sending a server to some nodes, and their lost slots."""
        room = self.room(rows)
        before, counted = (
            room.min(axis=0),
            np.where(self.is_exact[rows], np.inf, self._counted[rows]),
        )
        whole = np.minimum(np.floor(before), counted)
        over = (room - np.array(self.size(server))[:, np.newaxis]).min(axis=0) - whole
        lost = np.ceil(-over - _ROUNDING).clip(0)
        cost = np.minimum(before - whole, 1) ** 2 - np.minimum(over + lost, 1) ** 2 + 2 * lost
        return np.where(self.eligible[rows], (cost, lost), 0)

    async def count(self, rows: Iterable[int]) -> None:
        """Count the slots that these nodes had at the start, unless they are counted already."""
        for row in rows:
            if self._counted[row] == np.inf:
                self._set_count(row, await self._count(self._start, row))

    async def gains(self, rows: set[int]) -> dict[int, int]:
        """Return the slots that each of these nodes has gained since it was last recorded."""
        await self.count(rows)
        return {r: await self._count(self._sandbox, r) - int(self._counted[r]) for r in rows}

    def record(self, gains: dict[int, int]) -> None:
        for row, gain in gains.items():
            self._set_count(row, int(self._counted[row]) + gain)

    def _set_count(self, row: int, slots: int) -> None:
        self._counted[row] = slots
        if not self.is_exact[row]:
            self._costs.clear()

    async def _count(self, sandbox: Sandbox, row: int) -> int:
        index, query = sandbox.index, self._query
        one = Hosts(index, np.array([row]))
        if not self.eligible[row]:
            return 0
        if self.is_exact[row]:
            return int(min(one.free(name)[0] // amount for name, amount in self._totals.items()))
        selector, held, count = sandbox.selector(), index.held, 0
        while all(rule.passes(one, query)[0] for rule in self._changing):
            await sandbox.throttle()
            if (pick := await selector.fit(index.roots[row], query)) is None:
                break
            index.hold(pick.root_uuid, pick.allocations, sandbox.pipeline.pending_claim(query))
            count += 1
        index.release(held)
        return count
