"""The planner, which moves one server at a time in a sandbox, through the real pipeline."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ....objects.errors import ClaimRefused, InvalidRequest, NoValidHost
from ....objects.messages.diagnostics import MovedBy, PlannedMove, UnmovableServer
from ....objects.messages.servers import MoveKind
from ....providers import FloatArray, Hosts, Mask
from ....providers.moves import OTHER_CELL, Obstacle
from ....providers.numa.topology import PendingNumaClaim
from ....providers.server_group import AFFINITY
from ....store.allocations.claims import Locations
from ....store.allocations.ledger import overlaid
from ...decisions.trace import NO_FIT, UNSUPPORTED, DecisionTrace
from ...filters.base import Filter, Reason
from ...filters.numa import CellsHave
from ...ranking import RankedRows
from ...request.query import Query
from ..lookups import Lookups
from ..sandbox import Sandbox
from ..scopes import Scopes
from .eligibility import LEFT_BEHIND, AllowedHosts, Eligibility, move_filters, takes_move
from .residents import Position, Resident, Residents
from .shared_resources import keeping_shared_resources

Cost: TypeAlias = Callable[[Resident], FloatArray]
"""What it costs to send a server to each node. The least wins, and infinity rules a node out."""

_MAX_REMEMBERED = 256
_AFFINITY = Obstacle(
    "group.affinity",
    "Other servers of its affinity group are on the host. Servers move one at a time, "
    "so the first to go would break the policy. Deleting the group frees them.",
)


@dataclass(frozen=True, slots=True)
class TrialMove:
    """A server's one move. Its destination is the server's position."""

    number: int  # its place in the order
    kind: MoveKind
    source: Position


@dataclass(frozen=True, slots=True)
class Mark:
    """A moment of a plan, to which it can be taken back."""

    held: int
    edits: int


class Planner:
    """Holds a plan's moves, and keeps the sandbox's index as it would be after them.

    A server that is moved again still makes one move, from its first source. That move goes to the
    end of the order, so no later move may have counted on the room that it left.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        lookups: Lookups,
        *,
        allow_cold: bool = True,
        after_loss: bool = False,
    ) -> None:
        self.sandbox = sandbox = sandbox.without_io_limit()
        self.index, self.scopes = sandbox.index, Scopes.of(sandbox)
        self.residents = Residents(sandbox, lookups)
        self.moves: dict[Resident, TrialMove] = {}
        self._eligibility = Eligibility(sandbox, self.residents, allow_cold, after_loss)
        self._selector = sandbox.selector()
        self._numbers = itertools.count()
        # What each edit replaced.
        self._edits: list[tuple[Resident, Position, TrialMove | None]] = []
        self._moved: dict[str, Resident] = {}  # all that ever were, by UUID
        self._moved_of_group: defaultdict[Hashable, set[Resident]] = defaultdict(set)
        self._filters: dict[Query, tuple[Mask, list[Filter]]] = {}

    @property
    def moved_by(self) -> MovedBy:
        return "nova" if self.index.cells else "kilonova"

    def mask(self, rows: Iterable[int]) -> Mask:
        mask = np.zeros(len(self.index.roots), np.bool_)
        mask[list(rows)] = True
        return mask

    def mark(self) -> Mark:
        return Mark(self.index.held, len(self._edits))

    def undo(self, mark: Mark) -> None:
        """Take back all that was done since a mark."""
        self.index.release(mark.held)
        while len(self._edits) > mark.edits:
            self._place(*self._edits.pop())

    def obstacle(self, server: Resident) -> Obstacle | None:
        """Return what keeps a described server where it is, however much room there is."""
        kinds = self._eligibility.kinds(server, self._source(server).row)
        return kinds if isinstance(kinds, Obstacle) else None

    async def move(self, server: Resident, allowed: Mask, cost: Cost | None = None) -> bool:
        """Move a described server to an allowed node, and say whether one would take it.

        The filters decide which nodes can. Without a ``cost``, the weighers choose among them.
        """
        source, mark = self._source(server), self.mark()
        kinds = self._eligibility.kinds(server, source.row)
        if isinstance(kinds, Obstacle):
            return False
        self.cancel(server)
        own_host = list(self.index.rows_of_host[self.residents.host(source.row).uuid])
        for kind, query, kept in self._attempts(server, kinds):
            await self.sandbox.throttle()
            possible = allowed & takes_move(self.index, kind, source.row)
            possible[own_host] = False
            queue = await self._best_first(server, query, possible, cost)
            while (row := queue.pop()) is not None:
                if found := await self._position_on(row, query):
                    staying = {
                        uuid: {name: amount}
                        for name in kept
                        for uuid, held in source.allocations.items()
                        if (amount := held.get(name)) and uuid in self.index.forest.sharing
                    }
                    position, guest = found
                    if staying:
                        held = overlaid(position.allocations, staying)
                        position = replace(position, allocations=held)
                    move = TrialMove(next(self._numbers), kind, source)
                    self._edit(server, position, move, guest)
                    return True
                await self.sandbox.throttle()
        self.undo(mark)
        return False

    async def move_all(
        self,
        servers: Iterable[Resident],
        allowed: Mask,
        cost: Cost | None = None,
        *,
        or_none: bool = False,
    ) -> list[Resident]:
        """Move the most constrained servers first, and then the largest. Return those left.

        With ``or_none``, the first that cannot move takes back the others' moves.
        """
        mark, left = self.mark(), list[Resident]()
        waiting = sorted(
            (s for s in servers if self.obstacle(s) != LEFT_BEHIND), key=_hardest_first
        )
        while waiting:
            moved = set()
            for server in waiting:
                if await self.move(server, allowed, cost):
                    moved.add(server.uuid)
                    continue
                left.append(server)
                if or_none and not _hinted(server):
                    self.undo(mark)
                    return left
            # A server that must be with another is tried again once that one has moved.
            waiting = [server for server in left if not moved.isdisjoint(_hinted(server))]
            left = [server for server in left if moved.isdisjoint(_hinted(server))]
        if or_none and left:
            self.undo(mark)
        return left

    @contextlib.contextmanager
    def without(self, servers: Iterable[Resident]) -> Iterator[None]:
        """Show the index as it would be if these servers were gone, until the block ends."""
        index, mark = self.index, self.mark()
        for server in servers:
            old = server.position
            self._edits.append((server, old, self.moves.get(server)))
            index.hold_move_end(index.roots[old.row], old.allocations, -1)
            self.residents.put(server, Position(old.row, {}))
        try:
            yield
        finally:
            self.undo(mark)

    def cancel(self, server: Resident) -> None:
        """Put a server back on its source, if it has moved. The source must still have its room."""
        if move := self.moves.get(server):
            self._edit(server, move.source, None)

    async def take_moves(self) -> list[PlannedMove]:
        """Return the moves in order, and count them as made: their servers may move again."""
        planned, host = list[PlannedMove](), self.residents.host
        for server, move in sorted(self.moves.items(), key=lambda item: item[1].number):
            await self.sandbox.throttle()
            ends = host(move.source.row).name, host(server.position.row).name
            planned.append(PlannedMove(server.name, move.kind, *ends))
        self.moves = {}
        self._edits.clear()
        return planned

    async def reasons(
        self, servers: Iterable[Resident], allowed: Mask, excluded: Reason
    ) -> list[UnmovableServer]:
        """Say why each of these servers cannot move. ``excluded`` is why a node is not allowed."""
        known: dict[Hashable, Obstacle] = {}
        stuck: dict[str, UnmovableServer] = {}
        for server in servers:
            await self.sandbox.throttle()
            source = self.residents.host(row := self._source(server).row)
            why = self._eligibility.kinds(server, row)
            if not isinstance(why, Obstacle):
                *_, (kind, query, _) = self._attempts(server, why)
                key = kind, self.sandbox.pipeline.keyed(query), source.hypervisor
                if key not in known:
                    known[key] = await self._refusal(
                        kind, query, row, AllowedHosts(allowed, excluded)
                    )
                why = known[key]
            # A moving server is on two hosts. Of those, only the source can be confirmed.
            if server.name.uuid not in stuck or why.code == "move.unconfirmed":
                stuck[server.name.uuid] = UnmovableServer(server.name, source.name, *why)
        return sorted(stuck.values(), key=lambda s: (s.source, s.server.name or "", s.server.uuid))

    async def _refusal(
        self, kind: MoveKind, query: Query, row: int, among: AllowedHosts
    ) -> Obstacle:
        hosts, cell = Hosts(self.index), self.residents.host(row).cell_uuid
        allowed = among.allowed & self.index.is_node[self.index.all_rows]
        members = query.neighbours.members if query.neighbours else {}
        is_bound = query.group and query.group.policy == AFFINITY and members
        if is_bound and not (allowed & hosts.on_hosts(members)).any():
            return _AFFINITY
        if allowed.any() and not (allowed & hosts.where(lambda h: h.cell_uuid == cell)).any():
            return Obstacle(OTHER_CELL.code, "Every other host is in another cell.")
        sandbox = self.sandbox.without_io_limit(among, *move_filters(self.index, kind, row))
        trace, held = DecisionTrace(), self.index.held
        try:
            await sandbox.selector().choose(query, 1, 0, trace)
        except NoValidHost as refusal:
            nearest = trace.remedies[0].codes[0] if trace.remedies else trace.first_reason
            return Obstacle(nearest, refusal.reason)
        except InvalidRequest as error:
            return Obstacle(UNSUPPORTED.code, str(error))
        self.index.release(held)
        return Obstacle(NO_FIT.code, "No host had room for it when its turn came.")

    async def _position_on(
        self, row: int, query: Query
    ) -> tuple[Position, PendingNumaClaim | None] | None:
        """Return what a server would hold on a node. On Nova's, its guest is a pending claim."""
        if (pick := await self._selector.fit(self.index.roots[row], query)) is None:
            return None
        if (guest := self.sandbox.pipeline.pending_claim(query)) is None:
            return Position(row, pick.allocations), None
        try:
            pinning = await self.residents.pinnings.choose(row, query, pick)
        except ClaimRefused:
            return None
        pending = None if pinning else guest.served_by(pick.mappings)
        return Position(row, pick.allocations, pinning), pending

    def _source(self, server: Resident) -> Position:
        move = self.moves.get(server)
        return move.source if move else server.position

    def _attempts(
        self, server: Resident, kinds: list[MoveKind]
    ) -> Iterator[tuple[MoveKind, Query, set[str]]]:
        """Yield the queries to try. As in a real move, keeping shared resources comes first."""
        query, source, forest = self._query(server), self._source(server), self.index.forest
        sharing, kept = query, set[str]()
        if forest.sharing and not self.residents.is_novas(source.row):  # Nova claims a second copy
            sharing, kept = keeping_shared_resources(forest, query, source.allocations)
        for kind in kinds:
            if kept:
                yield kind, sharing, kept
            yield kind, query, set()

    def _query(self, server: Resident) -> Query:
        """Return the server's constraints, with its neighbours where the plan has put them."""
        request, found, host = server.request, server.neighbours, self.residents.host
        assert request is not None
        if found is None:
            return request.query
        instances = {
            uuid: {host(self._moved[uuid].position.row).uuid} if uuid in self._moved else at
            for uuid, at in found.instances.items()
        }
        changes = Counter[str]()
        for other in self._moved_of_group.get(_group_of(server), set()) - {server}:
            changes[host(other.stored_row).uuid] -= 1
            changes[host(other.position.row).uuid] += 1
        return request.among(Locations(found.members, instances), self.index, changes)

    async def _best_first(
        self, server: Resident, query: Query, possible: Mask, cost: Cost | None
    ) -> RankedRows:
        if cost is None:
            ranking = self._selector.ranking(query)
            for _ in ranking.prepare():
                await self.sandbox.throttle()
            queue = ranking.best_first()
            queue.keep(possible)
            return queue
        hosts, query = Hosts(self.index), self.sandbox.pipeline.keyed(query)
        eligible, changing = self.filters(query)
        for guest in {rule.guest for rule in changing if isinstance(rule, CellsHave)}:
            for _ in self.index.numa.check(guest, hosts.rows):
                await self.sandbox.throttle()
        passing = possible & eligible
        for rule in changing:
            passing &= rule.passes(hosts, query)
        return RankedRows(np.where(passing, -cost(server), -np.inf))

    def filters(self, query: Query) -> tuple[Mask, list[Filter]]:
        """Return the nodes that pass a keyed query's fixed filters, and its other filters."""
        if found := self._filters.get(query):
            return found
        hosts, rules = Hosts(self.index), self.sandbox.pipeline.filters(query)
        eligible = self.index.is_node[self.index.all_rows].copy()
        for rule in rules:
            if not rule.follows_usage:
                eligible &= rule.passes(hosts, query)
        found = eligible, [rule for rule in rules if rule.follows_usage]
        if query.neighbours is None:
            if len(self._filters) >= _MAX_REMEMBERED:
                self._filters.clear()
            self._filters[query] = found
        return found

    def _edit(
        self,
        server: Resident,
        position: Position,
        move: TrialMove | None,
        guest: PendingNumaClaim | None = None,
    ) -> None:
        index, old = self.index, server.position
        self._edits.append((server, old, self.moves.get(server)))
        index.hold_move_end(index.roots[old.row], old.allocations, -1)
        index.hold_move_end(index.roots[position.row], position.allocations, 1, guest)
        self._place(server, position, move)
        self._moved[server.uuid] = server
        if group := _group_of(server):
            self._moved_of_group[group].add(server)

    def _place(self, server: Resident, position: Position, move: TrialMove | None) -> None:
        self.residents.put(server, position)
        if move:
            self.moves[server] = move
        else:
            self.moves.pop(server, None)


def _group_of(server: Resident) -> Hashable:
    group = server.request.locate.group if server.request and server.request.locate else None
    return group and (group.uuid or group)


def _hinted(server: Resident) -> Iterable[str]:
    """Return the UUIDs of the servers that its hints name."""
    return server.request.locate.others if server.request and server.request.locate else ()


def _hardest_first(server: Resident) -> tuple[object, ...]:
    if server.request is None:
        return (0, server.uuid)
    query = server.request.query
    totals, groups = query.resources.totals(), query.resources.groups
    constraints = len(totals) + sum(len(d.traits.required) for d in groups) + bool(query.zone)
    sizes = totals.get("MEMORY_MB", 0), totals.get("VCPU", 0)
    return 1, -constraints, -bool(server.request.locate), -sizes[0], -sizes[1], server.uuid
