"""How many more instances of one query fit: the number that booting until refusal would reach.

A host that is one provider is a division. Any other is filled by the real search, in ``filling``.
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
from .packing import Filling, Kinds
from .sandbox import Sandbox
from .scopes import RowList

MAX_REPLAYED = 2000
# Nothing but their own figures makes these rules turn a host down as it fills.
_FORESEEABLE = (resources.CapacityFilter, NumInstancesFilter, HasDevices)


@dataclass(frozen=True)
class _Count:
    fits: FloatArray  # by row
    stops: RowList  # by row: the number of what stops it
    contested: bool  # a pool ran out, so a host's count depends on the other hosts'
    exact: bool


class HeadroomCounter:
    def __init__(self, sandbox: Sandbox, kinds: Kinds, query: Query) -> None:
        self._bench, self._kinds = sandbox, kinds
        self._query = query = sandbox.pipeline.keyed(query)
        index, hosts = sandbox.index, Hosts(sandbox.index)
        rules = sandbox.pipeline.filters(query)

        self._lasting = [(r, r.passes(hosts, query)) for r in rules if not r.follows_usage]
        self._eligible = index.is_node[index.all_rows].copy()
        for _, passing in self._lasting:
            self._eligible &= passing

        self._most = np.full(len(hosts), np.inf)
        for rule in rules:
            if isinstance(rule, NumInstancesFilter):
                spare = np.ceil(rule.limit(hosts) - hosts.instances).clip(0)
                self._most = np.minimum(self._most, spare)
        self._watched = [r for r in rules if r.follows_usage and not isinstance(r, _FORESEEABLE)]
        needs_search = (
            len(query.resources.demands) > 1
            or bool(self._watched)
            or any(isinstance(rule, HasDevices) for rule in rules)
        )
        self._plain = hosts.simple & (not needs_search)
        self._plain[[index.rows[pool.root_uuid] for pool in index.forest.pools.values()]] = False
        self._totals = query.resources.totals()
        others = [r.reason.code for r in rules if isinstance(r, HasDevices) or r in self._watched]
        self._stops = [*self._totals, NumInstancesFilter.reason.code, *others]
        self._whole: _Count | None = None
        self._rooms: dict[bytes, Headroom] = {}

    async def among(self, rows: RowList) -> Headroom:
        """Return the room on some nodes, if no instance went elsewhere. Ask of the fleet first."""
        await self._bench.pace()
        name, eligible = self._query.flavor.name or "", rows[self._eligible[rows]]
        if not len(eligible):
            return Headroom(name, 0, None, problem=self._problem(rows))
        if room := self._rooms.get(key := eligible.tobytes()):
            return room
        is_fleet = self._whole is None
        count = self._whole = self._whole or await self._count(eligible)
        if count.contested and not is_fleet:
            count = await self._count(eligible)
        fits = int(count.fits[eligible].sum())
        if is_fleet and not count.exact and fits <= MAX_REPLAYED:
            fits = await self._replay()
        stop = self._stops[int(np.bincount(count.stops[eligible]).argmax())]
        room = self._rooms[key] = Headroom(name, fits, stop, count.exact)
        return room

    async def _count(self, rows: RowList) -> _Count:
        hosts = Hosts(self._bench.index)
        fits, stops = np.zeros(len(hosts)), np.zeros(len(hosts), np.intp)
        plain, searched = rows[self._plain[rows]], rows[~self._plain[rows]]

        shares = self._shares(Hosts(self._bench.index, plain))
        fits[plain] = np.minimum(np.floor(shares.min(axis=0)), self._most[plain])
        stops[plain] = shares.argmin(axis=0)
        dry: set[str] = set()
        exact = True
        if len(searched):
            filling = Filling(self._bench.fork(), self._query, self._watched)
            samples = np.zeros(len(hosts), np.intp)
            for alike in await self._kinds.split(searched, self._most):
                await filling.fill(alike, self._most[alike[0]], fits, samples)
            dry.update(name for _, name in filling.dry_pools())
            exact = not dry or await filling.is_order_free()
            shares = self._shares(Hosts(filling.index, samples[searched]))
            for line, name in enumerate(self._totals):
                shares[line] -= (name in dry) & (shares[line] < 1)  # the pool comes first
            stops[searched] = shares.argmin(axis=0)
            if len(self._stops) > len(self._totals) + 1:
                for row in searched[shares.min(axis=0) >= 1].tolist():
                    rule = filling.stopped_by.get(samples[row])
                    other = len(self._totals) + 1
                    stops[row] = self._stops.index(rule.reason.code) if rule else other
        stops[fits >= self._most] = len(self._totals)
        return _Count(fits, stops, bool(dry), exact)

    def _shares(self, hosts: Hosts) -> FloatArray:
        """Return how many instances each class would allow, with a line for each class."""
        return np.array([hosts.free(name) / amount for name, amount in self._totals.items()])

    async def _replay(self) -> int:
        """Place instances one by one, as the weighers decide who gets a pool's last share."""
        sandbox, placed = self._bench.fork(), 0
        selector = sandbox.chooser()
        with contextlib.suppress(NoValidHost):
            while True:
                await selector.choose(self._query, 1, 0)
                sandbox.index.settle()
                placed += 1
        return placed

    def _problem(self, rows: RowList) -> str:
        verdicts = [(rule, passing[rows]) for rule, passing in self._lasting]
        steps = funnel_of(np.ones(len(rows), np.bool_), verdicts, 0).steps
        reasons = "; ".join(f"{step.removed} because {step.text}" for step in steps)
        return f"Every host is ruled out: {reasons}." if steps else "There are no hosts."
