"""How full nodes are, in the resource classes by which plans compare them."""

import numpy as np

from ....providers import FloatArray
from ....providers.index.index import Index
from .residents import Resident, Size

_CLASSES = ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB")
_TIE_BREAK = 1e-3


class Loads:
    """Follows an index's usage. Each matrix has a line for each class, and a column for each node.

    A node's *load* is the share in use of its fullest class. Sharing providers do not count.
    """

    def __init__(self, index: Index) -> None:
        self._rows = index.all_rows
        self.classes = [name for name in _CLASSES if name in index.inventories] or [_CLASSES[0]]
        self._sizes: dict[Size, tuple[int, ...]] = {}
        self._columns = [index.inventory(name) for name in self.classes]
        self.capacity = np.array([columns.capacity[self._rows] for columns in self._columns])
        self._unit = np.divide(
            1, self.capacity, out=np.zeros_like(self.capacity), where=self.capacity > 0
        )

    def used(self, adding: Resident | None = None) -> FloatArray:
        """Return what each node has in use, or would have with one more server."""
        used = np.array([columns.used[self._rows] for columns in self._columns])
        if adding:
            used += np.array(self.size(adding))[:, np.newaxis]
        return used

    def size(self, server: Resident) -> tuple[int, ...]:
        if (size := server.size) not in self._sizes:
            self._sizes[size] = tuple(size.get(name, 0) for name in self.classes)
        return self._sizes[size]

    def of_all(self, adding: Resident | None = None) -> FloatArray:
        """Return each node's load, or what it would be with one more server."""
        loads: FloatArray = (self.used(adding) * self._unit).max(axis=0)
        return loads

    def of(self, row: int, server: Resident | None = None, sign: int = 1) -> float:
        """Return one node's load, or what it would be with a server, or without it."""
        size = self.size(server) if server else [0] * len(self.classes)
        return float(
            max(
                (columns.used[row] + sign * amount) * self._unit[line, row]
                for line, (columns, amount) in enumerate(zip(self._columns, size, strict=True))
            )
        )

    def packing_cost(self, server: Resident) -> FloatArray:
        """Prefer the node whose load rises least, and then the fullest. It is between -1 and 1.

        A server raises the load least where it uses what the node would otherwise strand.
        """
        before, after = self.of_all(), self.of_all(server)
        return after - before - _TIE_BREAK * after
