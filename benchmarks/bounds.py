"""What no rebalance can beat, on a fleet of equal hosts.

A plan keeps within its moves, within the fleet's free room, and within the whole places that hosts
have for the largest servers. Smaller servers are taken to fit anywhere.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from .traces import Size

State = list[list[Size]]
# What a host might do: its gain, its moves, and the places for large servers that it adds.
Choice = tuple[float, float, float]
Choices = Callable[[list[Size], int, int], Iterator[Choice]]

_PRICES = np.concatenate([[0], np.geomspace(0.005, 1, 60)])


def most_hosts(state: State, shape: Size, moves: int) -> int:
    """Return a bound on the hosts that some moves empty."""

    def choices(servers: list[Size], line: int, large: int) -> Iterator[Choice]:
        for count, of_large, free in _departures(servers, shape, line, large):
            yield 0, count, free[line] // large - of_large
        yield 1, len(servers), -sum(size[line] == large for size in servers)

    in_use = list(filter(None, state))
    needed = int(np.ceil(_used(state).sum(axis=0) / shape).max())
    affordable = int(np.count_nonzero(np.sort(list(map(len, in_use))).cumsum() <= moves))
    return min(len(in_use) - needed, affordable, _best(in_use, choices, moves))


def most_slots(state: State, shape: Size, wanted: Size, moves: int) -> int:
    """Return a bound on the slots of the wanted size that some moves gain."""

    def choices(servers: list[Size], line: int, large: int) -> Iterator[Choice]:
        before = ((shape - _used([servers])[0]) // wanted).min()
        for count, of_large, free in _departures(servers, shape, line, large):
            for slots in range((free // wanted).min() + 1):
                yield slots - before, count, (free[line] - slots * wanted[line]) // large - of_large

    free = shape - _used(state)
    pooled = (free.sum(axis=0) // wanted).min() - (free // wanted).min(axis=1).sum()
    return min(int(pooled), _best(state, choices, moves))


def least_load(state: State, shape: Size) -> float:
    """Return a bound on the load of the fullest host."""
    return float((_used(state).mean(axis=0) / shape).max())


def _best(state: State, choices: Choices, moves: int) -> int:
    """Put a price on a move and on a place, and let each host choose alone.

    This is a Lagrangian relaxation: any prices give a bound, and the least of those is returned.
    """
    alike, least = Counter(tuple(sorted(servers)) for servers in state), np.inf
    for line, large in enumerate(np.max([size for each in alike for size in each], axis=0)):
        totals = np.tile(moves * _PRICES[:, np.newaxis], len(_PRICES))
        for servers, count in alike.items():
            gain, moved, places = np.array(list({*choices(list(servers), line, large)})).T
            net = (gain - np.outer(_PRICES, moved))[:, np.newaxis] + np.outer(_PRICES, places)
            totals += count * net.max(axis=2)
        least = min(least, totals.min())
    return int(least + 1e-6)


def _departures(
    servers: list[Size], shape: Size, line: int, large: int
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield how many servers leave a host, how many of those are large, and the most room then."""

    def freed(is_large: bool) -> Iterator[tuple[int, np.ndarray]]:
        none = (0,) * len(shape)
        sizes = np.sort([none, *(s for s in servers if (s[line] == large) == is_large)], axis=0)
        return enumerate([np.array(none), *sizes[:0:-1].cumsum(axis=0)])

    free = shape - _used([servers])[0]
    for (of_large, one), (others, other) in itertools.product(freed(True), freed(False)):
        yield of_large + others, of_large, free + one + other


def _used(state: State) -> np.ndarray:
    return np.array([np.sum(servers or [(0, 0)], axis=0) for servers in state])
