"""Candidates from one tree, and from the whole forest.

The searches yield None as a pause, after each millisecond or so without a result. The caller may
let other work run, even work that changes the forest, and then carry on. A tree is judged as it
stood when its turn first came.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

import numpy as np

from ..index.forest import Forest
from ..index.hosts import Hosts
from ..index.index import Index
from ..index.masks import may_meet
from ..provider import Provider
from ..request.model import Candidate, ResourceGroup, ResourceRequest
from .backtracking import Backtracking
from .eligibility import fits, meets_alone
from .problem import Problem

_FRUITLESS_TURNS_PER_PAUSE = 16


def candidates(
    forest: Forest, root_uuid: str, request: ResourceRequest
) -> Iterator[Candidate | None]:
    """Yield each distinct way in which a tree and its sharing providers can meet a request."""
    return _from_tree(forest, root_uuid, request, True, set())


def search(
    index: Index, request: ResourceRequest, limit: int | None = None, nested: bool = True
) -> Iterator[Candidate | None]:
    """Yield the distinct candidates of every tree, taking one from each tree in turn.

    Without ``nested``, a candidate takes resources from at most one provider of any tree, as
    before Placement's microversion 1.29.
    """
    if limit is not None and limit < 1:
        raise ValueError(f"A limit on candidates must be at least 1: {limit}")
    forest = index.forest
    seen: set[Hashable] = set()
    found = fruitless = 0
    for turn in _in_turns(_trees(index, request, nested)):
        if turn is None:
            yield None
        elif isinstance(turn, Candidate) and not (forest.sharing and _repeats(forest, turn, seen)):
            yield turn
            found, fruitless = found + 1, 0
            if found == limit:
                return
        elif (fruitless := fruitless + 1) % _FRUITLESS_TURNS_PER_PAUSE == 0:
            yield None


def select_providers(index: Index, group: ResourceGroup) -> list[Provider]:
    """Return the providers that each meet a group alone, as ``GET /resource_providers`` does."""
    return [
        provider
        for row in _promising_rows(index, ResourceRequest((group,)))
        for provider in index.forest.trees.get(index.roots[row], {}).values()
        if meets_alone(index.forest, provider, group)
    ]


def _promising_rows(index: Index, request: ResourceRequest) -> list[int]:
    rows: list[int] = np.flatnonzero(may_meet(Hosts(index), request)).tolist()
    return rows


def _trees(
    index: Index, request: ResourceRequest, nested: bool
) -> Iterator[Candidate | Iterator[Candidate | None]]:
    """Yield a search of each promising tree, or its one candidate if the masks have proved it."""
    [group, *others] = request.groups or [ResourceGroup()]
    amounts, provable = dict(group.resources), bool(group.resources) and not others
    simple, structure, position = Hosts(index).simple, index.structure, index.position
    searched: set[Hashable] = set()
    for row in _promising_rows(index, request):
        uuid = index.roots[row]
        # The masks are out of date if the forest has changed during a pause.
        if provable and simple[row] and index.structure == structure and index.position == position:
            yield Candidate(uuid, {uuid: amounts}, {group.suffix: (uuid,)})
        else:
            yield _from_tree(index.forest, uuid, request, nested, searched)


def _from_tree(
    forest: Forest, root_uuid: str, request: ResourceRequest, nested: bool, searched: set[Hashable]
) -> Iterator[Candidate | None]:
    root = forest.providers.get(root_uuid)
    if root is None or root.root_uuid != root_uuid:
        return
    if request.root_traits and not request.root_traits.met_by(root.traits):
        return
    if len(forest.trees[root_uuid]) == 1 and not (
        forest.sharing and forest.sharing_with(root_uuid)
    ):
        if candidate := _from_lone_root(forest, root, request):
            yield candidate
        return

    problem = Problem(forest, root, request, nested)
    if all(provider.is_pool for provider in problem.providers):
        # Trees that add nothing to the same sharing providers all have the same candidates.
        choices = (tuple(problem.numbers), tuple(problem.start.options.values()))
        if choices in searched:
            return
        searched.add(choices)
    for solution in Backtracking(problem).solutions():
        yield None if solution is None else problem.candidate(solution)


def _from_lone_root(forest: Forest, root: Provider, request: ResourceRequest) -> Candidate | None:
    """Return the candidate of a tree with one provider, which needs no search.

    Most placements take this path.
    """
    mappings = {}
    for group in request.groups:
        if not meets_alone(forest, root, group):
            return None
        mappings[group.suffix] = (root.uuid,)
    if len(request.groups) == 1:
        totals = dict(request.groups[0].resources)
    else:
        totals = request.totals()
        crowded = request.isolate and len(mappings.keys() - {""}) > 1
        if crowded or not fits(forest, root, totals.items()):
            return None
    return Candidate(root.uuid, {root.uuid: totals} if totals else {}, mappings)


class _Exhausted:
    """Marks the turn of a tree that has no more candidates."""


def _in_turns(
    trees: Iterable[Candidate | Iterator[Candidate | None]],
) -> Iterator[Candidate | _Exhausted | None]:
    """Take a candidate from each tree, round after round.

    A tree is opened at its first turn and kept only if it gives a candidate, so the number of open
    searches follows the number of candidates taken.
    """
    waiting: deque[Iterator[Candidate | None]] = deque()
    exhausted = _Exhausted()

    def later_rounds() -> Iterator[Iterator[Candidate | None]]:
        while waiting:
            yield waiting.popleft()

    for tree in chain(trees, later_rounds()):
        if isinstance(tree, Candidate):
            yield tree
            continue
        while (turn := next(tree, exhausted)) is None:
            yield None
        if turn is not exhausted:
            waiting.append(tree)
        yield turn


def _repeats(forest: Forest, candidate: Candidate, seen: set[Hashable]) -> bool:
    """Say whether another tree gave this candidate, and remember it if not.

    That can happen only to a candidate that is made wholly of sharing providers.
    """
    if not all(uuid in forest.sharing for uuids in candidate.mappings.values() for uuid in uuids):
        return False
    identity = (
        frozenset((uuid, *i) for uuid, held in candidate.allocations.items() for i in held.items()),
        frozenset((suffix, frozenset(uuids)) for suffix, uuids in candidate.mappings.items()),
    )
    repeats = identity in seen
    seen.add(identity)
    return repeats
