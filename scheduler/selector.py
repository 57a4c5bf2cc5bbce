"""Choosing hosts for one request, on one index. Nothing here touches the store."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from ..objects.errors import InvalidRequest, NoValidHost
from ..providers import Hosts
from ..providers.host import Host
from ..providers.index.index import Index
from ..providers.request.model import Candidate, ResourceRequest
from ..providers.search import candidates
from ..providers.server_group import AFFINITY
from .decisions.refusal import explain
from .decisions.trace import DecisionTrace
from .pipeline import Pipeline
from .ranking import RankedRows, Ranking, Rankings
from .request.pci import with_devices, with_own_devices
from .request.query import Query

_STEPS_BETWEEN_PAUSES = 256
SEARCH_SECONDS = 10  # for one instance, as every other request waits meanwhile


class HostSelector:
    """Chooses hosts for a query, by fitting it to the best-ranked nodes in turn.

    Background work passes a ``throttle``, which is awaited before each host is tried.
    """

    def __init__(
        self,
        index: Index,
        pipeline: Pipeline,
        random: np.random.Generator,
        throttle: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._throttle = throttle
        self.index = index
        self._pipeline = pipeline
        self._random = random
        self._rankings = Rankings(index, pipeline, random)
        self._subset_size = pipeline.settings.filter_scheduler.host_subset_size
        self._steps = 0
        self._deadline: float | None = None

    async def choose(
        self, query: Query, count: int, alternates: int, trace: DecisionTrace | None = None
    ) -> list[tuple[Candidate, ...]]:
        """Return each instance's pick, then its alternates. The picks are left held in the index.

        If any instance has no host, raise NoValidHost. The caller releases what was held.
        Either way, ``trace`` is filled in with the reasons.
        """
        query = self._pipeline.keyed(query)
        ranking = self._rankings.of(query)
        picks: list[Candidate] = []
        hosts: list[str] = []
        trace = trace or DecisionTrace()
        trace.hosts, trace.remedies = hosts, ()
        while len(picks) < count:
            self._deadline = None
            queue = ranking.best_first()
            best = await self._take(queue, ranking, query, self._subset_size)
            if not best:
                raise self._refusal(ranking, query, count, trace)
            picks.append(best.pop(int(self._random.integers(len(best))) if len(best) > 1 else 0))
            root_uuid = picks[-1].root_uuid
            hosts.append(self._host(root_uuid).name)
            if len(picks) == 1:
                row = self.index.rows[root_uuid]
                trace.funnel, trace.weighing = ranking.funnel(), ranking.weighing(row)
                trace.node = self.index.node(row).name
            if count == 1:
                # The alternates stand in for this pick, so they are chosen without it.
                cell = self._cell(picks[0])
                others = [other for other in best if self._cell(other) == cell][:alternates]
                others += await self._take(queue, ranking, query, alternates - len(others), cell)
                self._hold(picks[0], query, ranking)
                return [(picks[0], *others)]
            self._hold(picks[-1], query, ranking)
        return await self._with_alternates(picks, ranking, query, alternates)

    def observe(self, query: Query, count: int) -> None:
        """Count a real request, for the weigher that learns from them."""
        weigher = self._pipeline.fragmentation
        if weigher and weigher.observe(query, count, Hosts(self.index)):
            self._rankings.invalidate()

    def ranking(self, query: Query) -> Ranking:
        return self._rankings.of(self._pipeline.keyed(query))

    async def _with_alternates(
        self, picks: Sequence[Candidate], ranking: Ranking, query: Query, wanted: int
    ) -> list[tuple[Candidate, ...]]:
        """Add alternates to each pick of a request for several instances.

        Hosts that no instance was given come first, and then any other that still passes the
        filters.
        """
        picked = np.zeros(len(self.index.roots), np.bool_)
        picked[[self.index.rows[pick.root_uuid] for pick in picks]] = True
        others: dict[str, list[Candidate]] = {self._cell(pick): [] for pick in picks}
        for cell, found in others.items():
            # Take one more of the picked hosts, since an instance's own host is not its alternate.
            for among, most in ((~picked, wanted), (picked, wanted + 1)):
                if len(found) < wanted:
                    queue = ranking.best_first()
                    queue.keep(among)
                    found += await self._take(queue, ranking, query, most - len(found), cell)
        return [
            (pick, *[s for s in others[self._cell(pick)] if s.root_uuid != pick.root_uuid][:wanted])
            for pick in picks
        ]

    async def _take(
        self, queue: RankedRows, ranking: Ranking, query: Query, most: int, cell: str | None = None
    ) -> list[Candidate]:
        """Return up to ``most`` candidates, from the best hosts that the query really fits.

        Each host is searched, because the filters alone cannot judge a nested tree.
        """
        found: list[Candidate] = []
        while len(found) < most and (row := queue.pop()) is not None:
            self._steps += 1
            if self._throttle:
                await self._throttle()
            elif self._steps % _STEPS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
            root_uuid = self.index.roots[row]
            if cell is not None and self._host(root_uuid).cell_uuid != cell:
                queue.keep(Hosts(self.index).where(lambda host: host.cell_uuid == cell))
            elif candidate := await self.fit(root_uuid, query):
                found.append(candidate)
            else:
                ranking.rule_out(row)
        return found

    async def fit(self, root_uuid: str, query: Query) -> Candidate | None:
        """Return what the query would claim on one node, whatever the filters say."""
        if query.rebuild:
            return Candidate(root_uuid, {}, {})
        for request in self._pipeline.requests(query):
            if candidate := await self._fit_request(root_uuid, query, request):
                return candidate
        return None

    async def _fit_request(
        self, root_uuid: str, query: Query, request: ResourceRequest
    ) -> Candidate | None:
        forest = self.index.forest
        if len(request.groups) > 1:
            request = with_own_devices(request, forest.providers[root_uuid])
        has_devices = query.pci_requests or query.pci_aliases
        claim = self._pipeline.pending_claim(query) if has_devices else None
        for candidate in candidates(forest, root_uuid, request):
            if candidate is None:
                await (self._throttle or self._pause)()
            elif forest.trees[root_uuid].keys().isdisjoint(candidate.allocations):
                continue  # it uses only sharing providers, so it ties the server to no host
            elif claim is None:
                return candidate
            elif equipped := with_devices(self.index, candidate, claim):
                return equipped
        return None

    async def _pause(self) -> None:
        """Let other tasks run, and fail a search that has gone on for too long."""
        now = time.monotonic()
        self._deadline = self._deadline or now + SEARCH_SECONDS
        if now > self._deadline:
            raise InvalidRequest(
                f"The search for a combination of providers was stopped after {SEARCH_SECONDS} "
                "seconds. Ask for fewer request groups, or for groups of equal size."
            )
        await asyncio.sleep(0)

    def _hold(self, pick: Candidate, query: Query, ranking: Ranking) -> None:
        """Hold a pick in the index, and count it as a member of the query's server group."""
        claim = self._pipeline.pending_claim(query)
        self.index.hold(pick.root_uuid, pick.allocations, claim and claim.served_by(pick.mappings))
        if query.neighbours and query.group and (host := self.index.host_of(pick.root_uuid)):
            members = query.neighbours.members
            binds_the_group = query.group.policy == AFFINITY and not members
            members[host.uuid] += 1
            # Otherwise only the picked node is affected, and the hold has marked that one.
            if binds_the_group or len(self.index.rows_of_host[host.uuid]) > 1:
                ranking.invalidate()

    def _cell(self, candidate: Candidate) -> str:
        return self._host(candidate.root_uuid).cell_uuid

    def _host(self, root_uuid: str) -> Host:
        host = self.index.host_of(root_uuid)
        assert host is not None, "only nodes are ranked"
        return host

    def _refusal(
        self, ranking: Ranking, query: Query, count: int, trace: DecisionTrace
    ) -> NoValidHost:
        refusal = explain(self.index, ranking, query)
        trace.funnel, trace.weighing, trace.remedies = refusal.funnel, None, refusal.remedies
        if not (placed := len(trace.hosts)):
            return NoValidHost(str(refusal))
        return NoValidHost(
            f"There is room for only {placed} of the {count} instances, so none was placed. "
            f"Then: {refusal}"
        )
