"""The scheduling loop.

The loop works in rounds. Each round brings the index up to date, chooses hosts for the waiting
requests, and commits their claims together. A request whose claim loses a race joins the next one.
One that needs more time than a round can give is worked out between rounds, on a copy of the index.
"""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from ..concurrency import ProjectSlots, Throttle
from ..objects.errors import ClaimRefused, NoValidHost, Unavailable
from ..providers.index.copier import IndexCopier
from ..providers.index.delta import IndexDelta
from ..providers.index.index import Index
from ..store import Store
from ..store.allocations.claims import Choices, Claim, Locations
from ..store.allocations.ledger import WrongSize
from ..store.allocations.optimistic import OptimisticClaims
from .decisions.trace import DecisionTrace
from .pace import LimitedPace, Overrun
from .parts import claim_in_parts, goes_in_parts
from .pipeline import Pipeline
from .queues import ProjectQueues
from .reply import fit_in_message
from .request.neutron import Neutron
from .request.select_request import SelectRequest
from .round import Round, WaitingRequest
from .selector import HostSelector
from .stats import SchedulerStats

LOG = logging.getLogger(__name__)

MAX_ROUND_INSTANCES = 256  # a round takes no further request once it has this many
RECENT_SECONDS = 0.5  # the feed is read at least this often while there are requests
MAX_LOST_CLAIMS = 200  # by one request, before it fails
MAX_DRAFTS = 20  # of one request, before it fails
MAX_DRAFTING = 8  # requests at once, each of another project, and each with a copy of the index
# Projects that have this many long requests share this many of the RPC server's 1,024 places.
LONG_BACKLOG, PLACES_FOR_BACKLOGS = 8, 512
_CROWDED = "The project has too many long searches waiting. Try again later."


