"""The weigher that keeps room for the sizes that are asked for, above all scarce ones."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ...providers import FloatArray, Hosts
from ...settings import Settings
from ..request.query import Query
from .base import Weigher

Size = tuple[tuple[str, int], ...]

MAX_SIZES = 128  # only the most requested are weighed
_MAX_REMEMBERED = 4096
# Prices are set again after one request for each so many nodes, but no sooner than the least.
_NODES_FOR_A_REQUEST, _FEWEST_REQUESTS = 16, 16
_TIE_BREAK = 1e-4
_FEW_HOSTS = 32


class FragmentationWeigher(Weigher):
    """Prefer the host on which a server costs the fewest slots, over all known sizes.

    A slot is room for one more server of a size. Its price is the requests for that size so far,
    divided by its slots that are left in the fleet. Among equal hosts, the fullest wins.
    """

    option = "fragmentation_weight_multiplier"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._requests: Counter[Size] = Counter()
        self._until_pricing = 0  # requests
        self._prices: _Prices | None = None

    def expect(self, queries: Iterable[Query]) -> None:
        """Learn of sizes that may be asked for. Each counts as one request."""
        for size in map(_size_of, queries):
            if size and size not in self._requests and len(self._requests) < _MAX_REMEMBERED:
                self._requests[size], self._until_pricing = 1, 0

    def observe(self, query: Query, count: int, hosts: Hosts) -> bool:
        """Count a request. Return whether the prices have changed, and so every host's weight."""
        self.expect([query])
        if (size := _size_of(query)) in self._requests:
            self._requests[size] += count
        self._until_pricing -= count
        if self._until_pricing > 0:
            return False
        self._prices = _Prices(self._requests, hosts)
        self._until_pricing = max(_FEWEST_REQUESTS, len(hosts) // _NODES_FOR_A_REQUEST)
        return True

    def applies(self, query: Query) -> bool:
        return not query.rebuild

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        # Only a diagnostic can come before the first request.
        prices = self._prices or _Prices(self._requests, Hosts(hosts.index))
        return -prices.cost(hosts, query.resources.totals())


class _Prices:
    """The price of a slot of each size, as the fleet stood at one moment."""

    def __init__(self, requests: Counter[Size], fleet: Hosts) -> None:
        known = requests.most_common(MAX_SIZES)
        self._classes = sorted({name for size, _ in known for name, _ in size})
        # The axes of these arrays are class, size and host.
        amounts = np.zeros((len(self._classes), len(known), 1))
        for number, (size, _) in enumerate(known):
            for name, amount in size:
                amounts[self._classes.index(name), number] = amount
        self._amounts = np.maximum(amounts, 1)
        self._unused = np.where(amounts, 0, np.inf)  # a class that a size lacks never limits it
        largest = [fleet.capacity(name).max(initial=1) for name in self._classes]
        self._shares = _TIE_BREAK / np.array(largest) / max(len(largest), 1)

        in_service = fleet.index.is_node[fleet.rows] & ~fleet.silent
        in_service &= ~fleet.where(lambda host: host.disabled or host.forced_down)
        free, numbers = _distinct(self._free(fleet)[:, in_service])
        slots = self._slots(free) @ np.bincount(numbers)
        prices = np.array([count for _, count in known]) / (slots + 1)
        self._prices = prices / prices.sum()

    def cost(self, hosts: Hosts, wanted: dict[str, int]) -> FloatArray:
        """Return the price of the slots that each host would lose by taking ``wanted``."""
        taken = np.array([wanted.get(name, 0) for name in self._classes]).reshape(-1, 1)
        free = self._free(hosts)
        if len(hosts) <= _FEW_HOSTS:
            return self._cost(free, taken)
        # Most hosts of a fleet are either too full, or just like many others.
        cost, has_room = np.zeros(len(hosts)), (free >= taken).all(axis=0)
        free, numbers = _distinct(free[:, has_room])
        cost[has_room] = self._cost(free, taken)[numbers]
        return cost

    def _cost(self, free: FloatArray, taken: FloatArray) -> FloatArray:
        left = free - taken
        slots, hosts = self._slots(np.concatenate([free, left], axis=1)), free.shape[1]
        lost = slots[:, :hosts] - slots[:, hosts:]
        cost: FloatArray = self._prices @ lost + self._shares @ left
        return cost

    def _free(self, hosts: Hosts) -> FloatArray:
        free = np.array([hosts.free(name) for name in self._classes])
        return free.reshape(len(self._classes), len(hosts))

    def _slots(self, free: FloatArray) -> FloatArray:
        """Return how many more of each size fit on each host."""
        by_class = free[:, np.newaxis] / self._amounts
        by_class += self._unused
        slots: FloatArray = np.floor(by_class.min(axis=0, initial=np.inf))
        return slots


def _distinct(columns: FloatArray) -> tuple[FloatArray, NDArray[np.intp]]:
    """Return the distinct columns of an array, and for each of its columns which one it is."""
    order = np.lexsort(columns) if len(columns) else np.arange(columns.shape[1])
    ordered, is_new = columns[:, order], np.ones(len(order), np.bool_)
    is_new[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    numbers = np.empty_like(order)
    numbers[order] = is_new.cumsum() - 1
    return ordered[:, is_new], numbers


def _size_of(query: Query) -> Size:
    return tuple(sorted(query.resources.totals().items()))
