"""Choosing hosts for the requests of one round, each of which sees the picks before it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from ..objects.errors import NoValidHost
from ..store.allocations.claims import Choices, Claim, Locations
from .decisions.trace import DecisionTrace
from .pace import HardSearch, Overrun, RoundPace
from .pipeline import Pipeline
from .reply import fit_in_message
from .request.query import Query
from .request.select_request import SelectRequest
from .selector import HostSelector

ROUND_SECONDS = 0.1  # a round begins no further request after it has been choosing for this long
FEWEST_TOGETHER = 12  # equal requests. For fewer, choosing together saves nothing


@dataclass(slots=True, eq=False)
class WaitingRequest:
    """A queued request, with the future on which its caller waits."""

    request: SelectRequest
    result: asyncio.Future[Choices]
    trace: DecisionTrace
    losses: int = 0
    draft: Choices = field(default_factory=list)

    @property
    def is_plain(self) -> bool:
        """Whether it claims for one instance, wherever other servers are, and has no draft."""
        request = self.request
        return bool(request.count == 1 and request.claimant and not (request.locate or self.draft))

    def resolve(self, outcome: Choices | BaseException) -> None:
        if self.result.done():
            return
        if isinstance(outcome, BaseException):
            self.result.set_exception(outcome)
        else:
            self.result.set_result(outcome)


class Round:
    """Resolves the requests that claim nothing, and sorts the others into three lists."""

    def __init__(
        self,
        selector: HostSelector,
        pipeline: Pipeline,
        clock: Callable[[], float],
        has_caught_up: bool,
    ) -> None:
        self._has_caught_up = has_caught_up
        self._selector, self._index = selector, selector.index
        self._pipeline, self._clock = pipeline, clock
        self._chosen: dict[WaitingRequest, Choices] = {}  # before their turn, with an equal request
        self._members: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)  # by group, host
        self.claims: list[tuple[WaitingRequest, Claim]] = []
        self.refused: list[WaitingRequest] = []  # on an index that may not be what is committed
        self.unserved: list[WaitingRequest] = []  # the time was up before their turn

    async def choose(
        self, batch: Sequence[WaitingRequest], located: Mapping[WaitingRequest, Locations]
    ) -> None:
        """Serve requests in order. At the end, the index again shows only what is committed."""
        equals = self._equals(batch) if len(batch) >= FEWEST_TOGETHER else {}
        ends = self._clock() + ROUND_SECONDS
        overran: set[str] = set()  # these projects have had their share of the round
        try:
            for served, waiting in enumerate(batch):
                is_late = waiting.request.project in overran or self._clock() > ends
                if served and is_late and waiting not in self._chosen:
                    self.unserved.append(waiting)
                    continue
                try:
                    if waiting in equals:
                        await self._choose_together(equals[waiting])
                    await self._serve(waiting, located.get(waiting))
                except Exception as error:
                    if isinstance(error, Overrun):
                        overran.add(waiting.request.project)
                    if isinstance(error, NoValidHost) and (self.claims or not self._has_caught_up):
                        self.refused.append(waiting)
                    else:
                        waiting.resolve(error)
        finally:
            self._index.release()

    def _equals(
        self, batch: Sequence[WaitingRequest]
    ) -> dict[WaitingRequest, list[WaitingRequest]]:
        """Return the requests that hosts can be chosen for together, under the first of them."""
        kinds: defaultdict[Hashable, list[WaitingRequest]] = defaultdict(list)
        for waiting in batch:
            if waiting.is_plain:
                request = waiting.request
                kinds[self._pipeline.keyed(request.query), request.alternates].append(waiting)
        return {kind[0]: kind for kind in kinds.values() if len(kind) >= FEWEST_TOGETHER}

    async def _choose_together(self, equals: Sequence[WaitingRequest]) -> None:
        """Choose hosts for the first of some equal requests, as far as that is quick."""
        request, mark = equals[0].request, self._index.held
        self._selector.pace = RoundPace(self._clock)
        traces = [waiting.trace for waiting in equals]
        try:
            chosen = await self._selector.choose_together(request.query, request.alternates, traces)
        except BaseException as error:
            self._index.release(mark)
            # Only a run that was too long as a whole is worth trying one request at a time.
            if isinstance(error, HardSearch) or not isinstance(error, Overrun):
                raise
        else:
            self._chosen |= {w: [choices] for w, choices in zip(equals, chosen, strict=False)}

    async def _serve(self, waiting: WaitingRequest, found: Locations | None) -> None:
        request = waiting.request
        query = request.query
        if found and request.locate:
            group = request.locate.group
            query = request.among(
                found, self._index, self._members[group and (group.uuid or group)]
            )
        choices = self._chosen.get(waiting) or await self._choose_alone(waiting, query)
        if request.claimant is None:
            waiting.resolve(choices)
            return
        if group := query.group:
            hosts = (self._index.host_of(each[0].root_uuid) for each in choices)
            self._members[group.uuid or group].update(host.uuid for host in hosts if host)
        listed = query.neighbours.listed if query.neighbours else frozenset()
        guest = self._pipeline.pending_claim(request.query)
        self.claims.append((waiting, Claim(request.claimant, choices, group, listed, guest)))

    async def _choose_alone(self, waiting: WaitingRequest, query: Query) -> Choices:
        """Choose hosts. Picks that will be claimed stay held, for the rest of the round to see."""
        request, index, mark = waiting.request, self._index, self._index.held
        request.check_caller()
        self._selector.pace = RoundPace(self._clock)
        try:
            choices = await self._selector.choose(
                query, request.count, request.alternates, waiting.trace, waiting.draft
            )
            if choices != waiting.draft:  # which has been fitted already
                choices = fit_in_message(choices, request, index, self._pipeline.settings)
        except Exception:
            index.release(mark)
            raise
        if request.claimant is None:
            index.release(mark)
        return choices