class SchedulingLoop:
    """Places queued requests in rounds, in a task that runs while its context is entered.

    Only that task changes the index.
    """

    def __init__(self, store: Store, pipeline: Pipeline, seed: int | None = None) -> None:
        self._store = store
        self._optimistic = OptimisticClaims(store)
        self._own_commit: IndexDelta | None = None  # the last round's, if it was optimistic
        self._pipeline = pipeline
        is_routed = pipeline.settings.scheduler.query_placement_for_routed_network_aggregates
        self._neutron = Neutron(pipeline.settings.neutron) if is_routed else None
        self._random = np.random.default_rng(seed)
        self._selector = HostSelector(Index(), pipeline, self._random)
        self._waiting: ProjectQueues[WaitingRequest] = ProjectQueues()
        self._again: list[WaitingRequest] = []  # these go first in the next round
        self._copier = IndexCopier()
        self._copying: list[asyncio.Future[Index]] = []
        self._long = ProjectSlots(1)
        self._drafting = asyncio.Semaphore(MAX_DRAFTING)
        self._claiming_parts = asyncio.Lock()  # two at once could each take half of the room
        self.throttle = Throttle()  # for all work on copies of the index
        self._wake = asyncio.Event()
        self._next_poll = 0.0
        self._stopping = False
        self.stats = SchedulerStats()
        # Called with the seconds that each request took, whatever its outcome.
        self.on_latency: Callable[[float], None] | None = None

    @property
    def index(self) -> Index:
        return self._selector.index

    async def __aenter__(self) -> Self:
        await self._catch_up()
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._stopping = True
        self._wake.set()
        await self._task

    async def place(self, request: SelectRequest, trace: DecisionTrace | None = None) -> Choices:
        """Return each instance's choices, once the first of each is durably claimed.

        ``trace`` is filled in with the reasons for the answer, or for the refusal.
        """
        began, trace = time.perf_counter(), trace or DecisionTrace()
        self._selector.observe(request.query, request.count)
        try:
            choices = await self._answer(await self.with_segments(request), trace)
        except NoValidHost:
            self.stats.refusals[trace.first_reason] += 1
            raise
        except Exception:
            self.stats.errors += 1
            raise
        finally:
            if self.on_latency:
                self.on_latency(time.perf_counter() - began)
        self.stats.placements += 1
        return choices

    async def with_segments(self, request: SelectRequest) -> SelectRequest:
        """Return a request with the segments of its routed networks, if Neutron is to be asked."""
        if self._neutron and request.spec.networks and not request.query.rebuild:
            return request.on_segments(await self._neutron.segments(request.spec.networks))
        return request

    async def copy_index(self) -> Index:
        """Return a copy of the index, made between rounds, when it shows only what is committed."""
        copied: asyncio.Future[Index] = asyncio.get_running_loop().create_future()
        self._copying.append(copied)
        self._wake.set()
        return await copied

    async def _answer(self, request: SelectRequest, trace: DecisionTrace) -> Choices:
        try:
            if goes_in_parts(request):
                return await self._decide_in_parts(request, trace)
            return await self._decide(request, trace, [])
        except NoValidHost:
            # A repeated request may find the fleet full of its own earlier claim.
            if request.claimant and (earlier := await self._store.read(request.claimant)):
                trace.repeated = True
                return earlier
            raise

    async def _decide(
        self, request: SelectRequest, trace: DecisionTrace, draft: Choices
    ) -> Choices:
        """Queue a request for a round. If it overruns, draft an answer for a later one."""
        event_loop, drafts = asyncio.get_running_loop(), 0
        waiting = WaitingRequest(request, event_loop.create_future(), trace, draft=draft)
        self._waiting.append(request.project, waiting)
        while True:
            self._wake.set()
            try:
                return await waiting.result
            except Overrun:
                drafts += 1
            if drafts > MAX_DRAFTS:
                raise Unavailable(f"Others took the chosen hosts {MAX_DRAFTS} times in a row.")
            has_slot = goes_in_parts(request)
            slot = contextlib.nullcontext() if has_slot else self._long.slot(request.project)
            async with slot, self._drafting:
                waiting.draft = await self._draft(waiting.request, trace, waiting.draft)
            waiting.result = event_loop.create_future()
            self._waiting.prepend(request.project, waiting)

    async def _decide_in_parts(self, request: SelectRequest, trace: DecisionTrace) -> Choices:
        if self._crowds_others_out(request.project):
            raise Unavailable(_CROWDED)
        async with self._long.slot(request.project):
            async with self._drafting:
                draft = await self._draft(request, trace, [])
            async with self._claiming_parts:
                return await claim_in_parts(self._store, self._decide, request, trace, draft)

    async def _draft(
        self, request: SelectRequest, trace: DecisionTrace, earlier: Choices
    ) -> Choices:
        """Choose hosts on a copy of the index, in slices between which the rounds go on.

        The copy shows only what is committed, so a refusal is final.
        """
        request.check_caller()
        index, query = await self.copy_index(), request.query
        if request.locate:
            query = request.among(await self._store.read(request.locate), index, Counter())
        pace = LimitedPace(self.throttle, request.check_caller)
        choices = await HostSelector(index, self._pipeline, self._random, pace).choose(
            query, request.count, request.alternates, trace, earlier
        )
        return fit_in_message(choices, request, index, self._pipeline.settings)

    @property
    def _has_work(self) -> bool:
        return bool(self._waiting or self._again or self._copying)

    async def _run(self) -> None:
        while self._has_work or not self._stopping:
            if not self._has_work:
                self._wake.clear()
                with contextlib.suppress(TimeoutError):  # wake up to follow the feed when idle
                    async with asyncio.timeout(self._store.liveness.interval):
                        await self._wake.wait()
            own_commit = self._take_own_commit()
            batch = self._next_batch()
            copying, self._copying = self._copying, []
            try:
                if own_commit and batch and all(waiting.is_plain for waiting in batch):
                    self._again = await self._round_after(own_commit, batch)
                    continue
                await self._catch_up()
                for copied in copying:
                    if not copied.done():
                        copied.set_result(self._copier(self.index))
                self._again = await self._round(batch)
            except Exception as error:
                if not isinstance(error, Unavailable):
                    LOG.exception("A round of placements failed. Loading the fleet afresh.")
                    self._selector = HostSelector(Index(), self._pipeline, self._random)
                for waiting in batch:
                    waiting.resolve(error)
                for copied in copying:
                    if not copied.done():
                        copied.set_exception(error)
            for waiting in batch:
                if waiting.request.count >= MAX_ROUND_INSTANCES:
                    self._waiting.put_last(waiting.request.project)  # behind those that came since

    def _take_own_commit(self) -> IndexDelta | None:
        """Return the last round's commit, if the next round may assume that it is the latest."""
        delta, self._own_commit = self._own_commit, None
        if self._again or self._copying or self.stats.feed_seconds > RECENT_SECONDS:
            return None
        return delta if asyncio.get_running_loop().time() < self._next_poll else None

    def _next_batch(self) -> list[WaitingRequest]:
        batch, self._again = self._again, []
        instances = sum(waiting.request.count for waiting in batch)
        while self._waiting and instances < MAX_ROUND_INSTANCES:
            waiting = self._waiting.pop()
            if not waiting.draft and self._crowds_others_out(waiting.request.project):
                waiting.resolve(Unavailable(_CROWDED))
            elif batch and waiting.request.count >= MAX_ROUND_INSTANCES:
                self._waiting.put_back(waiting.request.project, waiting)  # it gets the next round
                break
            else:
                batch.append(waiting)
                instances += waiting.request.count
        return [waiting for waiting in batch if not waiting.result.done()]

    def _crowds_others_out(self, project: str) -> bool:
        """Say whether a project's slow requests take places in the RPC server that others need."""
        long = self._long.users
        if long.get(project, 0) < LONG_BACKLOG:
            return False
        return long[project] + self._waiting.count(project) >= PLACES_FOR_BACKLOGS / len(long)

    async def _catch_up(self) -> None:
        """Apply the feed's changes to the index, and refresh which hosts are silent."""
        delta = await self._store.feed.changes_for(self.index)
        self.stats.feed_revisions = delta.revision - max(self.index.revision, 0)
        self.stats.caught_up_at = time.monotonic()
        if delta.whole:
            self._selector = HostSelector(Index(), self._pipeline, self._random)
        self._selector.apply(delta)
        self.index.expire_pending_claims(self._store.clock())
        now = asyncio.get_running_loop().time()
        if delta.whole or now >= self._next_poll:
            self.index.set_silent(await self._store.liveness.silent())
            self._next_poll = now + self._store.liveness.interval

    async def _round(self, batch: Sequence[WaitingRequest]) -> list[WaitingRequest]:
        """Choose and commit for a batch. Return the requests that need another round."""
        lookups = {w: self._store.read(w.request.locate) for w in batch if w.request.locate}
        located = dict(zip(lookups, await asyncio.gather(*lookups.values()), strict=True))
        chosen = await self._choose(batch, located, has_caught_up=True)
        # A refusal is final only on what is committed, so those go first in the next round.
        return chosen.refused + await self._commit(chosen.claims)

    async def _round_after(
        self, own_commit: IndexDelta, batch: Sequence[WaitingRequest]
    ) -> list[WaitingRequest]:
        """Run a round without reading the feed. It stands only if nobody else has written."""
        self._selector.apply(own_commit)
        chosen = await self._choose(batch, {}, has_caught_up=False)
        if claims := [claim for _, claim in chosen.claims]:
            self._own_commit = await self._optimistic.commit(self.index, claims)
        if self._own_commit is None:
            return chosen.refused + [waiting for waiting, _ in chosen.claims]
        for waiting, claim in chosen.claims:
            waiting.resolve(claim.choices)
        return chosen.refused

    async def _choose(
        self,
        batch: Sequence[WaitingRequest],
        located: Mapping[WaitingRequest, Locations],
        has_caught_up: bool,
    ) -> Round:
        chosen = Round(self._selector, self._pipeline, self._store.clock, has_caught_up)
        await chosen.choose(batch, located)
        for waiting in reversed(chosen.unserved):
            self._waiting.put_back(waiting.request.project, waiting)
        return chosen

    async def _commit(self, claims: Sequence[tuple[WaitingRequest, Claim]]) -> list[WaitingRequest]:
        """Commit claims together, and return those that lost a race."""
        outcomes = await self._write([claim for _, claim in claims]) if claims else []
        lost = []
        for (waiting, claim), outcome in zip(claims, outcomes, strict=True):
            self.stats.lost_claims += isinstance(outcome, ClaimRefused)
            if not isinstance(outcome, ClaimRefused):
                waiting.trace.repeated = isinstance(outcome, list) and outcome is not claim.choices
                waiting.resolve(outcome)
            elif waiting.losses < MAX_LOST_CLAIMS:
                waiting.losses += 1
                waiting.draft = []  # the ledger may know something against it that the index lacks
                if isinstance(outcome, WrongSize):
                    waiting.request = waiting.request.without(outcome.root_uuid, str(outcome))
                lost.append(waiting)
            else:
                waiting.resolve(
                    Unavailable(f"The claim lost {MAX_LOST_CLAIMS} races in a row. {outcome}")
                )
        return lost

    async def _write(self, claims: Sequence[Claim]) -> Sequence[Choices | BaseException]:
        try:
            self._own_commit = await self._optimistic.commit(self.index, claims)
            if self._own_commit:
                return [claim.choices for claim in claims]
        except Unavailable as error:
            return [error] * len(claims)
        writes = [self._store.write(claim) for claim in claims]
        await asyncio.wait(writes[-1:])  # they end in order
        return [write.exception() or write.result() for write in writes]
