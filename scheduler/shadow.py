"""Deciding the calls that a stock scheduler answers, and comparing the two answers.

Each call is decided on a copy of the index from which stock's claim has been taken off again. What
does not agree gets a second look, once both databases have been read afresh. If that differs, the
cloud changed around the call, and it is undecided.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..concurrency import Throttle
from ..objects import read_spec
from ..objects.errors import InvalidRequest, NoValidHost, Unavailable
from ..objects.messages.diagnostics import FailedFilter
from ..objects.messages.shadow import CallOutcome, JudgedCall, ObservedCall, ShadowFinding
from ..providers import Hosts
from ..providers.index.delta import IndexDelta
from ..providers.index.index import Index
from ..providers.provider import Allocations
from ..rpc import Context
from ..store import Store
from .decisions.log import DecisionEntry, DecisionLog
from .decisions.trace import NO_FIT, DecisionTrace
from .diagnostics.scopes import host_name
from .loop import SchedulingLoop
from .pipeline import Pipeline
from .request.query import Query
from .request.select_request import SelectRequest
from .selector import HostSelector

MAX_OPEN_CALLS = 2000
ANSWER_SECONDS = 120  # how long stock's answer is waited for

_UNKNOWN_HOST = FailedFilter("host.unknown", "kilonova knows no compute node with these providers")
_RACE = "The cloud changed while it was being placed, so what stock saw is not known."


@dataclass(eq=False)
class _Case:
    """A call that is not judged yet. Times are from ``time.monotonic``."""

    call: ObservedCall
    received_at: float
    request: SelectRequest | None = None  # None if it is unsupported
    flavor: str | None = None
    seconds: float | None = None  # that our decision took, once it is made
    trace: DecisionTrace = field(default_factory=DecisionTrace)
    refusal: str | None = None
    obstacle: str | None = None  # why we could not decide it
    claims: dict[str, Allocations] = field(default_factory=dict)  # stock's, by instance
    misses: list[tuple[str, Sequence[FailedFilter]]] = field(default_factory=list)  # of its hosts
    recorded: tuple[bool, float] | None = None  # whether Nova says it was placed, and since when
    doubted_at: float | None = None  # when the first look did not agree

    @property
    def is_claimed(self) -> bool:
        return 0 < len(self.claims) == len(self.call.instance_uuids)

    def judged(self, outcome: CallOutcome, reason: str = "") -> JudgedCall:
        call, finding = self.call, None
        if outcome is not CallOutcome.AGREED:
            host, rules = self.misses[0] if self.misses else (None, ())
            ours = self.trace.hosts[0] if self.trace.hosts and not self.refusal else None
            finding = ShadowFinding(
                call.at,
                call.request_id,
                call.instance_uuids,
                self.flavor,
                reason,
                host,
                ours,
                rules,
            )
        return JudgedCall(call.at, outcome, self.seconds, finding)


class Judge:
    """Holds each call until stock's answer to it is known, and then gives its outcome."""

    def __init__(
        self, store: Store, pipeline: Pipeline, loop: SchedulingLoop, decision_log: DecisionLog
    ) -> None:
        self._store, self._pipeline, self._loop = store, pipeline, loop
        self._decision_log = decision_log
        self._random = np.random.default_rng()
        self._cases: list[_Case] = []
        self._latest: dict[str, _Case] = {}  # by instance

    def add(self, call: ObservedCall) -> bool:
        """Take a call, unless too many are waiting."""
        if len(self._cases) >= MAX_OPEN_CALLS:
            return False
        self._cases.append(case := _Case(call, time.monotonic()))
        self._latest.update(dict.fromkeys(call.instance_uuids, case))
        return True

    def unanswered(self) -> list[ObservedCall]:
        """Return the calls that have no claim yet, and of which Nova's records say nothing."""
        cases = (case for case in self._cases if case.seconds is not None)
        return [case.call for case in cases if not (case.recorded or case.is_claimed)]

    def answer(self, request_id: str, instance_uuid: str, placed: bool) -> None:
        """Note what Nova's records say of a request. Of several calls, that is about the last."""
        for case in reversed(self._cases):
            if case.call.request_id == request_id and instance_uuid in case.call.instance_uuids:
                case.recorded = case.recorded or (placed, time.monotonic())
                return

    def abandon(self) -> list[JudgedCall]:
        """Give up on every call that is waiting."""
        cases, self._cases, self._latest = self._cases, [], {}
        reason = "The shadow stopped before it was judged."
        return [case.judged(CallOutcome.UNDECIDED, reason) for case in cases]

    async def review(
        self, claims: Mapping[str, Allocations], polled_at: float, mirrored_at: float
    ) -> list[JudgedCall]:
        """Take the claims that one poll of Placement has stored, and return the new outcomes.

        The two times are when the store's copies of Placement and of Nova began to be read.
        """
        cases = list(self._cases)
        fresh: dict[_Case, dict[str, Allocations]] = {}
        for uuid, claim in claims.items():
            if (case := self._latest.get(uuid)) and uuid not in case.claims:
                fresh.setdefault(case, {})[uuid] = claim
        # A call that came during the poll waits for the next, which shows all that preceded it.
        due = [c for c in cases if c in fresh or (c.seconds is None and c.received_at < polled_at)]
        if due:
            await self._first_look(due, fresh)
        ended = {}
        for case in cases:
            if judged := await self._outcome(case, polled_at, mirrored_at):
                ended[case] = judged
        if ended:
            self._cases = [case for case in self._cases if case not in ended]
            self._latest = {uuid: c for uuid, c in self._latest.items() if c not in ended}
        return list(ended.values())

    async def _first_look(
        self, cases: Sequence[_Case], fresh: Mapping[_Case, Mapping[str, Allocations]]
    ) -> None:
        """Go through calls in their order, on an index that has only the earlier ones' claims."""
        selector = await self._selector(claim for new in fresh.values() for claim in new.values())
        later, throttle = {uuid for new in fresh.values() for uuid in new}, Throttle()
        for case in cases:
            await throttle()
            if case.seconds is None:
                await self._decide(case, selector, later)
            for uuid, claim in fresh.get(case, {}).items():
                case.misses += await self._check(case, selector, claim, case.claims.values(), later)
                case.claims[uuid] = claim
                later.discard(uuid)

    async def _outcome(
        self, case: _Case, polled_at: float, mirrored_at: float
    ) -> JudgedCall | None:
        if case.obstacle:
            return case.judged(CallOutcome.UNDECIDED, case.obstacle)
        if case.doubted_at is not None:
            is_fresh = min(polled_at, mirrored_at) > case.doubted_at
            return await self._second_look(case) if is_fresh else None
        if case.seconds is None:
            return None
        placed = None
        if case.is_claimed:
            placed = True
        elif case.recorded and case.recorded[1] < polled_at:  # so any claim has been seen
            is_rebuild = case.request is None or case.request.query.rebuild
            placed = case.recorded[0] if is_rebuild or not case.recorded[0] else None
        if placed is None and polled_at < case.received_at + ANSWER_SECONDS:
            return None

        if placed is False and case.refusal:
            return case.judged(CallOutcome.AGREED)
        if case.request is None:
            return case.judged(CallOutcome.UNSUPPORTED, case.refusal or "")
        if placed is None:
            reason = f"Neither a claim nor a refusal of stock's was seen in {ANSWER_SECONDS} s."
            return case.judged(CallOutcome.UNDECIDED, reason)
        if placed and not (case.refusal or case.misses):
            return case.judged(CallOutcome.AGREED)
        if not placed:  # stock has taken back whatever it claimed
            case.claims, case.misses, case.recorded = {}, [], (False, polled_at)
        case.doubted_at = time.monotonic()
        return None

    async def _second_look(self, case: _Case) -> JudgedCall:
        assert case.request is not None
        selector = await self._selector(case.claims.values())
        if case.is_claimed:
            claims, failed = list(case.claims.values()), set()
            for number, claim in enumerate(claims):
                for host, rules in await self._check(case, selector, claim, claims[:number], ()):
                    failed |= {(host, rule.code) for rule in rules}
            lasting = [(h, [r for r in rules if (h, r.code) in failed]) for h, rules in case.misses]
            if not any(rules for _, rules in lasting):
                return case.judged(CallOutcome.UNDECIDED, _RACE)
            case.misses = [(host, rules) for host, rules in lasting if rules]
            reason = case.refusal or "Another host passes every rule."
            return case.judged(CallOutcome.DISAGREED, reason)

        refusal = await self._choose(case.request, selector, (), DecisionTrace())
        if (refusal is None) != (case.refusal is None):
            return case.judged(CallOutcome.UNDECIDED, _RACE)
        if refusal:  # a rebuild, which stock allowed
            return case.judged(CallOutcome.DISAGREED, refusal)
        assert case.trace.funnel is not None
        passing = f"{case.trace.funnel.left:,} of {case.trace.funnel.hosts:,}"
        return case.judged(CallOutcome.REFUSED_BY_STOCK, f"Hosts that pass every rule: {passing}.")

    async def _decide(self, case: _Case, selector: HostSelector, later: Collection[str]) -> None:
        call, began = case.call, time.perf_counter()
        try:
            spec = read_spec(call.spec)
            case.flavor = spec.flavor.name and spec.flavor.name[:255]
            request = SelectRequest.read(Context(), spec, list(call.instance_uuids), alternates=0)
            self._pipeline.devices(request.query)
            request = await self._loop.with_segments(request)
        except Unavailable as error:
            case.obstacle = str(error)
            return
        except (NoValidHost, InvalidRequest) as error:
            case.refusal = str(error).removeprefix(NoValidHost.PREFIX)
            case.trace = DecisionTrace.of_unsupported(int(selector.index.is_node.sum()))
        else:
            case.request = request
            case.refusal = await self._choose(request, selector, later, case.trace)
        case.seconds = time.perf_counter() - began
        servers = call.instance_uuids
        self._decision_log.add(
            DecisionEntry(
                call.at,
                call.request_id,
                servers,
                case.flavor,
                len(servers),
                case.refusal,
                case.trace,
            )
        )

    async def _choose(
        self,
        request: SelectRequest,
        selector: HostSelector,
        later: Collection[str],
        trace: DecisionTrace,
    ) -> str | None:
        """Choose hosts without keeping them. Return the reason if the request is refused."""
        query = await self._query(request, selector.index, Counter(), later)
        try:
            await selector.choose(query, request.count, 0, trace)
        except (NoValidHost, InvalidRequest) as error:
            return str(error).removeprefix(NoValidHost.PREFIX)
        finally:
            selector.index.release()
        return None

    async def _check(
        self,
        case: _Case,
        selector: HostSelector,
        claim: Allocations,
        earlier: Iterable[Allocations],
        later: Collection[str],
    ) -> list[tuple[str, Sequence[FailedFilter]]]:
        """Return the host of a claim with its failed rules, if it has any. Then count the claim."""
        index, misses = selector.index, list[tuple[str, Sequence[FailedFilter]]]()
        if (root_uuid := _node_of(index, claim)) is None:
            misses.append((min(claim), [_UNKNOWN_HOST]))
        elif case.request:
            hosts = (index.host_of(_node_of(index, other) or "") for other in earlier)
            siblings = Counter(host.uuid for host in hosts if host) if case.request.locate else None
            query = await self._query(case.request, index, siblings or Counter(), later)
            if failed := await _failed_rules(selector, query, root_uuid):
                misses.append((host_name(index, index.rows[root_uuid]), failed))
        _count(index, claim, +1)
        return misses

    async def _query(
        self, request: SelectRequest, index: Index, siblings: Counter[str], later: Collection[str]
    ) -> Query:
        """Return a query with its neighbours, leaving out the instances that came ``later``."""
        if (locate := request.locate) is None:
            return request.query
        unplaced = set(locate.group.members if locate.group else ()).intersection(later)
        found = await self._store.read(replace(locate, own=(*locate.own, *unplaced)))
        return request.among(found, index, siblings)

    async def _selector(self, without: Iterable[Allocations]) -> HostSelector:
        """Return a selector on a private copy of the index, with some claims taken off."""
        index = await self._loop.copy_index()
        for claim in without:
            _count(index, claim, -1)
        return HostSelector(index, self._pipeline, self._random)


