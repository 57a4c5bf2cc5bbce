"""Which kinds of move a server may make, and the filters for the hosts that could take them."""

from ....objects.messages.servers import MOVES_FROM, GuestState, MoveKind, Status
from ....providers import Hosts, Mask, moves
from ....providers.host import Host
from ....providers.index.index import Index, Profile
from ....providers.moves import Obstacle
from ....store.queries.consumers import UnconfirmedMove, status_name
from ...filters.base import Filter, Reason
from ...request.query import Query
from ..sandbox import Sandbox
from ..scopes import Scopes
from .residents import FOREIGN, Resident, Residents

LIVE, COLD, EVACUATION = MoveKind.LIVE, MoveKind.COLD, MoveKind.EVACUATION
LEFT_BEHIND = Obstacle(
    "claim.left_behind", "It was evacuated. Its claim stays here until the host is up again."
)
_CPU_CLASSES = {"VCPU", "PCPU"}  # a pinned guest may hold either
_KINDS_BY_STATUS: dict[str, frozenset[MoveKind]] = {
    Status.ACTIVE: frozenset(MoveKind),
    Status.ERROR: MOVES_FROM[GuestState.STOPPED],
    **{status_name(state): kinds for state, kinds in MOVES_FROM.items()},
}
# Nova evacuates no paused or suspended server, and does not migrate one that is in error.
_NOVA_REFUSES = {("PAUSED", EVACUATION), ("SUSPENDED", EVACUATION), ("ERROR", COLD)}


class Eligibility:
    """Judges servers by their state, their host and what their guests hold.

    Without ``allow_cold``, a running server moves live or not at all. With ``after_loss``, every
    server is to be evacuated, and work that is under way on it is taken to have ended.
    """

    def __init__(
        self, sandbox: Sandbox, residents: Residents, allow_cold: bool, after_loss: bool
    ) -> None:
        self._index, self._residents, self._up = sandbox.index, residents, Scopes.of(sandbox).up
        self._live_aliases = sandbox.pipeline.settings.pci.live_migratable_aliases
        self._allow_cold, self._after_loss = allow_cold, after_loss

    def kinds(self, server: Resident, row: int) -> list[MoveKind] | Obstacle:
        """Return the kinds of move that can take a server off a node, the best first."""
        facts, request, host = server.facts, server.request, self._residents.host(row)
        if facts is None:
            return FOREIGN
        is_moving = facts.busy or facts.unconfirmed
        stored_on = self._residents.host(server.stored_row).name
        if facts.host and facts.host.lower() != stored_on.lower() and not is_moving:
            return LEFT_BEHIND
        if facts.busy and not self._after_loss:
            return Obstacle("server.busy", f"Work on it is under way ({facts.status}).")
        if facts.unconfirmed and not self._after_loss:
            return self._unconfirmed(facts.unconfirmed, host)
        if request is None:
            return server.problem or FOREIGN

        is_novas, query = self._residents.is_novas(row), request.query
        unasked = server.size.keys() - query.resources.totals().keys() - _CPU_CLASSES
        if is_novas and unasked:
            return Obstacle(
                "request.incomplete",
                f"It holds {min(unasked)}, which Nova adds to its request only as it moves.",
            )
        is_lost = self._after_loss or not self._up[row]
        wanted = [EVACUATION] if is_lost else [LIVE, COLD]
        if not self._after_loss:
            possible = _KINDS_BY_STATUS.get(facts.status, frozenset())
            if is_novas:
                wanted = [kind for kind in wanted if (facts.status, kind) not in _NOVA_REFUSES]
            if not (wanted := [kind for kind in wanted if kind in possible]):
                return Obstacle("server.status", f"It cannot be moved while it is {facts.status}.")
        # Nothing is known against the driver of a lost host whose agent never registered.
        is_known = not is_lost or host.hypervisor.moves or host.uuid in self._residents.with_agents
        if not (kinds := [k for k in wanted if not is_known or _does(self._index, host, k)]):
            return Obstacle("move.unsupported", f"Its host's driver does no {' or '.join(wanted)}.")
        held = {kind: moves.in_guest(kind, request.spec, self._live_aliases) for kind in kinds}
        if all(held.values()) and (obstacle := held[kinds[-1]]):
            return Obstacle(obstacle.code, f"It cannot be moved, as {obstacle.text}.")
        kinds = [kind for kind in kinds if not held[kind]]
        if LIVE not in wanted or self._allow_cold:
            return kinds
        if LIVE in kinds:
            return [LIVE]
        cause = obstacle.text if (obstacle := held.get(LIVE)) else "its driver cannot move it live"
        return Obstacle("move.cold_only", f"It would have to be stopped, as {cause}.")

    def _unconfirmed(self, move: UnconfirmedMove, host: Host) -> Obstacle:
        is_up = self._up[Hosts(self._index).named(host=move.destination)].any()
        if move.destination and not is_up:
            return Obstacle(  # to confirm it would destroy the only copy that can run
                "resize.unconfirmed",
                f"It has moved to {move.destination}, which is down. Revert the move, or "
                "confirm it and evacuate the server.",
            )
        if move.kind is COLD and move.source.lower() == host.name.lower():
            return Obstacle("move.unconfirmed", "It has moved away, and waits to be confirmed.")
        return Obstacle("resize.unconfirmed", "Its resize waits to be confirmed or reverted.")


def _does(index: Index, host: Host | Profile, kind: MoveKind) -> bool:
    """Say whether a host's driver does a kind of move. Nova's hosts do not declare theirs."""
    if host.cell_uuid in index.cells:
        return host.hypervisor.type != "ironic"
    return kind in host.hypervisor.moves


class AllowedHosts(Filter):
    """The hosts that a plan may send servers to."""

    names_hosts = True

    def __init__(self, allowed: Mask, reason: Reason) -> None:
        self.allowed, self.reason = allowed, reason

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return self.allowed[hosts.rows]


def takes_move(index: Index, kind: MoveKind, source_row: int) -> Mask:
    """Return the hosts that could be the other end of a move from a node."""
    source = _host(index, source_row)
    return Hosts(index).where(
        lambda host: _does(index, host, kind) and not moves.between_hosts(kind, source, host),
        (takes_move, kind, source.cell_uuid, source.hypervisor),
    )


def move_filters(index: Index, kind: MoveKind, source_row: int) -> list[Filter]:
    """Return the same as a filter for each obstacle, so that a refusal can name it."""
    hosts, source = Hosts(index), _host(index, source_row)
    obstacles = {host: moves.between_hosts(kind, source, host) for host in hosts.profiles()}

    def without(obstacle: Obstacle) -> Filter:
        rule = AllowedHosts(
            hosts.where(lambda host: obstacles.get(host) != obstacle), Reason(*obstacle)
        )
        rule.names_hosts = False
        return rule

    unable = Obstacle("move.unsupported", f"the host's driver does no {kind}")
    obstacles |= {host: unable for host in obstacles if not _does(index, host, kind)}
    return [without(obstacle) for obstacle in sorted(filter(None, set(obstacles.values())))]


def _host(index: Index, row: int) -> Host:
    host = index.host_of(index.roots[row])
    assert host is not None
    return host
