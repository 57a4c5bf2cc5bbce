"""Choosing few and small servers whose leaving gives a node its next slot."""

import operator
from collections import defaultdict
from collections.abc import Sequence

from .planner import Planner
from .residents import Resident, Size
from .slots import Amounts, Slots


def by_amounts(slots: Slots, servers: Sequence[Resident], shortage: Amounts) -> list[Resident]:
    """Choose servers that add up to a shortage, each the smallest that helps most, if any do."""
    alike: defaultdict[Size, list[Resident]] = defaultdict(list)
    for server in servers:
        alike[server.size].append(server)
    left = {each: slots.size(alike[each][0]) for each in alike}
    left = dict(sorted(left.items(), key=lambda item: sum(item[1])))
    if left and not any(shortage):  # the room is there, but is split among providers or NUMA cells
        return alike[next(iter(left))][:1]
    chosen: list[Resident] = []
    lacking = shortage
    while any(lacking):
        if not left:
            return []
        best = max(left, key=lambda each: sum(map(min, left[each], lacking)))
        lacking = tuple([max(a - b, 0) for a, b in zip(lacking, left[best], strict=True)])
        chosen.append(alike[best].pop(0))
        if not alike[best]:
            del left[best]
    for needless in chosen[:-1]:  # a later choice may have made an earlier one so
        if _covers([slots.size(each) for each in chosen if each is not needless], shortage):
            chosen.remove(needless)
    return chosen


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
