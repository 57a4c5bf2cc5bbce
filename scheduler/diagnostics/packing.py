"""Filling provider trees with instances of one query, by the scheduler's own search.

Two shortcuts keep it quick. A candidate is repeated for as long as the search would give it again,
and of trees that are alike only one is searched.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np

from ...providers import FloatArray, Hosts
from ...providers.request.model import Candidate
from ..filters.base import Filter
from ..filters.numa import CellsHave, OrSharedCpus
from ..request.query import Query
from .sandbox import Sandbox
from .scopes import RowList

_SharedInventory: TypeAlias = tuple[str, str]  # a sharing provider's UUID, and a resource class


class TreeClassifier:
    """Groups the trees that the search cannot tell apart."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._numbers: dict[Hashable, int] = {}
        self._of_row: dict[int, int] = {}

    async def split(self, rows: RowList, limits: FloatArray) -> list[list[int]]:
        """Group the rows whose trees are alike, and whose limits on instances are equal."""
        groups: defaultdict[Hashable, list[int]] = defaultdict(list)
        for row, limit in zip(rows.tolist(), limits[rows].tolist(), strict=True):
            if (kind := self._of_row.get(row)) is None:
                await self._sandbox.throttle()
                kind = self._numbers.setdefault(self._describe(row), len(self._numbers))
                self._of_row[row] = kind
            groups[kind, limit].append(row)
        return list(groups.values())

    def _describe(self, row: int) -> Hashable:
        index = self._sandbox.index
        root_uuid, forest = index.roots[row], index.forest
        members, host = forest.trees[root_uuid], index.host_of(root_uuid)
        places: dict[str | None, int] = {uuid: place for place, uuid in enumerate(members)}
        return (
            host and host.hypervisor.pci_pools,
            index.numa.capacities[row],
            *(
                (
                    id(member.inventories),  # the store gives equal inventories as one object
                    member.traits,
                    member.aggregates,
                    places.get(member.parent_uuid),
                    uuid in forest.sharing and uuid,
                    *forest.usage(uuid).used.items(),
                )
                for uuid, member in members.items()
            ),
        )


class TreePacker:
    """Fills trees with instances of a query, and tracks what they take from sharing providers.

    The ``watched`` filters are run before every instance. If there are any, no candidate is
    repeated.
    """

    def __init__(self, sandbox: Sandbox, query: Query, watched: Sequence[Filter]) -> None:
        self.index = sandbox.index
        self._sandbox, self._query, self._watched = sandbox, query, watched
        self._selector = sandbox.selector()
        self._totals = query.resources.totals()
        self._drawn: set[_SharedInventory] = set()
        self._searched: list[int] = []
        # These read only what TreeClassifier compares. Another rule may tell any two trees apart.
        self._classes_suffice = all(isinstance(rule, CellsHave | OrSharedCpus) for rule in watched)
        self.stopped_by: dict[int, Filter] = {}  # for the searched rows that a watched rule stopped

    async def fill(
        self, alike: list[int], limit: float, fits: FloatArray, samples: RowList
    ) -> None:
        """Put each row's count in ``fits``, and the row searched in its place in ``samples``."""
        forest, start = self.index.forest, 0
        while start < len(alike):
            count, drawn = await self._fill_one(alike[start], limit)
            # The next ones do the same, for as long as sharing providers can give each as much.
            followers = len(alike) - start - 1 if self._classes_suffice else 0
            for (uuid, name), amount in drawn.items():
                followers = min(followers, forest.free(forest.sharing[uuid], name) // amount)
            for (uuid, name), amount in drawn.items() if followers else ():
                self.index.hold(forest.sharing[uuid].root_uuid, {uuid: {name: amount * followers}})
            done = alike[start : start + followers + 1]
            fits[done], samples[done] = count, done[0]
            self._drawn.update(drawn)
            self._searched.append(done[0])
            start += len(done)

    def exhausted_inventories(self) -> set[_SharedInventory]:
        """Return the shared inventories that were used, and cannot serve another instance."""
        forest = self.index.forest
        return {
            (uuid, name)
            for uuid, name in self._drawn
            if forest.free(forest.sharing[uuid], name) < self._totals.get(name, 1)
        }

    async def is_order_free(self) -> bool:
        """Say whether the total is the same whichever hosts use the sharing providers first.

        It is when the hosts that compete reach just the same providers, and value them alike.
        """
        forest, exhausted = self.index.forest, self.exhausted_inventories()
        reaches: set[frozenset[_SharedInventory]] = set()
        for row in self._searched:
            await self._sandbox.throttle()
            tree = forest.trees[self.index.roots[row]].values()
            own = [member for member in tree if not member.is_pool]
            sharing_providers = [
                *forest.sharing_with(self.index.roots[row]),
                *(m for m in tree if m.is_pool),
            ]
            reach = frozenset(
                (shared.uuid, name)
                for shared in sharing_providers
                for name in self._totals.keys() & shared.inventories
            )
            classes = {name for _, name in reach}
            has_own = any(not classes.isdisjoint(member.inventories) for member in own)
            has_choice = has_own or len(reach) > len(classes)
            if (
                reach & exhausted
                and has_choice
                and (len(own) < len(tree) or not self._is_even(reach))
            ):
                return False
            reaches.add(reach)
        contested = [reach for reach in reaches if reach & exhausted]
        return all(one == other or not one & other for one in contested for other in reaches)

    def _is_even(self, reach: frozenset[_SharedInventory]) -> bool:
        """Say whether a host uses these inventories only when it must, and any of them alike."""
        request, forest = self._query.resources, self.index.forest
        classes = {name for _, name in reach}
        groups = [d for d in request.groups if not classes.isdisjoint(dict(d.resources))]
        wanted = frozenset().union(*(any_of for d in groups for any_of in d.traits.required))
        return (
            len(classes) == len(groups) == 1
            and not (request.isolate or request.same_subtree or groups[0].suffix)
            and all(wanted.isdisjoint(forest.sharing[uuid].traits) for uuid, _ in reach)
        )

    async def _fill_one(self, row: int, limit: float) -> tuple[int, Counter[_SharedInventory]]:
        """Fill one tree. Return its count, and what it took from sharing providers."""
        index, query, root_uuid = self.index, self._query, self.index.roots[row]
        count, drawn, host = 0, Counter[_SharedInventory](), Hosts(index, np.array([row]))
        while count < limit:
            if failed := next((r for r in self._watched if not r.passes(host, query)[0]), None):
                self.stopped_by[row] = failed
                break
            await self._sandbox.throttle()
            if (candidate := await self._selector.fit(root_uuid, query)) is None:
                break
            times = 1 if self._watched else int(min(self._repeats(candidate), limit - count))
            allocations = {
                uuid: {name: amount * times for name, amount in held.items()}
                for uuid, held in candidate.allocations.items()
            }
            index.hold(root_uuid, allocations, self._sandbox.pipeline.pending_claim(query))
            if self._watched:
                index.settle()
            for uuid in allocations.keys() & index.forest.sharing.keys():
                drawn.update({(uuid, name): n for name, n in allocations[uuid].items()})
            count += times
        return count, drawn

    def _repeats(self, candidate: Candidate) -> int:
        """Return how many times in a row the search would give this candidate.

        Its choice cannot change while each provider could still give the whole request.
        """
        forest = self.index.forest
        spares = (
            (forest.free(forest.providers[uuid], name) - max(self._totals.get(name, 0), n)) // n
            for uuid, held in candidate.allocations.items()
            for name, n in held.items()
        )
        return 1 + max(0, min(spares))
