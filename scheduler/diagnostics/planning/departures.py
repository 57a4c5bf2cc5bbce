"""Choosing few and small servers whose leaving gives a node its next slot."""

import operator
from collections.abc import Sequence

from .planner import Planner
from .residents import Resident
from .slots import Amounts, Slots


def by_amounts(slots: Slots, servers: Sequence[Resident], shortage: Amounts) -> list[Resident]:
    """Choose servers that add up to a shortage, each the smallest that helps most, if any do."""
    sizes = list(map(slots.size, servers))
    if not sizes or not _covers(sizes, shortage):
        return []
    totals = list(map(sum, sizes))
    left = sorted(range(len(sizes)), key=totals.__getitem__)
    if not any(shortage):  # the room is there, but is split among providers or NUMA cells
        return [servers[left[0]]]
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
    return [servers[each] for each in chosen]


async def by_trial(
    planner: Planner, slots: Slots, servers: Sequence[Resident], guess: list[Resident]
) -> list[Resident]:
    """Choose among the servers of a node where it also matters which provider or cell each is on.

    ``guess`` is tried first, then each server alone, and then all, less those that may stay.
    """
    row = guess[0].stored_row

    async def is_enough(leaving: Sequence[Resident]) -> bool:
        with planner.without(leaving):
            return (await slots.gains({row}))[row] > 0

    if await is_enough(guess):
        return guess
    leaving = sorted(servers, key=lambda server: sum(slots.size(server)))
    if not await is_enough(leaving):
        return []
    for server in leaving:
        if await is_enough([server]):
            return [server]
    for server in leaving.copy():
        if await is_enough(fewer := [each for each in leaving if each is not server]):
            leaving = fewer
    return leaving


def _covers(sizes: Sequence[Amounts], shortage: Amounts) -> bool:
    return all(map(operator.ge, map(sum, zip(*sizes, strict=True)), shortage))
