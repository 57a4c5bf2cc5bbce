"""The consumers on each node, read from the store only when a plan comes to them.

A large fleet has too many servers to read. So a node is first *listed*, which gives its consumers'
sizes, and only the servers that a plan means to move are *described*, which gives their requests.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

from ....objects import read_spec
from ....objects.errors import InvalidRequest, NoValidHost
from ....objects.messages.diagnostics import ServerName
from ....objects.primitives import Json
from ....objects.spec_view import DestinationView, LimitsView
from ....providers.host import Host
from ....providers.moves import Obstacle
from ....providers.numa.pinning import Pinning
from ....providers.provider import Allocations
from ....rpc import Context
from ....store.allocations.claims import Locations
from ....store.queries import consumers
from ....store.queries.consumers import ServerFacts
from ...decisions.trace import UNSUPPORTED
from ...request.select_request import SelectRequest
from ..lookups import Lookups
from ..sandbox import Sandbox
from .pinnings import Pinnings

# Reads are kept this small, as no placement runs while their rows are unpacked.
NODES_AT_ONCE, _SERVERS_AT_ONCE = 32, 128

FOREIGN = Obstacle("server.foreign", "It holds allocations, but is no server that is known here.")


class Size(dict[str, int]):
    """Amounts by resource class. Equal sizes are one object, so a size can be a key."""

    __hash__ = object.__hash__  # type: ignore[assignment]


@dataclass(frozen=True, slots=True)
class Position:
    """A node, and all that a server holds while it is there."""

    row: int
    allocations: Allocations
    pinning: Pinning | None = None


@dataclass(eq=False, slots=True)
class Resident:
    """A consumer on a node: a server, or the migration that holds a moving server's source."""

    uuid: str
    size: Size  # what it holds in the node's own tree
    stored_row: int  # where the store has it
    position: Position  # where the plan has it
    # The rest is filled in when it is described.
    facts: ServerFacts | None = None
    request: SelectRequest | None = None
    problem: Obstacle | None = None  # why it has no request
    neighbours: Locations | None = None

    @property
    def is_described(self) -> bool:
        return bool(self.request or self.problem)

    @property
    def name(self) -> ServerName:
        facts = self.facts
        return ServerName(facts.uuid, facts.name) if facts else ServerName(self.uuid, None)


