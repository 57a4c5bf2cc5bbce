"""Choosing hosts for one request, on one index. Nothing here touches the store."""

import contextlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ..concurrency import Throttle
from ..objects.errors import NoValidHost
from ..providers import Hosts
from ..providers.host import Host
from ..providers.index.delta import IndexDelta
from ..providers.index.forest import Forest
from ..providers.index.index import Index
from ..providers.request.model import Candidate, ResourceRequest
from ..providers.search import candidates
from ..providers.server_group import AFFINITY
from .decisions.refusal import explain
from .decisions.trace import DecisionTrace
from .pace import LimitedPace, Pace
from .pipeline import Pipeline
from .ranking import RankedRows, Ranking, Rankings
from .request.pci import with_devices, with_own_devices
from .request.query import Query

_GROWTH = 8  # a run of picks may be this many times as long as the one before it
_MAX_MISSES = 3  # runs in a row that kept at most one pick, before picks are made one at a time


class HostSelector:
    """Chooses hosts for a query, by fitting it to the best-ranked nodes in turn.

    Its ``pace`` says when it rests and when it must stop, and may be replaced between requests.
    """

    def __init__(
        self,
        index: Index,
        pipeline: Pipeline,
        random: np.random.Generator,
        pace: Pace | None = None,
    ) -> None:
        self.pace = pace or LimitedPace(Throttle(rest=0))
        self.index = index
        self._pipeline = pipeline
        self._random = random
        self._rankings = Rankings(index, pipeline, random)
        self._subset_size = pipeline.settings.filter_scheduler.host_subset_size

    async def choose(
        self,
        query: Query,
        count: int,
        alternates: int,
        trace: DecisionTrace | None = None,
        draft: Sequence[tuple[Candidate, ...]] = (),
    ) -> list[tuple[Candidate, ...]]:
        """Return each instance's pick, then its alternates. The picks are left held in the index.

        If any instance has no host, raise NoValidHost. The caller releases what was held.
        Either way, ``trace`` is filled in with the reasons. A ``draft`` is an answer that was
        worked out on an earlier copy of the index, and as much of it is kept as still fits.
        """
        query = self._pipeline.keyed(query)
        ranking = self._rankings.of(query)
        trace = trace or DecisionTrace()
        trace.hosts, trace.remedies = [], ()
        kept = self._hold_draft(draft, ranking, query, trace) if draft else []
        if len(kept) == count:
            return kept
        picks = [choices[0] for choices in kept]
        while len(picks) < count:
            await self._begin_instance(ranking)
            queue = ranking.best_first()
            best = await self._take(queue, ranking, query, self._subset_size)
            if not best:
                raise self._refusal(ranking, query, count, trace)
            picks.append(best.pop(int(self._random.integers(len(best))) if len(best) > 1 else 0))
            self._record(picks[-1], ranking, trace)
            if count == 1:
                # The alternates stand in for this pick, so they are chosen without it.
                cell = self._cell(picks[0])
                others = [other for other in best if self._cell(other) == cell][:alternates]
                others += await self._take(queue, ranking, query, alternates - len(others), cell)
                self._hold(picks[0], query, ranking)
                return [(picks[0], *others)]
            self._hold(picks[-1], query, ranking)
            if len(picks) == 1:
                runs = await self._choose_in_runs(query, ranking, 0, [trace] * (count - 1))
                picks += [choices[0] for choices in runs]
        return await self._with_alternates(picks, ranking, query, alternates)

    async def choose_together(
        self, query: Query, alternates: int, traces: Sequence[DecisionTrace]
    ) -> list[tuple[Candidate, ...]]:
        """Return what ``choose`` would for equal requests of one instance, each with its trace.

        It answers only the first few, or none, if the others gain nothing from being together.
        """
        query = self._pipeline.keyed(query)
        for trace in traces:
            trace.hosts, trace.remedies = [], ()
        return await self._choose_in_runs(query, self._rankings.of(query), alternates, traces)

    def apply(self, delta: IndexDelta) -> None:
        """Bring the index up to date, keeping as much of the rankings as still holds."""
        self._rankings.apply(delta)

    def observe(self, query: Query, count: int) -> None:
        """Count a real request, for the weigher that learns from them."""
        weigher = self._pipeline.fragmentation
        if weigher and weigher.observe(query, count, Hosts(self.index)):
            self._rankings.invalidate()

    def ranking(self, query: Query) -> Ranking:
        return self._rankings.of(self._pipeline.keyed(query))

    async def _begin_instance(self, ranking: Ranking) -> None:
        self.pace.begin_instance()
        for _ in ranking.prepare():
            await self.pace.step()

    async def _choose_in_runs(
        self, query: Query, ranking: Ranking, alternates: int, traces: Sequence[DecisionTrace]
    ) -> list[tuple[Candidate, ...]]:
        """Choose for one instance for each trace, in ever longer runs, while that pays."""
        # In these cases a pick is not simply the best host, or it changes other hosts' scores.
        if self._subset_size > 1 or query.neighbours or self.index.forest.sharing:
            return []
        chosen: list[tuple[Candidate, ...]] = []
        length, misses = 2, 0
        while len(traces) - len(chosen) > 1 and misses < _MAX_MISSES:
            waiting = traces[len(chosen) : len(chosen) + length]
            run = await self._choose_run(query, ranking, alternates, waiting)
            chosen += run
            length, misses = (_GROWTH * len(run), 0) if len(run) > 1 else (2, misses + 1)
        return chosen

    async def _choose_run(
        self, query: Query, ranking: Ranking, alternates: int, traces: Sequence[DecisionTrace]
    ) -> list[tuple[Candidate, ...]]:
        """Give the best hosts one instance each, and keep as many picks as the ranking confirms.

        Weighers that spread servers send each pick's host down the ranking, so the next pick is
        the next host. Assessing all of those hosts again at once costs no more than assessing one.
        """
        await self._begin_instance(ranking)
        spare = alternates * max(len(self.index.cells), 1)
        leaders, funnel = ranking.leaders(len(traces) + spare), ranking.funnel()
        # A pick on a row that sets a weigher's scale may change every score, so it ends the run.
        ends = leaders.range.rows()
        length = next((n + 1 for n, row in enumerate(leaders.rows) if row in ends), len(traces))
        length = min(length, len(traces))
        fits: list[Candidate] = []
        for row in leaders.rows[: length + spare]:
            self.pace.begin_instance()
            await self.pace.step()
            if not (candidate := await self.fit(self.index.roots[row], query)):
                break
            fits.append(candidate)
        hosts = [self._host(candidate.root_uuid) for candidate in fits]
        places = _with_next_in_cell([host.cell_uuid for host in hosts], alternates)[:length]
        if not places:
            return []

        marks = [self.index.held]
        with self.index.holding_many():
            for pick in fits[: len(places) - 1]:
                self._hold(pick, query, ranking)
                marks.append(self.index.held)
        kept = ranking.in_order(leaders, [each[-1] for each in places])
        self.index.release(marks[kept - 1])
        self._hold(fits[kept - 1], query, ranking)

        for n, trace in enumerate(traces[:kept]):
            if not trace.hosts:
                trace.funnel, trace.weighing = funnel, leaders.weighings[n]
                trace.node = self.index.node(leaders.rows[n]).name
            trace.hosts.append(hosts[n].name)
        return [tuple(fits[place] for place in each) for each in places[:kept]]

    def _hold_draft(
        self,
        draft: Sequence[tuple[Candidate, ...]],
        ranking: Ranking,
        query: Query,
        trace: DecisionTrace,
    ) -> list[tuple[Candidate, ...]]:
        """Hold the picks of a draft whose hosts still pass and have room, and return those."""
        index, kept = self.index, []
        for layer in _layers(draft):
            ranking.refresh()
            # A pick in a group may have every host assessed again, which needs current columns.
            with contextlib.nullcontext() if query.neighbours else index.holding_many():
                for pick, *others in layer:
                    row = index.rows.get(pick.root_uuid)
                    if row is not None and ranking.accepted(row) and _has_room(index.forest, pick):
                        self._record(pick, ranking, trace)
                        self._hold(pick, query, ranking)
                        kept.append((pick, *[c for c in others if index.host_of(c.root_uuid)]))
        ranking.refresh()
        return kept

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
                    await self._begin_instance(ranking)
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
            await self.pace.step()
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
                await self.pace.step()
            elif forest.trees[root_uuid].keys().isdisjoint(candidate.allocations):
                continue  # it uses only sharing providers, so it ties the server to no host
            elif claim is None:
                return candidate
            elif equipped := with_devices(self.index, candidate, claim):
                return equipped
        return None

    def _record(self, pick: Candidate, ranking: Ranking, trace: DecisionTrace) -> None:
        """Add a pick to the trace. The first is described in full, so it must not be held yet."""
        if not trace.hosts:
            row = self.index.rows[pick.root_uuid]
            trace.funnel, trace.weighing = ranking.funnel(), ranking.weighing(row)
            trace.node = self.index.node(row).name
        trace.hosts.append(self._host(pick.root_uuid).name)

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


def _with_next_in_cell(cells: Sequence[str], alternates: int) -> list[list[int]]:
    """Return each place in a list with the next places of its cell, until one has too few."""
    by_cell: defaultdict[str, deque[int]] = defaultdict(deque)
    for place, cell in enumerate(cells):
        by_cell[cell].append(place)
    found = []
    for cell in cells:
        if len(places := by_cell[cell]) <= alternates:
            break
        found.append([places.popleft(), *islice(places, alternates)])
    return found


def _layers(draft: Sequence[tuple[Candidate, ...]]) -> Iterable[list[tuple[Candidate, ...]]]:
    """Split a draft so that no part has two picks on one node. Each is filtered in one pass."""
    layers: defaultdict[int, list[tuple[Candidate, ...]]] = defaultdict(list)
    seen: Counter[str] = Counter()
    for choices in draft:
        layers[seen[choices[0].root_uuid]].append(choices)
        seen[choices[0].root_uuid] += 1
    return layers.values()


def _has_room(forest: Forest, pick: Candidate) -> bool:
    return all(
        uuid in forest.providers and forest.free(forest.providers[uuid], name) >= amount
        for uuid, resources in pick.allocations.items()
        for name, amount in resources.items()
    )
