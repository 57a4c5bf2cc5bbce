"""The scheduler's one loop: catch up, choose for all who wait, commit together, answer."""

import asyncio
import contextlib
import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..objects.errors import ClaimRefused, NoValidHost, Unavailable
from ..providers.index.index import Index
from ..store import Store
from ..store.allocations.claims import Choices, Claim, Locations
from ..store.allocations.ledger import WrongSize
from .decisions.trace import DecisionTrace
from .pipeline import Pipeline
from .reply import within_a_message
from .request.query import Query
from .request.select_request import SelectRequest
from .selector import HostSelector


@dataclass(slots=True)
class SchedulerStats:
    placements: int = 0  # requests, however many instances each had
    refusals: Counter[str] = field(default_factory=Counter)  # by the first reason's code
    lost_claims: int = 0
    errors: int = 0
    feed_revisions: int = 0  # how far behind the index was when it last caught up
    caught_up_at: float = field(default_factory=time.monotonic)

    @property
    def feed_seconds(self) -> float:
        """How long ago the index last caught up."""
        return time.monotonic() - self.caught_up_at


LOG = logging.getLogger(__name__)

MAX_IN_A_ROUND = 256  # instances, though one request may have more
MAX_LOSSES = 200


@dataclass(slots=True)
class _Waiting:
    order: SelectRequest
    answer: asyncio.Future[Choices]
    account: DecisionTrace
    losses: int = 0

    def settle(self, outcome: Choices | BaseException) -> None:
        if self.answer.done():
            return
        if isinstance(outcome, BaseException):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class SchedulingLoop:
    """Runs while entered. Only its own task changes the index."""

    def __init__(self, store: Store, pipeline: Pipeline, seed: int | None = None) -> None:
        self._store = store
        self._pipeline = pipeline
        self._random = np.random.default_rng(seed)
        self._chooser = HostSelector(Index(), pipeline, self._random)
        self._waiting: deque[_Waiting] = deque()
        self._copying: list[tuple[Callable[[Index], Index], asyncio.Future[Index]]] = []
        self._wake = asyncio.Event()
        self._next_poll = 0.0
        self._stopping = False
        self.tally = SchedulerStats()
        # Given the seconds that each request took, whatever its outcome.
        self.on_latency: Callable[[float], None] | None = None

    @property
    def index(self) -> Index:
        return self._chooser.index

    async def __aenter__(self) -> Self:
        await self._catch_up()
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._stopping = True
        self._wake.set()
        await self._task

    async def place(self, order: SelectRequest, account: DecisionTrace | None = None) -> Choices:
        """Return each instance's choices, once the first of each is durably claimed.

        ``account`` is left with the grounds for the answer, or for the refusal.
        """
        began, account = time.perf_counter(), account or DecisionTrace()
        try:
            choices = await self._answer(order, account)
        except NoValidHost:
            self.tally.refusals[account.first_reason] += 1
            raise
        except Exception:
            self.tally.errors += 1
            raise
        finally:
            if self.on_latency:
                self.on_latency(time.perf_counter() - began)
        self.tally.placements += 1
        return choices

    async def copy_index(self, copier: Callable[[Index], Index]) -> Index:
        """Have the index copied between rounds, when it shows just what is committed."""
        copied: asyncio.Future[Index] = asyncio.get_running_loop().create_future()
        self._copying.append((copier, copied))
        self._wake.set()
        return await copied

    async def _answer(self, order: SelectRequest, account: DecisionTrace) -> Choices:
        waiting = _Waiting(order, asyncio.get_running_loop().create_future(), account)
        self._waiting.append(waiting)
        self._wake.set()
        try:
            return await waiting.answer
        except NoValidHost:
            # A repeated request may find the fleet full of its own earlier claim.
            if order.claimant and (earlier := await self._store.read(order.claimant)):
                account.repeated = True
                return earlier
            raise

    async def _run(self) -> None:
        while self._waiting or self._copying or not self._stopping:
            if not (self._waiting or self._copying):
                self._wake.clear()
                with contextlib.suppress(TimeoutError):  # an idle index keeps up too
                    async with asyncio.timeout(self._store.liveness.interval):
                        await self._wake.wait()
            batch = self._next_batch()
            copying, self._copying = self._copying, []
            try:
                await self._catch_up()
                for copier, copied in copying:
                    if not copied.done():
                        copied.set_result(copier(self.index))
                self._waiting.extendleft(reversed(await self._round(batch)))
            except Exception as error:
                if not isinstance(error, Unavailable):
                    LOG.exception("A round of placements failed. Loading the fleet afresh.")
                    self._chooser = HostSelector(Index(), self._pipeline, self._random)
                for waiting in batch:
                    waiting.settle(error)
                for _, copied in copying:
                    if not copied.done():
                        copied.set_exception(error)

    def _next_batch(self) -> list[_Waiting]:
        batch, instances = [], 0
        while self._waiting and instances < MAX_IN_A_ROUND:
            batch.append(self._waiting.popleft())
            instances += batch[-1].order.count
        return [waiting for waiting in batch if not waiting.answer.done()]

    async def _catch_up(self) -> None:
        delta = await self._store.feed.changes_since(self.index.revision)
        self.tally.feed_revisions = delta.revision - max(self.index.revision, 0)
        self.tally.caught_up_at = time.monotonic()
        if delta.whole:
            self._chooser = HostSelector(Index(), self._pipeline, self._random)
        self.index.apply(delta)
        self.index.expire_arrivals(self._store.clock())
        now = asyncio.get_running_loop().time()
        if delta.whole or now >= self._next_poll:
            self.index.set_silent(await self._store.liveness.silent())
            self._next_poll = now + self._store.liveness.interval

    async def _round(self, batch: Sequence[_Waiting]) -> list[_Waiting]:
        """Settle what can be settled, and return those that must go again."""
        lookups = [self._store.read(w.order.locate) for w in batch if w.order.locate]
        found = iter(await asyncio.gather(*lookups))
        pending: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
        claims: list[tuple[_Waiting, Claim]] = []
        again: list[_Waiting] = []
        try:
            for waiting in batch:
                order = waiting.order
                others = next(found) if order.locate else None
                try:
                    choices = await self._choose(waiting, others, pending)
                except Exception as error:
                    # A refusal is final only on what is committed: the picks before it may be lost.
                    if claims and isinstance(error, NoValidHost):
                        again.append(waiting)
                    else:
                        waiting.settle(error)
                    continue
                guest = self._pipeline.arrival(order.query)
                if order.claimant is None:
                    waiting.settle(choices)
                elif others and order.locate:
                    group, listed = order.locate.group, order.listed_hosts(others, self.index)
                    claims.append((waiting, Claim(order.claimant, choices, group, listed, guest)))
                else:
                    claims.append((waiting, Claim(order.claimant, choices, guest=guest)))
        finally:
            self.index.release()  # the next round reads what was committed, from the feed
        return again + await self._commit(claims)

    async def _choose(
        self,
        waiting: _Waiting,
        found: Locations | None,
        pending: defaultdict[Hashable, Counter[str]],
    ) -> Choices:
        """Choose hosts. Picks that will be claimed stay held, for the rest of the round to see."""
        order, index, mark = waiting.order, self.index, self.index.held
        query: Query = order.query
        if found and order.locate:
            group = order.locate.group
            siblings = pending[group and (group.uuid or group)]
            query = order.among(found, index, siblings)
        try:
            choices = await self._chooser.choose(
                query, order.count, order.alternates, waiting.account
            )
            choices = within_a_message(choices, order, index, self._pipeline.settings)
        except Exception:
            index.release(mark)
            raise
        if order.claimant is None:
            index.release(mark)
        elif query.group:
            siblings.update(host.uuid for c in choices if (host := index.host_of(c[0].root_uuid)))
        return choices

    async def _commit(self, claims: Sequence[tuple[_Waiting, Claim]]) -> list[_Waiting]:
        """Commit claims together, and return those that lost a race."""
        writes = [self._store.write(claim) for _, claim in claims]
        outcomes = await asyncio.gather(*writes, return_exceptions=True)
        lost = []
        for (waiting, claim), outcome in zip(claims, outcomes, strict=True):
            self.tally.lost_claims += isinstance(outcome, ClaimRefused)
            if not isinstance(outcome, ClaimRefused):
                waiting.account.repeated = (
                    isinstance(outcome, list) and outcome is not claim.choices
                )
                waiting.settle(outcome)
            elif waiting.losses < MAX_LOSSES:
                waiting.losses += 1
                if isinstance(outcome, WrongSize):
                    waiting.order = waiting.order.without(outcome.root_uuid, str(outcome))
                lost.append(waiting)
            else:
                waiting.settle(
                    Unavailable(f"The claim lost {MAX_LOSSES} races in a row. {outcome}")
                )
        return lost