class Residents:
    """The consumers of the nodes that have been listed, each where the plan has put it."""

    def __init__(self, sandbox: Sandbox, lookups: Lookups) -> None:
        self._sandbox, self._index = sandbox, sandbox.index
        self._store, self._lookups = lookups.store, lookups
        self._usages = sandbox.index.forest.usages.copy()
        self._on: defaultdict[int, dict[Resident, None]] = defaultdict(dict)  # sets, in order
        self._sizes: dict[tuple[tuple[str, int], ...], Size] = {}
        self.pinnings = Pinnings(sandbox, lookups.store)
        self.listed: set[int] = set()
        self.changed: set[int] = set()  # listed rows whose claims differ from the index's
        self.with_agents: set[str] = set()  # of the listed hosts whose driver declares no move

    def on(self, row: int) -> list[Resident]:
        return list(self._on[row])

    def put(self, resident: Resident, position: Position) -> None:
        old = resident.position
        del self._on[old.row][resident]
        self._on[position.row][resident] = None
        if old.pinning:
            self.pinnings.put(old.row, resident.uuid, None)
        if position.pinning:
            self.pinnings.put(position.row, resident.uuid, position.pinning)
        resident.position = position

    def host(self, row: int) -> Host:
        host = self._index.host_of(self._index.roots[row])
        assert host is not None, "only nodes have residents"
        return host

    def is_novas(self, row: int) -> bool:
        return self.host(row).cell_uuid in self._index.cells

    async def list_nodes(self, rows: Iterable[int]) -> None:
        """Read the consumers of those nodes that are not listed yet."""
        wanted = [row for row in rows if row not in self.listed]
        for start in range(0, len(wanted), NODES_AT_ONCE):
            await self._list(wanted[start : start + NODES_AT_ONCE])

    async def describe(self, residents: Iterable[Resident]) -> None:
        """Read the servers and requests of those residents that are not described yet."""
        wanted = [resident for resident in residents if not resident.is_described]
        for start in range(0, len(wanted), _SERVERS_AT_ONCE):
            await self._describe(wanted[start : start + _SERVERS_AT_ONCE])

    async def read_all(self, rows: Iterable[int]) -> list[Resident]:
        """Return the consumers of some nodes, described."""
        await self.list_nodes(rows := list(rows))
        await self.describe(found := [resident for row in rows for resident in self._on[row]])
        return found

    async def _list(self, rows: list[int]) -> None:
        index = self._index
        row_of = {
            uuid: row
            for row in rows
            for uuid, member in index.forest.trees[index.roots[row]].items()
            if uuid == index.roots[row] or not member.is_pool
        }
        held = await consumers.held_on(self._store, row_of)
        await self.pinnings.read(rows)
        pinned = {row: self.pinnings.on(row) for row in rows}
        await self._sandbox.throttle()
        # Servers that hold the same share a position. The garbage collector stops placements
        # for as long as it takes to visit a plan's objects, so there must be few for each server.
        alike: dict[Hashable, tuple[Size, Position]] = {}
        for uuid in sorted(held):
            parts = [held[uuid]]
            if len(held[uuid]) > 1:  # child providers, or a move that is claimed on both hosts
                parts = _by_row(held[uuid], row_of)
            for allocations in parts:
                key = tuple([(each, *amounts.items()) for each, amounts in allocations.items()])
                if key not in alike:
                    row = row_of[next(iter(allocations))]
                    alike[key] = self._shared_size(allocations), Position(row, allocations)
                size, position = alike[key]
                if pinning := pinned[position.row].get(uuid):
                    position = replace(position, pinning=pinning)
                self._on[position.row][Resident(uuid, size, position.row, position)] = None
        expected = {row: Counter[str]() for row in rows}
        for uuid in row_of.keys() & self._usages.keys():
            expected[row_of[uuid]].update(self._usages[uuid].used)
        for row, used in expected.items():
            sizes = Counter(each.size for each in self._on[row] if each.stored_row == row)
            for size, count in sizes.items():
                used.subtract({name: amount * count for name, amount in size.items()})
            if any(used.values()):
                self.changed.add(row)
        if unable := {host.uuid for host in map(self.host, rows) if not host.hypervisor.moves}:
            self.with_agents |= await consumers.hosts_with_agents(self._store, unable)
        self.listed.update(rows)

    def _shared_size(self, allocations: Allocations) -> Size:
        amounts = tuple(sorted(each for held in allocations.values() for each in held.items()))
        if amounts not in self._sizes:
            self._sizes[amounts] = size = Size()
            for name, amount in amounts:
                size[name] = size.get(name, 0) + amount
        return self._sizes[amounts]

    async def _describe(self, residents: list[Resident]) -> None:
        store, sharing = self._store, self._index.forest.sharing
        uuids = {resident.uuid for resident in residents}
        found = await consumers.servers_of(store, uuids)
        novas = {each.uuid for each in residents if self.is_novas(each.stored_row)} - found.keys()
        if novas and self._lookups.find_in_nova:
            found |= await self._lookups.find_in_nova(novas)
        held = await consumers.held_by(store, uuids) if sharing else {}
        for resident in residents:
            await self._sandbox.throttle()
            shared = {u: r for u, r in held.get(resident.uuid, {}).items() if u in sharing}
            if shared:
                allocations = {**resident.position.allocations, **shared}
                resident.position = replace(resident.position, allocations=allocations)
            resident.facts = facts = found.get(resident.uuid)
            if facts is None or facts.request_spec is None:
                resident.problem = FOREIGN
                continue
            try:
                request = self._request(resident, facts.uuid, facts.request_spec)
                resident.request = await self._lookups.with_segments(request)
            except (NoValidHost, InvalidRequest) as error:
                reason = str(error).removeprefix(NoValidHost.PREFIX)
                resident.problem = Obstacle(UNSUPPORTED.code, reason)
            resident.facts = replace(facts, request_spec=None)  # it is large, and has been read
        lookups = {r: r.request.locate for r in residents if r.request and r.request.locate}
        answers = await asyncio.gather(*map(store.read, lookups.values()))
        for resident, neighbours in zip(lookups, answers, strict=True):
            resident.neighbours = neighbours

    def _request(self, resident: Resident, server_uuid: str, primitive: Json) -> SelectRequest:
        """Return a server's request for a move: in its cell, without what only its build asked."""
        spec, cell = read_spec(primitive), self.host(resident.stored_row).cell_uuid
        spec = replace(
            spec,
            group=spec.group and replace(spec.group, hosts=()),
            destination=DestinationView(None, None, cell, False, (), frozenset()),
            force_hosts=(),
            force_nodes=(),
            limits=LimitsView(),
        )
        request = SelectRequest.read(Context(), spec, [server_uuid], alternates=0)
        self._sandbox.pipeline.devices(request.query)  # which refuses an unknown alias
        return request


def _by_row(allocations: Allocations, row_of: Mapping[str, int]) -> list[Allocations]:
    rows = {row_of[uuid] for uuid in allocations}
    return [{u: held for u, held in allocations.items() if row_of[u] == row} for row in rows]
