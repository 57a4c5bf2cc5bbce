"""The index's column of NUMA room: each node's topology, less the guests on their way to it."""

import copy
import math
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ..index.columns import Rows
from .fit import lack_of, left_by
from .topology import NumaGuest, NumaTopology, PendingNumaClaim

_MAX_GUESTS = 64


class NumaCapacity:
    """Nodes with equal room have the same object, so that they compare quickly."""

    __slots__ = ("__weakref__", "topology")

    def __init__(self, topology: NumaTopology) -> None:
        self.topology = topology


class NumaCapacities:
    def __init__(self, length: int) -> None:
        self.topologies: dict[str, NumaTopology] = {}  # as reported, by node
        self.rooms: NDArray[np.object_] = np.full(length, None)  # a Room, or None
        self._made_from: dict[
            int, tuple[NumaTopology | None, Sequence[PendingNumaClaim] | None]
        ] = {}
        self._now = -math.inf
        self._expiries: dict[int, float] = {}  # when each row's next arrival is given up
        self._next_expiry = math.inf
        # Copies share these two, which say nothing of any one index.
        self._distinct: WeakValueDictionary[NumaTopology, NumaCapacity] = WeakValueDictionary()
        self._judged: dict[NumaGuest, tuple[NDArray[np.object_], NDArray[np.int8]]] = {}

    def write(self, row: int, node_uuid: str, arrivals: Sequence[PendingNumaClaim] | None) -> None:
        topology = self.topologies.get(node_uuid)
        if self._made_from.get(row, (None, None)) == (topology, arrivals):
            return
        self._made_from[row] = (topology, arrivals)
        if topology is None:
            self.rooms[row] = None
            return
        if awaited := [arrival for arrival in arrivals or () if arrival.until > self._now]:
            topology = left_by(topology, (arrival.guest for arrival in awaited))
            self._expiries[row] = min(arrival.until for arrival in awaited)
            self._next_expiry = min(self._next_expiry, self._expiries[row])
        self.rooms[row] = self._distinct.setdefault(topology, NumaCapacity(topology))

    def expire(self, now: float) -> list[int]:
        """Stop waiting for overdue arrivals. Return the rows that have to be written again."""
        self._now = now
        if now < self._next_expiry:
            return []
        rows = [row for row, until in self._expiries.items() if until <= now]
        for row in rows:
            del self._expiries[row], self._made_from[row]
        self._next_expiry = min(self._expiries.values(), default=math.inf)
        return rows

    def lacks(self, guest: NumaGuest, rows: Rows) -> NDArray[np.int8]:
        """Return each row's ``Lack``, which is nothing for a node with no topology.

        A row is judged again only when its room has changed, and equal rooms are judged once.
        """
        kept = self._judged.pop(guest, None)
        if kept is None or len(kept[0]) < len(self.rooms):
            kept = np.full(len(self.rooms), None), np.zeros(len(self.rooms), np.int8)
        if len(self._judged) >= _MAX_GUESTS:
            del self._judged[next(iter(self._judged))]
        judged, lacks = self._judged[guest] = kept
        stale = np.flatnonzero(judged[rows] != self.rooms[rows])
        if len(stale):
            stale = np.arange(len(self.rooms))[rows][stale]
            rooms = self.rooms[stale].tolist()
            found = {room: lack_of(room.topology, guest) if room else 0 for room in set(rooms)}
            judged[stale], lacks[stale] = rooms, [found[room] for room in rooms]
        return lacks[rows]

    def grow(self, length: int) -> None:
        self.rooms = np.concatenate([self.rooms, np.full(length - len(self.rooms), None)])

    def copy(self) -> "NumaCapacities":
        other = copy.copy(self)
        other.topologies, other.rooms = self.topologies.copy(), self.rooms.copy()
        other._made_from, other._expiries = self._made_from.copy(), self._expiries.copy()
        return other
