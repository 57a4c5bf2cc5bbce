"""Where the servers of some hosts would go, if those hosts were emptied."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import orjson

from ...objects import read_spec
from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.messages.diagnostics import DrainPlan, PlannedMove, ServerName, Stuck
from ...objects.messages.servers import MoveKind, Status
from ...objects.spec_view import DestinationView
from ...providers import Hosts, Mask
from ...providers.host import Host
from ...providers.index.forest import Forest
from ...providers.provider import Allocations
from ...providers.request.model import Candidate, ResourceGroup
from ...providers.server_group import AFFINITY
from ...rpc import Context
from ...store import Store
from ...store.allocations.claims import Locations
from ...store.queries.consumers import HostConsumer, consumers_on, hosts_with_agents
from ...store.records import Step
from ..decisions.trace import UNSUPPORTED, DecisionTrace
from ..filters.base import Filter, Reason
from ..request.query import Query
from ..request.select_request import SelectRequest
from .sandbox import Sandbox
from .scopes import Scopes, rows_named


class NotDrained(Filter):
    reason = Reason("host.draining", "the host is being drained")
    names_hosts = True

    def __init__(self, host_uuids: frozenset[str]) -> None:
        self.host_uuids = host_uuids

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        key = (NotDrained, self.host_uuids)
        return hosts.remembered(key, lambda every: ~every.on_hosts(self.host_uuids))


class TakesMove(Filter):
    def __init__(self, kind: MoveKind) -> None:
        self.kind = kind
        self.reason = Reason("move.unsupported", f"the host's driver does no {kind}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.where(lambda host: self.kind in host.hypervisor.moves, (TakesMove, self.kind))


def keeping_pools(forest: Forest, query: Query, held: Allocations) -> tuple[Query, set[str]]:
    """Ask for a host that reaches a server's pools, and for none of what it has on them.

    Also return the resource classes that then stay where they are.
    """
    request, totals, kept = query.resources, query.resources.totals(), {}
    loose = next((demand for demand in request.demands if not demand.suffix), ResourceGroup())
    for name, amount in loose.resources:
        pools = [forest.pools[u] for u in held if u in forest.pools and name in held[u]]
        is_whole = len(pools) == 1 and amount == totals[name] == held[pools[0].uuid][name]
        if is_whole and pools[0].aggregates and loose.traits.forbidden.isdisjoint(pools[0].traits):
            kept[name] = pools[0]
    if not kept or kept.keys() == totals.keys():
        return query, set()

    supplied = frozenset().union(*(pool.traits for pool in kept.values()))
    required = tuple(any_of for any_of in loose.traits.required if supplied.isdisjoint(any_of))
    rest = replace(
        loose,
        resources=tuple(each for each in loose.resources if each[0] not in kept),
        traits=replace(loose.traits, required=required),
    )
    demands = tuple(rest if demand is loose else demand for demand in request.demands)
    reaching = tuple(dict.fromkeys(pool.aggregates for pool in kept.values()))
    return replace(
        query,
        resources=replace(request, demands=demands),
        destination=DestinationView(None, None, None, False, reaching, frozenset()),
    ), set(kept)


MAX_SERVERS = 20_000


class _Cannot(Exception):
    def __init__(self, code: str, reason: str) -> None:
        self.code, self.reason = code, reason


@dataclass(frozen=True)
class _Mover:
    tenant: HostConsumer
    source: Host
    kinds: Sequence[MoveKind]  # the best first
    order: SelectRequest

    @property
    def urgency(self) -> tuple[object, ...]:
        """Those with the fewest hosts to choose from go first: the constrained, then the large."""
        query = self.order.query
        totals, demands = query.resources.totals(), query.resources.demands
        constraints = len(totals) + sum(len(d.traits.required) for d in demands) + bool(query.zone)
        sizes = totals.get("MEMORY_MB", 0), totals.get("VCPU", 0)
        return -constraints, -bool(self.order.locate), -sizes[0], -sizes[1], self.tenant.uuid


async def drain(
    sandbox: Sandbox,
    store: Store,
    hosts: Sequence[str],
    zones: Sequence[str],
    groups: Sequence[str],
) -> DrainPlan:
    """``groups`` are aggregates."""
    index, layout = sandbox.index, Scopes.of(sandbox)
    rows = [row for name in zones for row in layout.zone(name).tolist()]
    rows += [row for name in groups for row in layout.aggregate(index, name).tolist()]
    for name in hosts:
        await sandbox.pace()
        rows += rows_named(index, name, or_node=False)
    if (servers := int(index.consumers[list(set(rows))].sum())) > MAX_SERVERS:
        raise InvalidRequest(
            f"These hosts have {servers} servers, and one plan takes {MAX_SERVERS}. Drain fewer."
        )
    return await _Planner(sandbox, store, set(rows)).plan()


class _Planner:
    def __init__(self, sandbox: Sandbox, store: Store, rows: set[int]) -> None:
        self._bench, self._index, self._store = sandbox, sandbox.index, store
        self._up = Scopes.of(sandbox).up
        self._sources = {  # by the providers of their trees. What is on a pool stays there
            uuid: host
            for root_uuid in (sandbox.index.roots[row] for row in rows)
            if (host := sandbox.index.host_of(root_uuid))
            for uuid, member in sandbox.index.forest.trees[root_uuid].items()
            if uuid == root_uuid or not member.is_pool
        }
        self._drained = frozenset(host.uuid for host in self._sources.values())
        self._choosers = {
            kind: sandbox.at_leisure(NotDrained(self._drained), TakesMove(kind)).chooser()
            for kind in MoveKind
        }
        self._shifts: defaultdict[object, Counter[str]] = defaultdict(Counter)  # by group
        self._moved: dict[str, set[str]] = {}  # each server's new host

    async def plan(self) -> DrainPlan:
        registered = await hosts_with_agents(self._store, self._drained)
        movers, stuck = [], []
        for tenant in await consumers_on(self._store, self._sources):
            await self._bench.pace()
            source = self._sources[tenant.provider_uuid]
            try:
                order = self._order(tenant)
                movers.append(_Mover(tenant, source, self._kinds(tenant, registered), order))
            except _Cannot as why:
                stuck.append(Stuck(_name(tenant), source.name, why.code, why.reason))

        movers.sort(key=lambda mover: mover.urgency)
        lookups = [self._store.read(m.order.locate) for m in movers if m.order.locate]
        found = iter(await asyncio.gather(*lookups))
        moves, left = await self._move_all(
            [(mover, next(found) if mover.order.locate else None) for mover in movers]
        )
        stuck += left
        stuck.sort(key=lambda each: (each.source, each.server.name or "", each.server.uuid))
        return DrainPlan(sorted(self._index.hosts[u].name for u in self._drained), moves, stuck)

    async def _move_all(
        self, movers: Sequence[tuple[_Mover, Locations | None]]
    ) -> tuple[list[PlannedMove], list[Stuck]]:
        """A server that must be with another is tried again once that one has a place."""
        moves: list[PlannedMove] = []
        stuck: dict[str, Stuck] = {}
        waiting = movers
        while waiting:
            placed = set()
            for mover, found in waiting:
                uuid = mover.tenant.uuid
                try:
                    moves.append(await self._move(mover, found))
                except _Cannot as why:
                    stuck[uuid] = Stuck(
                        _name(mover.tenant), mover.source.name, why.code, why.reason
                    )
                else:
                    placed.add(uuid)
                    stuck.pop(uuid, None)
            waiting = [
                (mover, found)
                for mover, found in movers
                if mover.tenant.uuid in stuck and found and not placed.isdisjoint(found.instances)
            ]
        return moves, list(stuck.values())

    def _order(self, tenant: HostConsumer) -> SelectRequest:
        if tenant.server is None:
            raise _Cannot("server.foreign", "It holds allocations, but is no server of kilonova's.")
        if tenant.operation and tenant.operation.step is not Step.WAIT:
            raise _Cannot("server.busy", f"Work on it is under way ({tenant.server.status}).")
        if move := tenant.migration:
            if move.destination and not self._is_up(move.destination.node_uuid):
                raise _Cannot(  # to confirm it would destroy the only copy that can run
                    "resize.unconfirmed",
                    f"It has moved to {move.destination.host}, which is down. Revert the move, or "
                    "confirm it and evacuate the server.",
                )
            if move.kind is MoveKind.COLD and move.source.host_uuid in self._drained:
                raise _Cannot("move.unconfirmed", "It has moved away, and waits to be confirmed.")
            raise _Cannot("resize.unconfirmed", "Its resize waits to be confirmed or reverted.")
        try:
            spec = read_spec(orjson.loads(tenant.server.request_spec))
            spec = replace(spec, group=spec.group and replace(spec.group, hosts=()))
            return SelectRequest.read(Context(), spec, [tenant.uuid], alternates=0)
        except (NoValidHost, InvalidRequest) as error:
            raise _Cannot(UNSUPPORTED.code, str(error).removeprefix(NoValidHost.PREFIX)) from None

    def _kinds(self, tenant: HostConsumer, registered: set[str]) -> list[MoveKind]:
        source = self._sources[tenant.provider_uuid]
        wanted = [MoveKind.LIVE, MoveKind.COLD]
        if not self._is_up(self._index.forest.providers[tenant.provider_uuid].root_uuid):
            wanted = [MoveKind.EVACUATION]
            if source.uuid not in registered:  # nothing is known against its driver
                return wanted
        elif tenant.server and tenant.server.status is Status.ERROR:
            wanted = [MoveKind.COLD]
        if kinds := [kind for kind in wanted if kind in source.hypervisor.moves]:
            return kinds
        raise _Cannot("move.unsupported", f"Its host's driver does no {' or '.join(wanted)}.")

    def _is_up(self, node_uuid: str) -> bool:
        return node_uuid in self._index.rows and bool(self._up[self._index.rows[node_uuid]])

    async def _move(self, mover: _Mover, found: Locations | None) -> PlannedMove:
        query, account, reason = self._query(mover, found), DecisionTrace(), ""
        for kind, attempt, kept in self._attempts(mover, query):
            await self._bench.pace()
            try:
                [[pick]] = await self._choosers[kind].choose(attempt, 1, 0, account)
            except NoValidHost as refusal:
                reason = refusal.reason
            except InvalidRequest as error:
                raise _Cannot(UNSUPPORTED.code, str(error)) from None
            else:
                destination = self._book(mover, query, pick, kept)
                return PlannedMove(_name(mover.tenant), kind, mover.source.name, destination.name)
        nearest = account.remedies[0].codes[0] if account.remedies else account.first_reason
        raise _Cannot(nearest, reason)

    def _query(self, mover: _Mover, found: Locations | None) -> Query:
        """Return the server's constraints, with its neighbours where the plan has put them."""
        order = mover.order
        if found is None or order.locate is None:
            return order.query
        instances = {uuid: self._moved.get(uuid, at) for uuid, at in found.instances.items()}
        shift = self._shifts[order.locate.group]
        query = order.among(Locations(found.members, instances), self._index, shift)
        group, members = query.group, query.neighbours.members if query.neighbours else ()
        if group and group.policy == AFFINITY and members and self._drained.issuperset(members):
            raise _Cannot(
                "group.affinity",
                "Other servers of its affinity group are on the host. Servers move one at a time, "
                "so the first to go would break the policy. Deleting the group frees them.",
            )
        return query

    def _attempts(self, mover: _Mover, query: Query) -> Iterator[tuple[MoveKind, Query, set[str]]]:
        """As in a real move, hosts that reach the server's pools come first."""
        sharing, kept = keeping_pools(self._index.forest, query, mover.tenant.allocations)
        for kind in mover.kinds:
            if kept:
                yield kind, sharing, kept
            yield kind, query, set()

    def _book(self, mover: _Mover, query: Query, pick: Candidate, kept: set[str]) -> Host:
        index, destination = self._index, self._index.host_of(pick.root_uuid)
        assert destination is not None
        for uuid, held in mover.tenant.allocations.items():
            if pool := index.forest.pools.get(uuid):
                freed = {name: -amount for name, amount in held.items() if name not in kept}
                if freed:
                    index.hold(pool.root_uuid, {uuid: freed})
        index.settle()
        self._moved[mover.tenant.uuid] = {destination.uuid}
        self._shifts[query.group].update({mover.source.uuid: -1, destination.uuid: 1})
        return destination


def _name(tenant: HostConsumer) -> ServerName:
    return ServerName(tenant.uuid, tenant.server.name if tenant.server else None)