async def _failed_rules(selector: HostSelector, query: Query, root_uuid: str) -> list[FailedFilter]:
    """Return every rule that a node fails, with its figures."""
    row = selector.index.rows[root_uuid]
    try:
        failed = [rule for rule, passing in selector.ranking(query).verdicts() if not passing[row]]
        if not failed and await selector.fit(root_uuid, query) is None:
            return [FailedFilter(*NO_FIT)]
    except (NoValidHost, InvalidRequest) as error:
        return [FailedFilter("request.refused", str(error))]
    node = Hosts(selector.index, np.array([row]))
    return [FailedFilter(rule.reason.code, rule.miss(node, query)) for rule in failed]


def _node_of(index: Index, claim: Allocations) -> str | None:
    """Return the UUID of the compute node that a claim is on."""
    providers = (index.forest.providers[uuid] for uuid in claim if index.host_of(uuid))
    node = min(providers, key=lambda provider: provider.is_pool, default=None)
    return node.root_uuid if node else None


def _count(index: Index, claim: Allocations, sign: int) -> None:
    """Add a claim to a private index's usage, or with a ``sign`` of -1 take it off."""
    root_uuid = _node_of(index, claim)
    usages = [
        index.forest.usage(uuid).plus(claim.get(uuid, {}), sign, sign * (uuid == root_uuid))
        for uuid in {*claim, root_uuid}
        if uuid
    ]
    index.apply(IndexDelta(index.revision, usages=usages))
