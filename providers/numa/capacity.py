"""The index's column of NUMA capacity: each node's topology, less its pending claims."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ..index.columns import FloatArray, Mask, Rows, grown
from .fit import lack_of, left_by
from .topology import NumaGuest, NumaTopology, PendingNumaClaim

_MAX_GUESTS = 64
_PER_INDEX = (
    *("topologies", "capacities", "has_cells", "has_pools", "free_devices"),
    *("_left", "_made_from", "_expiries"),
)


class NumaCapacity:
    """What a node's cells and pools have left. Equal nodes share one object, to compare quickly."""

    __slots__ = ("__weakref__", "topology")

    def __init__(self, topology: NumaTopology) -> None:
        self.topology = topology


class NumaCapacities:
    """Every row's NumaCapacity, and a cache of which guests fit it."""

    def __init__(self, length: int) -> None:
        self.topologies: dict[str, NumaTopology] = {}  # as reported, by node
        self.capacities: NDArray[np.object_] = np.full(length, None)  # NumaCapacity or None
        self.has_cells: Mask = np.zeros(length, np.bool_)
        self.has_pools: Mask = np.zeros(length, np.bool_)
        self.free_devices: FloatArray = np.zeros(length)
        self._left: dict[int, NumaTopology] = {}  # by row, with the providers of its pools
        self._made_from: dict[
            int, tuple[NumaTopology | None, Sequence[PendingNumaClaim] | None]
        ] = {}
        self._now = -math.inf
        self._expiries: dict[int, float] = {}  # when each row's next pending claim expires
        self._next_expiry = math.inf
        # Copies share these two caches, which do not depend on any one index.
        self._distinct: WeakValueDictionary[NumaTopology, NumaCapacity] = WeakValueDictionary()
        self._results: dict[NumaGuest, tuple[NDArray[np.object_], NDArray[np.int8]]] = {}

    def write(self, row: int, node_uuid: str, pending: Sequence[PendingNumaClaim] | None) -> None:
        """Recompute a row's capacity from its node's topology and pending claims."""
        topology = self.topologies.get(node_uuid)
        if self._made_from.get(row, (None, None)) == (topology, pending):
            return
        self._made_from[row] = (topology, pending)
        self.has_cells[row], self.has_pools[row] = shape_of(topology)
        if topology is None:
            self.capacities[row], self.free_devices[row] = None, 0
            self._left.pop(row, None)
            return
        if awaited := [claim for claim in pending or () if claim.until > self._now]:
            topology = left_by(topology, (claim.guest for claim in awaited))
            self._expiries[row] = min(claim.until for claim in awaited)
            self._next_expiry = min(self._next_expiry, self._expiries[row])
        self._left[row] = topology
        self.free_devices[row] = sum(pool.free for pool in topology.pools)
        if any(pool.provider_uuid for pool in topology.pools):  # no two nodes would be equal
            pools = (replace(p, provider_uuid=p.provider_uuid and "") for p in topology.pools)
            topology = replace(topology, pools=tuple(pools))
        self.capacities[row] = self._distinct.setdefault(topology, NumaCapacity(topology))

    def left(self, row: int) -> NumaTopology | None:
        """Return a row's topology, less its pending claims."""
        return self._left.get(row)

    def expire(self, now: float) -> list[int]:
        """Drop the pending claims that are overdue. Return the rows to be written again."""
        self._now = now
        if now < self._next_expiry:
            return []
        rows = [row for row, until in self._expiries.items() if until <= now]
        for row in rows:
            del self._expiries[row], self._made_from[row]
        self._next_expiry = min(self._expiries.values(), default=math.inf)
        return rows

    def lacks(self, guest: NumaGuest, rows: Rows) -> NDArray[np.int8]:
        """Return each row's ``Lack`` for a guest. A node with no topology lacks nothing."""
        for _ in self.check(guest, rows):
            pass
        return self._results[guest][1][rows]

    def check(self, guest: NumaGuest, rows: Rows) -> Iterator[None]:
        """Fill the cache that ``lacks`` reads, and yield after each fit so that a caller can pause.

        A row is checked again only when its capacity has changed, and equal ones are checked once.
        """
        kept = self._results.pop(guest, None)
        if kept is None or len(kept[0]) < len(self.capacities):
            kept = np.full(len(self.capacities), None), np.zeros(len(self.capacities), np.int8)
        while len(self._results) >= _MAX_GUESTS:
            del self._results[next(iter(self._results))]
        checked, lacks = self._results[guest] = kept
        stale = np.flatnonzero(checked[rows] != self.capacities[rows])
        if not len(stale):
            return
        alike: defaultdict[NumaCapacity | None, list[int]] = defaultdict(list)
        for row in np.arange(len(self.capacities))[rows][stale].tolist():
            alike[self.capacities[row]].append(row)
        for capacity, equal in alike.items():
            lacks[equal] = lack_of(capacity.topology, guest) if capacity else 0
            checked[equal] = capacity
            yield
        self._results[guest] = kept  # other guests may have pushed it out during a pause

    def grow(self, length: int) -> None:
        self.capacities = np.concatenate(
            [self.capacities, np.full(length - len(self.capacities), None)]
        )
        self.has_cells = grown(self.has_cells, length)
        self.has_pools = grown(self.has_pools, length)
        self.free_devices = grown(self.free_devices, length)

    def copy(self) -> "NumaCapacities":
        other = copy.copy(self)
        for name in _PER_INDEX:
            setattr(other, name, getattr(self, name).copy())
        return other


def shape_of(topology: NumaTopology | None) -> tuple[bool, bool]:
    """Say whether a node has cells, and whether it has pools. Neither follows usage."""
    return (bool(topology.cells), bool(topology.pools)) if topology else (False, False)
