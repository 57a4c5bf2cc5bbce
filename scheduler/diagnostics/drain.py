"""Planning where the servers of some hosts would go, if those hosts were emptied.

The planner moves one server at a time in a sandbox, through the real pipeline with two more
filters. Nothing is claimed or moved.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import orjson

from ...objects import read_spec
from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.messages.diagnostics import DrainPlan, PlannedMove, ServerName, UnmovableServer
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
    """Hosts that are not being drained."""

    reason = Reason("host.draining", "the host is being drained")
    names_hosts = True

    def __init__(self, host_uuids: frozenset[str]) -> None:
        self.host_uuids = host_uuids

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        key = (NotDrained, self.host_uuids)
        return hosts.remembered(key, lambda every: ~every.on_hosts(self.host_uuids))


class TakesMove(Filter):
    """Hosts whose driver supports a kind of move."""

    def __init__(self, kind: MoveKind) -> None:
        self.kind = kind
        self.reason = Reason("move.unsupported", f"the host's driver does no {kind}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.where(lambda host: self.kind in host.hypervisor.moves, (TakesMove, self.kind))


def keeping_shared_resources(
    forest: Forest, query: Query, held: Allocations
) -> tuple[Query, set[str]]:
    """Return a query that leaves a server's resources on its sharing providers.

    It asks for a host that reaches those providers, and for nothing that the server holds on them.
    The resource classes that stay where they are come back with it.
    """
    request, totals, kept = query.resources, query.resources.totals(), {}
    unsuffixed = next((group for group in request.groups if not group.suffix), ResourceGroup())
    for name, amount in unsuffixed.resources:
        sharing_providers = [
            forest.sharing[u] for u in held if u in forest.sharing and name in held[u]
        ]
        is_whole = (
            len(sharing_providers) == 1
            and amount == totals[name] == held[sharing_providers[0].uuid][name]
        )
        if (
            is_whole
            and sharing_providers[0].aggregates
            and unsuffixed.traits.forbidden.isdisjoint(sharing_providers[0].traits)
        ):
            kept[name] = sharing_providers[0]
    if not kept or kept.keys() == totals.keys():
        return query, set()

    supplied = frozenset().union(*(shared.traits for shared in kept.values()))
    required = tuple(any_of for any_of in unsuffixed.traits.required if supplied.isdisjoint(any_of))
    rest = replace(
        unsuffixed,
        resources=tuple(each for each in unsuffixed.resources if each[0] not in kept),
        traits=replace(unsuffixed.traits, required=required),
    )
    groups = tuple(rest if group is unsuffixed else group for group in request.groups)
    reaching = tuple(dict.fromkeys(shared.aggregates for shared in kept.values()))
    return replace(
        query,
        resources=replace(request, groups=groups),
        destination=DestinationView(None, None, None, False, reaching, frozenset()),
    ), set(kept)


MAX_SERVERS = 20_000


class _CannotMove(Exception):
    """A server cannot be moved, with the code and the reason that the plan shows."""

    def __init__(self, code: str, reason: str) -> None:
        self.code, self.reason = code, reason


@dataclass(frozen=True)
class _MovingServer:
    """A server to be moved, with the kinds of move that it allows and its request."""

    consumer: HostConsumer
    source: Host
    kinds: Sequence[MoveKind]  # the best first
    request: SelectRequest

    @property
    def sort_key(self) -> tuple[object, ...]:
        """Put first the servers with the fewest possible hosts: the constrained, then the large."""
        query = self.request.query
        totals, groups = query.resources.totals(), query.resources.groups
        constraints = len(totals) + sum(len(d.traits.required) for d in groups) + bool(query.zone)
        sizes = totals.get("MEMORY_MB", 0), totals.get("VCPU", 0)
        return -constraints, -bool(self.request.locate), -sizes[0], -sizes[1], self.consumer.uuid


async def drain(
    sandbox: Sandbox,
    store: Store,
    hosts: Sequence[str],
    zones: Sequence[str],
    aggregates: Sequence[str],
) -> DrainPlan:
    """Plan the moves that would empty these hosts, zones and aggregates."""
    index, scopes = sandbox.index, Scopes.of(sandbox)
    rows = [row for name in zones for row in scopes.zone(name).tolist()]
    rows += [row for name in aggregates for row in scopes.aggregate(index, name).tolist()]
    for name in hosts:
        await sandbox.throttle()
        rows += rows_named(index, name, or_node=False)
    if (count := int(index.consumers[list(set(rows))].sum())) > MAX_SERVERS:
        raise InvalidRequest(
            f"These hosts have {count} servers, and one plan takes {MAX_SERVERS}. Drain fewer."
        )
    return await _Planner(sandbox, store, set(rows)).plan()


class _Planner:
    """Finds a destination for each server on some nodes, or the reason why there is none."""

    def __init__(self, sandbox: Sandbox, store: Store, rows: set[int]) -> None:
        self._sandbox, self._index, self._store = sandbox, sandbox.index, store
        self._up = Scopes.of(sandbox).up
        self._sources = {  # the drained hosts, by each provider of theirs that is not shared
            uuid: host
            for root_uuid in (sandbox.index.roots[row] for row in rows)
            if (host := sandbox.index.host_of(root_uuid))
            for uuid, member in sandbox.index.forest.trees[root_uuid].items()
            if uuid == root_uuid or not member.is_pool
        }
        self._drained = frozenset(host.uuid for host in self._sources.values())
        self._selectors = {
            kind: sandbox.without_io_limit(NotDrained(self._drained), TakesMove(kind)).selector()
            for kind in MoveKind
        }
        self._member_changes: defaultdict[object, Counter[str]] = defaultdict(Counter)  # by group
        self._moved: dict[str, set[str]] = {}  # each server's new host

    async def plan(self) -> DrainPlan:
        registered = await hosts_with_agents(self._store, self._drained)
        servers, stuck = [], []
        for consumer in await consumers_on(self._store, self._sources):
            await self._sandbox.throttle()
            source = self._sources[consumer.provider_uuid]
            try:
                request = self._request_of(consumer)
                servers.append(
                    _MovingServer(consumer, source, self._kinds(consumer, registered), request)
                )
            except _CannotMove as why:
                stuck.append(UnmovableServer(_name(consumer), source.name, why.code, why.reason))

        servers.sort(key=lambda server: server.sort_key)
        lookups = [self._store.read(m.request.locate) for m in servers if m.request.locate]
        found = iter(await asyncio.gather(*lookups))
        moves, left = await self._move_all(
            [(server, next(found) if server.request.locate else None) for server in servers]
        )
        stuck += left
        stuck.sort(key=lambda each: (each.source, each.server.name or "", each.server.uuid))
        return DrainPlan(sorted(self._index.hosts[u].name for u in self._drained), moves, stuck)

    async def _move_all(
        self, servers: Sequence[tuple[_MovingServer, Locations | None]]
    ) -> tuple[list[PlannedMove], list[UnmovableServer]]:
        """Plan each move. A server that must be with another is retried once that one is placed."""
        moves: list[PlannedMove] = []
        stuck: dict[str, UnmovableServer] = {}
        waiting = servers
        while waiting:
            placed = set()
            for server, found in waiting:
                uuid = server.consumer.uuid
                try:
                    moves.append(await self._move(server, found))
                except _CannotMove as why:
                    stuck[uuid] = UnmovableServer(
                        _name(server.consumer), server.source.name, why.code, why.reason
                    )
                else:
                    placed.add(uuid)
                    stuck.pop(uuid, None)
            waiting = [
                (server, found)
                for server, found in servers
                if server.consumer.uuid in stuck
                and found
                and not placed.isdisjoint(found.instances)
            ]
        return moves, list(stuck.values())

    def _request_of(self, consumer: HostConsumer) -> SelectRequest:
        """Return the request with which a consumer would move, or raise _CannotMove."""
        if consumer.server is None:
            raise _CannotMove(
                "server.foreign", "It holds allocations, but is no server of kilonova's."
            )
        if consumer.operation and consumer.operation.step is not Step.WAIT:
            raise _CannotMove("server.busy", f"Work on it is under way ({consumer.server.status}).")
        if move := consumer.migration:
            if move.destination and not self._is_up(move.destination.node_uuid):
                raise _CannotMove(  # to confirm it would destroy the only copy that can run
                    "resize.unconfirmed",
                    f"It has moved to {move.destination.host}, which is down. Revert the move, or "
                    "confirm it and evacuate the server.",
                )
            if move.kind is MoveKind.COLD and move.source.host_uuid in self._drained:
                raise _CannotMove(
                    "move.unconfirmed", "It has moved away, and waits to be confirmed."
                )
            raise _CannotMove("resize.unconfirmed", "Its resize waits to be confirmed or reverted.")
        try:
            spec = read_spec(orjson.loads(consumer.server.request_spec))
            spec = replace(spec, group=spec.group and replace(spec.group, hosts=()))
            return SelectRequest.read(Context(), spec, [consumer.uuid], alternates=0)
        except (NoValidHost, InvalidRequest) as error:
            raise _CannotMove(
                UNSUPPORTED.code, str(error).removeprefix(NoValidHost.PREFIX)
            ) from None

    def _kinds(self, consumer: HostConsumer, registered: set[str]) -> list[MoveKind]:
        """Return the kinds of move that a server's state and host allow, the best first."""
        source = self._sources[consumer.provider_uuid]
        wanted = [MoveKind.LIVE, MoveKind.COLD]
        if not self._is_up(self._index.forest.providers[consumer.provider_uuid].root_uuid):
            wanted = [MoveKind.EVACUATION]
            if source.uuid not in registered:  # nothing is known against its driver
                return wanted
        elif consumer.server and consumer.server.status is Status.ERROR:
            wanted = [MoveKind.COLD]
        if kinds := [kind for kind in wanted if kind in source.hypervisor.moves]:
            return kinds
        raise _CannotMove("move.unsupported", f"Its host's driver does no {' or '.join(wanted)}.")

    def _is_up(self, node_uuid: str) -> bool:
        return node_uuid in self._index.rows and bool(self._up[self._index.rows[node_uuid]])

    async def _move(self, server: _MovingServer, found: Locations | None) -> PlannedMove:
        query, trace, reason = self._query(server, found), DecisionTrace(), ""
        for kind, attempt, kept in self._attempts(server, query):
            await self._sandbox.throttle()
            try:
                [[pick]] = await self._selectors[kind].choose(attempt, 1, 0, trace)
            except NoValidHost as refusal:
                reason = refusal.reason
            except InvalidRequest as error:
                raise _CannotMove(UNSUPPORTED.code, str(error)) from None
            else:
                destination = self._record_move(server, query, pick, kept)
                return PlannedMove(
                    _name(server.consumer), kind, server.source.name, destination.name
                )
        nearest = trace.remedies[0].codes[0] if trace.remedies else trace.first_reason
        raise _CannotMove(nearest, reason)

    def _query(self, server: _MovingServer, found: Locations | None) -> Query:
        """Return the server's constraints, with its neighbours where the plan has put them."""
        request = server.request
        if found is None or request.locate is None:
            return request.query
        instances = {uuid: self._moved.get(uuid, at) for uuid, at in found.instances.items()}
        changes = self._member_changes[request.locate.group]
        query = request.among(Locations(found.members, instances), self._index, changes)
        group, members = query.group, query.neighbours.members if query.neighbours else ()
        if group and group.policy == AFFINITY and members and self._drained.issuperset(members):
            raise _CannotMove(
                "group.affinity",
                "Other servers of its affinity group are on the host. Servers move one at a time, "
                "so the first to go would break the policy. Deleting the group frees them.",
            )
        return query

    def _attempts(
        self, server: _MovingServer, query: Query
    ) -> Iterator[tuple[MoveKind, Query, set[str]]]:
        """Yield the queries to try. As in a real move, keeping shared resources comes first."""
        sharing, kept = keeping_shared_resources(
            self._index.forest, query, server.consumer.allocations
        )
        for kind in server.kinds:
            if kept:
                yield kind, sharing, kept
            yield kind, query, set()

    def _record_move(
        self, server: _MovingServer, query: Query, pick: Candidate, kept: set[str]
    ) -> Host:
        """Apply a planned move to the sandbox, so that later moves see it. Return its host."""
        index, destination = self._index, self._index.host_of(pick.root_uuid)
        assert destination is not None
        for uuid, held in server.consumer.allocations.items():
            if shared := index.forest.sharing.get(uuid):
                freed = {name: -amount for name, amount in held.items() if name not in kept}
                if freed:
                    index.hold(shared.root_uuid, {uuid: freed})
        index.settle()
        self._moved[server.consumer.uuid] = {destination.uuid}
        self._member_changes[query.group].update({server.source.uuid: -1, destination.uuid: 1})
        return destination


def _name(consumer: HostConsumer) -> ServerName:
    return ServerName(consumer.uuid, consumer.server.name if consumer.server else None)
