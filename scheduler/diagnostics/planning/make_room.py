"""Gaining slots for a request, by the fewest and smallest departures from each host."""

import heapq
from collections import deque
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ....providers import FloatArray, Mask
from ...request.query import Query
from .planner import Planner
from .residents import NODES_AT_ONCE, Resident, Size
from .slots import Slots

_Offer: TypeAlias = tuple[int, float, int]  # departures, their size in slots, and the node's row


class RoomMaker:
    """Frees the cheapest slot of the fleet, again and again. No move uses up another slot.

    ``nearest`` limits the search to that many hosts, those that lack the least.
    """

    def __init__(
        self, planner: Planner, scope: Mask, query: Query, nearest: int | None = None
    ) -> None:
        self.gained = 0
        self._planner, self._residents, self._scope = planner, planner.residents, scope
        self._slots = slots = Slots(planner, query)
        self._failed: dict[Resident, None] = {}
        self._offered: dict[int, list[Resident]] = {}  # by row
        self._have_taken: set[int] = set()
        self._homeless: set[Size] = set()  # sizes that no host can spare
        shortage = slots.shortage()
        may_gain = (slots.in_use() >= shortage).all(axis=0) | ~slots.is_exact
        rows = np.flatnonzero(scope & slots.eligible & may_gain)
        # A host's cost is its number of departures, and then their size. Until it is listed, all
        # that is known is the least that they could be.
        lacking = shortage.sum(axis=0)
        least = sorted((1, float(lacking[row]), row) for row in rows.tolist())
        self._unlisted = deque(least[:nearest])
        self._cheapest: list[_Offer] = []  # a heap

    async def plan(self, count: int | None, max_moves: int) -> list[Resident]:
        """Plan the moves. Return the servers that should have moved, but may not."""
        planner, heap, unlisted = self._planner, self._cheapest, self._unlisted
        while len(planner.moves) < max_moves and (count is None or self.gained < count):
            await planner.sandbox.throttle()
            if unlisted and not (heap and heap[0] < unlisted[0]):
                rows = [unlisted.popleft()[-1] for _ in range(min(NODES_AT_ONCE, len(unlisted)))]
                await self._residents.list_nodes(rows)
                await self._slots.count(rows)
                for row in rows:
                    await planner.sandbox.throttle()
                    self._offer(row)
                continue
            if not heap or heap[0][0] > max_moves - len(planner.moves):
                break
            expected = heapq.heappop(heap)
            leaving = self._offered[row := expected[-1]]
            if row in self._have_taken or any(s.size in self._homeless for s in leaving):
                leaving = self._departures(row)
            if leaving and self._cost(row, leaving) <= expected:
                await self._try(row, leaving)
            self._offer(row)
        return [server for server in self._failed if planner.obstacle(server)]

    def _offer(self, row: int) -> None:
        if leaving := self._departures(row):
            self._offered[row] = leaving
            heapq.heappush(self._cheapest, self._cost(row, leaving))

    def _cost(self, row: int, leaving: Sequence[Resident]) -> _Offer:
        return len(leaving), sum(sum(self._slots.size(server)) for server in leaving), row

    async def _try(self, row: int, leaving: Sequence[Resident]) -> None:
        """Move these servers if that gains a slot. If not, the one to blame is not tried again."""
        planner, slots = self._planner, self._slots
        if not all(server.is_described for server in leaving):
            upcoming = heapq.nsmallest(NODES_AT_ONCE, self._cheapest[: 16 * NODES_AT_ONCE])
            likely = [server for *_, each in upcoming for server in self._offered[each]]
            await self._residents.describe(dict.fromkeys([*leaving, *likely]))
        mark = planner.mark()
        if left := await planner.move_all(leaving, self._scope, slots.cost, or_none=True):
            self._failed.update(dict.fromkeys(left))
            self._homeless.update(s.size for s in left if not self._could_fit(s))
            return
        gains = await slots.gains({row, *(server.position.row for server in leaving)})
        if gains[row] <= 0 or min(gains.values()) < 0:
            planner.undo(mark)
            self._failed[leaving[-1]] = None
            return
        slots.record(gains)
        self._have_taken.update(server.position.row for server in leaving)
        self.gained += sum(gains.values())

    def _could_fit(self, server: Resident) -> bool:
        """Say whether any host could spare a server's size, whatever else its request asks."""
        index = self._planner.index
        spare = self._scope & np.isfinite(self._slots.cost(server))
        for name, amount in server.size.items():
            spare &= index.inventory(name).free[index.all_rows] >= amount
        return bool(spare.any())

    def _departures(self, row: int) -> list[Resident]:
        """Return few and small servers whose leaving gives a node its next slot, if any would."""
        servers = [
            server
            for server in self._residents.on(row)
            if server.stored_row == row
            and server not in self._failed
            and server.size not in self._homeless
        ]
        if not servers or row in self._residents.changed:
            return []
        sizes = np.array([self._slots.size(server) for server in servers])
        return [servers[each] for each in _cover(sizes, self._slots.shortage(row)[:, 0])]


def _cover(sizes: FloatArray, shortage: FloatArray) -> list[int]:
    """Choose lines of ``sizes`` that add up to the shortage, each the smallest that helps most."""
    if (sizes.sum(axis=0) < shortage).any():
        return []
    chosen: list[int] = []
    smallest_first, lacking = sizes.sum(axis=1).argsort(kind="stable"), shortage
    if not shortage.any():  # the room is there, but is split among providers or lacks a device
        return [int(smallest_first[0])]
    while lacking.any() and len(chosen) < len(sizes):
        helps = np.minimum(sizes, lacking).sum(axis=1)
        helps[chosen] = -1
        chosen.append(int(smallest_first[helps[smallest_first].argmax()]))
        lacking = (lacking - sizes[chosen[-1]]).clip(0)
    for line in chosen[:-1]:  # a later choice may have made an earlier one needless
        if (sizes[chosen].sum(axis=0) - sizes[line] >= shortage).all():
            chosen.remove(line)
    return chosen
