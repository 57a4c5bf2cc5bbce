"""Counting arguments that show the open slots cannot all be filled, without trying to."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import pairwise

from .problem import Slot, State, members


def conditions(state: State, width: int) -> Iterator[bool]:
    """Test conditions that any solution implies, one at a time. ``width`` counts the providers."""
    for start in dict.fromkeys(start for slot in state.options for start in slot.needs):
        takers = {slot: slot.needs[start] for slot in state.options if start in slot.needs}
        if len(takers) < 2:
            continue
        yield _volume_suffices(state, takers, state.free[start : start + width])
        # Small slots can hide a shortage of places for the large ones, so leave them out in turn.
        for least in sorted(set(takers.values())):
            yield _places_suffice(state, [s for s in takers if takers[s] >= least], width)


def _volume_suffices(state: State, takers: Mapping[Slot, int], free: list[int]) -> bool:
    """Would the amounts of one class fit, even if each could be split over providers?"""
    wants: Counter[int] = Counter()
    for slot, amount in takers.items():
        wants[state.options[slot]] += amount
    grain = math.gcd(*takers.values())
    return _can_spread(wants, [spare - spare % grain for spare in free])


def _places_suffice(state: State, slots: list[Slot], width: int) -> bool:
    """Would each slot get a place, even if every provider held as many as it possibly can?"""
    places = [len(slots)] * width
    for start in {start for slot in slots for start in slot.needs}:
        smallest_first = sorted((slot.needs.get(start, 0), state.options[slot]) for slot in slots)
        for number in range(width):
            spare, count = state.free[start + number], 0
            for amount, providers in smallest_first:
                if amount > spare:
                    break
                if providers >> number & 1:
                    spare -= amount
                    count += 1
            places[number] = min(places[number], count)
    return _can_spread(Counter(state.options[slot] for slot in slots), places)


def _can_spread(wants: Mapping[int, int], spare: list[int]) -> bool:
    """Say whether each set of providers can supply what is wanted of it: a maximum flow."""
    given: defaultdict[int, Counter[int]] = defaultdict(Counter)  # by provider, then by set
    for group, wanted in wants.items():
        while wanted:
            path = _path_to_spare(group, spare, given)
            if not path:
                return False
            end = path[-1][1]
            displaced = [(number, other) for (_, number), (other, _) in pairwise(path)]
            moved = min(wanted, spare[end], *(given[number][other] for number, other in displaced))
            for taker, number in path:
                given[number][taker] += moved
            for number, other in displaced:
                given[number][other] -= moved
            spare[end] -= moved
            wanted -= moved
    return True


def _path_to_spare(
    group: int, spare: list[int], given: Mapping[int, Counter[int]]
) -> list[tuple[int, int]]:
    """Find the shortest chain of (set, provider) in which each set displaces the next."""
    queue: deque[tuple[int, list[tuple[int, int]]]] = deque([(group, [])])
    visited = 0
    while queue:
        taker, path = queue.popleft()
        for number in members(taker & ~visited):
            longer = [*path, (taker, number)]
            if spare[number]:
                return longer
            queue.extend((other, longer) for other, amount in given[number].items() if amount)
        visited |= taker
    return []
