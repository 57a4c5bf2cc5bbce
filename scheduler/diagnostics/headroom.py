"""How many more instances of one query fit: the number that booting until refusal would reach.

For a host of one provider, the count is a division. Any other is filled by the real search, in
``packing``.
"""

import contextlib
from dataclasses import dataclass

import numpy as np

from ...objects.errors import NoValidHost
from ...objects.messages.diagnostics import Headroom
from ...providers import FloatArray, Hosts
from ..decisions.trace import funnel_of
from ..filters import resources
from ..filters.load import NumInstancesFilter
from ..filters.pci import HasDevices
from ..request.query import Query
from .packing import TreeClassifier, TreePacker
from .sandbox import Sandbox
from .scopes import RowList

MAX_REPLAYED = 2000
# The point at which these filters reject a filling host can be computed without running them.
_COUNTABLE = (resources.CapacityFilter, NumInstancesFilter, HasDevices)


@dataclass(frozen=True)
class _Count:
    """How many instances each row takes, and what limits it."""

    fits: FloatArray  # by row
    limited_by: RowList  # by row: what stops it, as a position in HeadroomCounter._limit_names
    contested: bool  # a sharing provider ran out, so a host's count depends on the others'
    exact: bool


class HeadroomCounter:
    """Counts how many more instances of one query fit, in the fleet or in a part of it."""

    def __init__(self, sandbox: Sandbox, classifier: TreeClassifier, query: Query) -> None:
        self._sandbox, self._classifier = sandbox, classifier
        self._query = query = sandbox.pipeline.keyed(query)
        index, hosts = sandbox.index, Hosts(sandbox.index)
        rules = sandbox.pipeline.filters(query)

        self._fixed = [(r, r.passes(hosts, query)) for r in rules if not r.follows_usage]
        self._eligible = index.is_node[index.all_rows].copy()
        for _, passing in self._fixed:
            self._eligible &= passing

        self._instance_limits = np.full(len(hosts), np.inf)
        for rule in rules:
            if isinstance(rule, NumInstancesFilter):
                spare = np.ceil(rule.limit(hosts) - hosts.instances).clip(0)
                self._instance_limits = np.minimum(self._instance_limits, spare)
        self._watched = [r for r in rules if r.follows_usage and not isinstance(r, _COUNTABLE)]
        needs_search = (
            len(query.resources.groups) > 1
            or bool(self._watched)
            or any(isinstance(rule, HasDevices) for rule in rules)
        )
        self._plain = hosts.simple & (not needs_search)
        self._plain[[index.rows[shared.root_uuid] for shared in index.forest.sharing.values()]] = (
            False
        )
        self._totals = query.resources.totals()
        others = [r.reason.code for r in rules if isinstance(r, HasDevices) or r in self._watched]
        self._limit_names = [*self._totals, NumInstancesFilter.reason.code, *others]
        self._whole: _Count | None = None
        self._headrooms: dict[bytes, Headroom] = {}

    async def among(self, rows: RowList) -> Headroom:
        """Return the headroom of some nodes, if no instance went elsewhere.

        The first call must be for the whole fleet, since later calls reuse its counts.
        """
        await self._sandbox.throttle()
        name, eligible = self._query.flavor.name or "", rows[self._eligible[rows]]
        if not len(eligible):
            return Headroom(name, 0, None, problem=self._problem(rows))
        if headroom := self._headrooms.get(key := eligible.tobytes()):
            return headroom
        is_fleet = self._whole is None
        count = self._whole = self._whole or await self._count(eligible)
        if count.contested and not is_fleet:
            count = await self._count(eligible)
        fits = int(count.fits[eligible].sum())
        if is_fleet and not count.exact and fits <= MAX_REPLAYED:
            fits = await self._replay()
        limit_name = self._limit_names[int(np.bincount(count.limited_by[eligible]).argmax())]
        headroom = self._headrooms[key] = Headroom(name, fits, limit_name, count.exact)
        return headroom

    async def _count(self, rows: RowList) -> _Count:
        hosts = Hosts(self._sandbox.index)
        fits, limited_by = np.zeros(len(hosts)), np.zeros(len(hosts), np.intp)
        plain, searched = rows[self._plain[rows]], rows[~self._plain[rows]]

        shares = self._shares(Hosts(self._sandbox.index, plain))
        fits[plain] = np.minimum(np.floor(shares.min(axis=0)), self._instance_limits[plain])
        limited_by[plain] = shares.argmin(axis=0)
        exhausted: set[str] = set()
        exact = True
        if len(searched):
            packer = TreePacker(self._sandbox.fork(), self._query, self._watched)
            samples = np.zeros(len(hosts), np.intp)
            for alike in await self._classifier.split(searched, self._instance_limits):
                await packer.fill(alike, self._instance_limits[alike[0]], fits, samples)
            exhausted.update(name for _, name in packer.exhausted_inventories())
            exact = not exhausted or await packer.is_order_free()
            shares = self._shares(Hosts(packer.index, samples[searched]))
            for line, name in enumerate(self._totals):
                shares[line] -= (name in exhausted) & (shares[line] < 1)  # blame it first
            limited_by[searched] = shares.argmin(axis=0)
            if len(self._limit_names) > len(self._totals) + 1:
                for row in searched[shares.min(axis=0) >= 1].tolist():
                    rule = packer.stopped_by.get(samples[row])
                    other = len(self._totals) + 1
                    limited_by[row] = self._limit_names.index(rule.reason.code) if rule else other
        limited_by[fits >= self._instance_limits] = len(self._totals)
        return _Count(fits, limited_by, bool(exhausted), exact)

    def _shares(self, hosts: Hosts) -> FloatArray:
        """Return how many instances each class would allow, with a line for each class."""
        return np.array([hosts.free(name) / amount for name, amount in self._totals.items()])

    async def _replay(self) -> int:
        """Count by placing one at a time, since the weighers decide who gets shared resources."""
        sandbox, placed = self._sandbox.fork(), 0
        selector = sandbox.selector()
        with contextlib.suppress(NoValidHost):
            while True:
                await selector.choose(self._query, 1, 0)
                sandbox.index.settle()
                placed += 1
        return placed

    def _problem(self, rows: RowList) -> str:
        """Say why every one of these rows is ruled out."""
        verdicts = [(rule, passing[rows]) for rule, passing in self._fixed]
        steps = funnel_of(np.ones(len(rows), np.bool_), verdicts, 0).steps
        reasons = "; ".join(f"{step.removed} because {step.text}" for step in steps)
        return f"Every host is ruled out: {reasons}." if steps else "There are no hosts."
