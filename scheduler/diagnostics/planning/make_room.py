"""Gaining slots for a request, by the fewest and smallest departures from each host."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ....providers import FloatArray, Mask
from ...request.query import Query
from . import departures
from .planner import Planner
from .residents import NODES_AT_ONCE, Resident, Size
from .slots import Slots

_Offer: TypeAlias = tuple[float, float, int]  # moves for a slot, their size, and the node's row

_MAX_TRIES = 4  # of destinations whose cells or providers turn out to lose a slot


class RoomMaker:
    """Frees the cheapest slot of the fleet, again and again.

    A server uses up a slot at its destination only if no host has other room for its size. The rest
    of that slot then takes later servers. ``nearest`` limits the search to that many hosts, those
    that lack the least.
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
        self._may_lose = scope.copy()  # hosts that have gained no slot
        self._have_lost: set[int] = set()  # rows that gave up a slot, and must not pass the loss on
        # By size, the share of a slot that a server uses up at its destination. It can only rise.
        self._prices: defaultdict[Size, float] = defaultdict(float)
        shortage = slots.shortage()
        may_gain = (slots.in_use() >= shortage).all(axis=0) | ~slots.is_exact
        rows = np.flatnonzero(scope & slots.eligible & may_gain)
        # Until a host is listed, all that is known is the least that its offer could be.
        lacking = shortage.sum(axis=0)
        least = sorted((1.0, float(lacking[row]), row) for row in rows.tolist())
        self._unlisted = deque(least[:nearest])
        self._cheapest: list[_Offer] = []  # a heap

    async def plan(self, count: int | None, max_moves: int) -> list[Resident]:
        """Plan the moves. Return the servers that should have moved, but may not."""
        planner, heap, unlisted = self._planner, self._cheapest, self._unlisted
        last_gain, most = planner.mark(), self._slots.most_to_gain(self._scope)
        while len(planner.moves) < max_moves and self.gained < min(count or most, most):
            await planner.sandbox.throttle()
            if unlisted and not (heap and heap[0] < unlisted[0]):
                await self._list_more()
            elif not heap:
                break
            elif gain := await self._take_cheapest(max_moves - len(planner.moves)):
                self.gained, last_gain = self.gained + gain, planner.mark()
        planner.undo(last_gain)  # any later moves only traded one slot for another
        return [server for server in self._failed if planner.obstacle(server)]

    async def _list_more(self) -> None:
        unlisted = self._unlisted
        rows = [unlisted.popleft()[-1] for _ in range(min(NODES_AT_ONCE, len(unlisted)))]
        await self._residents.list_nodes(rows)
        await self._slots.count(rows)
        for row in rows:
            await self._planner.sandbox.throttle()
            self._offer(row, self._departures(row))

    async def _take_cheapest(self, budget: int) -> int:
        """Try the cheapest offer, unless it has become dearer. Return the slots that it gained."""
        expected, gain = heapq.heappop(self._cheapest), 0
        row = expected[-1]
        if len(leaving := self._offered[row]) > budget:
            return 0
        if row in self._have_taken or self._cost(row, leaving) != expected:
            leaving = self._departures(row)
        if leaving and not self._slots.is_exact[row]:
            leaving = await departures.by_trial(
                self._planner, self._slots, self._movable(row), leaving
            )
        if 0 < len(leaving) <= budget and self._cost(row, leaving) <= expected:
            gain = await self._try(row, leaving)
            leaving = self._departures(row)
        self._offer(row, leaving)
        return gain

    def _offer(self, row: int, leaving: list[Resident]) -> None:
        if leaving and (cost := self._cost(row, leaving))[0] < math.inf:
            self._offered[row] = leaving
            self._have_taken.discard(row)
            heapq.heappush(self._cheapest, cost)

    def _cost(self, row: int, leaving: Sequence[Resident]) -> _Offer:
        net = 1 - sum(self._prices[server.size] for server in leaving)
        moves = len(leaving) / net if leaving and net > 0 else math.inf
        return moves, sum(sum(self._slots.size(server)) for server in leaving), row

    def _movable(self, row: int) -> list[Resident]:
        if row in self._residents.changed:
            return []
        return [
            server
            for server in self._residents.on(row)
            if server.stored_row == row
            and server not in self._failed
            and (price := self._prices[server.size]) < 1
            and not (price and row in self._have_lost)
        ]

    def _departures(self, row: int) -> list[Resident]:
        """Return the servers whose amounts would give a node its next slot most cheaply."""
        servers, shortage = self._movable(row), self._slots.shortage_of(row)
        best = leaving = departures.by_amounts(self._slots, servers, shortage)
        while dearest := max((self._prices[server.size] for server in leaving), default=0):
            servers = [server for server in servers if self._prices[server.size] < dearest]
            leaving = departures.by_amounts(self._slots, servers, shortage)
            best = min(best, leaving, key=lambda each: self._cost(row, each))
        return best

    async def _try(self, row: int, leaving: Sequence[Resident]) -> int:
        """Move these servers if that gains the node a slot, and return what the fleet gains.

        If not, either a size's price rises, or the server to blame is not tried again.
        """
        planner, allowed = self._planner, self._scope
        await self._describe(leaving)
        mark, may_trade = planner.mark(), any(self._prices[server.size] for server in leaving)
        for _ in range(_MAX_TRIES):
            if left := await planner.move_all(leaving, allowed, self._cost_to_send, or_none=True):
                self._blame(left[0])
                return 0
            gains = await self._slots.gains({row, *(server.position.row for server in leaving)})
            losers = [each for each, gain in gains.items() if gain < 0]
            is_fair = may_trade and sum(gains.values()) >= 0 and self._may_lose[losers].all()
            if gains[row] > 0 and (is_fair or not losers):
                self._slots.record(gains)
                self._have_taken.update(server.position.row for server in leaving)
                self._have_lost.update(losers)
                self._may_lose[row] = False
                return sum(gains.values())
            planner.undo(mark)
            if not losers:
                break
            allowed = allowed & ~planner.mask(losers)
        self._failed[leaving[-1]] = None
        return 0

    async def _describe(self, leaving: Sequence[Resident]) -> None:
        """Describe these servers, and in the same read those that are likely to be next."""
        if not all(server.is_described for server in leaving):
            upcoming = heapq.nsmallest(NODES_AT_ONCE, self._cheapest[: 16 * NODES_AT_ONCE])
            rows = [
                row
                for *_, row in upcoming
                if row not in self._have_taken and self._cost(row, self._offered[row]) in upcoming
            ]
            likely = [server for row in rows for server in self._offered[row]]
            await self._residents.describe(dict.fromkeys([*leaving, *likely]))

    def _cost_to_send(self, server: Resident) -> FloatArray:
        return self._slots.cost(server, self._may_lose if self._prices[server.size] else None)

    def _blame(self, server: Resident) -> None:
        """Rule out a server that found no host, or raise the price of its size if none has room."""
        index = self._planner.index
        spare = self._scope & np.isfinite(self._cost_to_send(server))
        spare[server.position.row] = False
        for name, amount in server.size.items():
            spare &= index.inventory(name).free[index.all_rows] >= amount
        if spare.any() or self._planner.obstacle(server):
            self._failed[server] = None
        elif self._prices[server.size] or not (share := max(self._slots.size(server))):
            self._prices[server.size] = math.inf
        else:
            self._prices[server.size] = share
