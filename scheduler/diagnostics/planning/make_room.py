"""Gaining slots for a request, by the fewest and smallest departures from each host."""

import heapq
import operator
from collections import deque
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ....providers import Mask
from ...request.query import Query
from .planner import Planner
from .residents import NODES_AT_ONCE, Resident, Size
from .slots import Amounts, Slots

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
        self._have_taken: set[int] = set()  # rows that took a server after their last offer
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
                    self._offer(row, self._departures(row))
                continue
            if not heap or heap[0][0] > max_moves - len(planner.moves):
                break
            expected = heapq.heappop(heap)
            row = expected[-1]
            leaving = self._departures(row) if self._is_outdated(row) else self._offered[row]
            if leaving and self._cost(row, leaving) <= expected:
                await self._try(row, leaving)
                leaving = self._departures(row)
            self._offer(row, leaving)
        return [server for server in self._failed if planner.obstacle(server)]

    def _is_outdated(self, row: int) -> bool:
        """Say whether a node's offer may have changed since it was made."""
        return row in self._have_taken or any(s.size in self._homeless for s in self._offered[row])

    def _offer(self, row: int, leaving: list[Resident]) -> None:
        if leaving:
            self._offered[row] = leaving
            self._have_taken.discard(row)
            heapq.heappush(self._cheapest, self._cost(row, leaving))

    def _cost(self, row: int, leaving: Sequence[Resident]) -> _Offer:
        return len(leaving), sum(sum(self._slots.size(server)) for server in leaving), row

    async def _try(self, row: int, leaving: Sequence[Resident]) -> None:
        """Move these servers if that gains a slot. If not, the one to blame is not tried again."""
        planner, slots = self._planner, self._slots
        if not all(server.is_described for server in leaving):
            upcoming = heapq.nsmallest(NODES_AT_ONCE, self._cheapest[: 16 * NODES_AT_ONCE])
            rows = [each for *_, each in upcoming if not self._is_outdated(each)]
            likely = [server for each in rows for server in self._offered[each]]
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
        sizes = [self._slots.size(server) for server in servers]
        return [servers[each] for each in _cover(sizes, self._slots.shortage_of(row))]


def _cover(sizes: Sequence[Amounts], shortage: Amounts) -> list[int]:
    """Choose sizes that add up to the shortage, each the smallest that helps most, by position."""
    if not _covers(sizes, shortage):
        return []
    totals = list(map(sum, sizes))
    left = sorted(range(len(sizes)), key=totals.__getitem__)
    if not any(shortage):  # the room is there, but is split among providers or lacks a device
        return left[:1]
    chosen: list[int] = []
    lacking = shortage
    while any(lacking) and left:
        helps = {size: sum(map(min, size, lacking)) for size in set(sizes)}
        chosen.append(best := max(left, key=lambda each: helps[sizes[each]]))
        left.remove(best)
        lacking = tuple(max(a - b, 0) for a, b in zip(lacking, sizes[best], strict=True))
    for needless in chosen[:-1]:  # a later choice may have made an earlier one so
        if _covers([sizes[each] for each in chosen if each != needless], shortage):
            chosen.remove(needless)
    return chosen


def _covers(sizes: Sequence[Amounts], shortage: Amounts) -> bool:
    return all(map(operator.ge, map(sum, zip(*sizes, strict=True)), shortage))
