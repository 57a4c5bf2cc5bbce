"""The changes that open a move, give it a destination, and confirm or revert it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...objects import SerializedSpec
from ...objects.errors import ClaimRefused, Conflict, InvalidRequest, NoValidHost
from ...objects.messages.servers import MOVES_FROM, GuestState, MoveKind, Status
from ...objects.primitives import flavor_of
from ...providers import moves
from ...providers.host import Host
from ...providers.provider import Resources
from ...providers.request.model import Candidate
from ...providers.server_group import ServerGroup
from ...store.allocations import groups, ledger
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Consumer, Migration, MoveEnd, Operation, Server, Step
from ...store.servers import quotas
from ...store.servers.details import existing_server
from . import actions, move_claims, steps
from .actions import Requester
from .move_steps import Move
from .steps import DueStep, OperationLimits


@dataclass(frozen=True, slots=True)
class _KindNames:
    verb: str
    action: str  # Nova's name for the instance action
    status: Status


_KINDS = {
    MoveKind.RESIZE: _KindNames("resize", "resize", Status.RESIZE),
    MoveKind.COLD: _KindNames("cold migrate", "migrate", Status.RESIZE),
    MoveKind.LIVE: _KindNames("live migrate", "live-migration", Status.MIGRATING),
    MoveKind.EVACUATION: _KindNames("evacuate", "evacuate", Status.REBUILD),
}


@dataclass(frozen=True, slots=True)
class OpenMove:
    """Checks that a move can work, and hands the server's claim to a new migration."""

    limits: OperationLimits
    uuid: str
    server_uuid: str
    kind: MoveKind
    requester: Requester
    silent_hosts: Collection[str]
    agent_version: int  # the oldest service version whose agents take part in moves
    host: str | None = None
    flavor: str | None = None  # the new flavor's primitive, as JSON
    may_stay: bool = False
    live_aliases: Collection[str] = ()  # the PCI aliases whose devices can be live-migrated
    stopped: bool = False  # the guest is to be left stopped, whatever its state was

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.server_uuid])
        prefetch.migrations.add(self.uuid)
        prefetch.host_names.update([self.host] if self.host else [])
        prefetch.every_agent = True
        if self.flavor:
            quotas.declare_use_by_owner(prefetch, self.server_uuid)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        if unit.migrations.get(self.uuid):
            return []  # the request has come twice
        running = unit.operations.get(existing_server(unit, self.server_uuid).uuid)
        if running and running.step is Step.RESTORE and self.kind is MoveKind.EVACUATION:
            Move(unit, self.limits, running).give_up_restoring("The host went down.")
        server = unit.servers[self.server_uuid]
        source = self._source(unit, server)
        self._check_guest(server)
        if self.flavor:
            quotas.check_resize(unit, server, self.flavor)

        old_flavor, kind = flavor_of(server.request_spec), _KINDS[self.kind]
        migration = Migration(
            self.uuid,
            server.uuid,
            self.kind,
            "accepted",
            self.requester.project_id,
            self.requester.user_id,
            created_at=unit.now,
            updated_at=unit.now,
            source=source,
            old_flavor=old_flavor,
            new_flavor=self.flavor or old_flavor,
            status_before=server.status,
            requested_host=self.host,
            may_stay=self.may_stay,
            state_after=self._state_after(server),
        )
        if self.host:
            self._check_destination(unit, self.host, migration)
        move_claims.hand_to_migration(unit, unit.migrations.put(migration))
        actions.begin(unit, server.uuid, self.uuid, kind.action, self.requester)
        steps.update_server(unit, server.uuid, status=kind.status)
        operation = steps.new_operation(unit, self.limits, server, self.uuid)
        return Move(unit, self.limits, operation).start(Step.SCHEDULE)

    def _source(self, unit: UnitOfWork, server: Server) -> MoveEnd:
        """Return where the server is, or raise if it cannot be moved from there."""
        cannot = f"Cannot {_KINDS[self.kind].verb} the server {server.uuid}"
        host, node = unit.hosts.get(server.host_uuid), unit.providers.get(server.node_uuid)
        steps.check_idle(unit, server, cannot)
        if server.state and self.kind not in MOVES_FROM[server.state]:
            raise Conflict(f"{cannot} while it is in vm_state {server.state}.")
        if host is None or node is None:
            raise Conflict(f"{cannot}: it is in {server.status}, on no host.")
        if server.status is Status.ERROR and self.kind is MoveKind.LIVE:
            raise Conflict(f"{cannot} while it is in ERROR.")
        if unit.consumers.get(server.uuid) is None:
            raise Conflict(f"{cannot}: its allocations have been removed.")
        up = steps.is_reachable(unit, host.uuid, self.silent_hosts)
        if up and self.kind is MoveKind.EVACUATION:
            raise InvalidRequest(f"{cannot}: its host is still up. Migrate it, or force it down.")
        if not up and self.kind is not MoveKind.EVACUATION:
            raise Conflict(f"{cannot}: its host is down. Evacuate it instead.")
        # A dead host is sent nothing, so only a driver that is known not to allow it matters.
        if up or self._version(unit, host) >= self.agent_version:
            self._check_able(unit, host, "its host")
        return MoveEnd(host.uuid, host.name, node.uuid, node.name)

    def _state_after(self, server: Server) -> GuestState | None:
        """Return how the guest is to be left. An evacuation cannot take its memory along."""
        if self.kind is MoveKind.EVACUATION and (self.stopped or server.state):
            return GuestState.STOPPED
        return server.state

    def _check_destination(self, unit: UnitOfWork, name: str, migration: Migration) -> None:
        source = migration.source
        if (host := unit.hosts.first("name", name)) is None:
            raise InvalidRequest(f'There is no host "{name}".')
        if host.uuid == source.host_uuid and not self.may_stay:
            raise InvalidRequest(f'The server is on "{name}" already. Name another host.')
        if not steps.is_reachable(unit, host.uuid, self.silent_hosts):
            raise InvalidRequest(f'The host "{name}" is down.')
        self._check_able(unit, host, f'"{name}"')
        obstacle = moves.between_hosts(self.kind, unit.hosts[source.host_uuid], host)
        if obstacle := obstacle or moves.in_driver(migration.state_after, host):
            raise InvalidRequest(
                f'Cannot {_KINDS[self.kind].verb} the server to "{name}": {obstacle.text}.'
            )

    def _check_guest(self, server: Server) -> None:
        """Raise if what the guest holds, or its new flavor, rules this move out on any host."""
        stored = SerializedSpec.from_json(server.request_spec)
        spec = stored.view()
        obstacle = moves.in_guest(self.kind, spec, self.live_aliases)
        if self.flavor and not obstacle:
            new = stored.with_flavor(self.flavor).view().flavor
            obstacle = moves.between_flavors(spec.flavor, new, spec.is_bfv)
        if obstacle:
            raise InvalidRequest(
                f"Cannot {_KINDS[self.kind].verb} the server {server.uuid}: {obstacle.text}."
            )

    def _check_able(self, unit: UnitOfWork, host: Host, shown: str) -> None:
        """Raise unless a host's agent and driver can do this kind of move."""
        cannot = f"Cannot {_KINDS[self.kind].verb} the server {self.server_uuid}"
        if 0 < (version := self._version(unit, host)) < self.agent_version:
            raise Conflict(
                f"{cannot}: the agent of {shown} is at service version {version}, which is too "
                "old for moves (compute RPC 1.1). Upgrade it first."
            )
        if self.kind not in host.hypervisor.moves:
            raise InvalidRequest(f"{cannot}: the driver of {shown} does not support that.")

    def _version(self, unit: UnitOfWork, host: Host) -> int:
        """Return the service version of a host's agent, or 0 if none has ever registered."""
        agent = unit.agents.get(host.uuid)
        return (agent.version or 0) if agent else 0


@dataclass(frozen=True, slots=True)
class AssignMove:
    """Sends a move to the first of its candidates that can still be claimed."""

    limits: OperationLimits
    operation: Operation
    candidates: Sequence[Candidate]
    group: ServerGroup | None
    totals: Resources  # all that the server needs; a candidate omits kept shared resources

    def declare(self, prefetch: Prefetch) -> None:
        groups.declare_admission(prefetch, self.group)
        prefetch.for_work([self.operation.server_uuid])
        prefetch.nodes.update(candidate.root_uuid for candidate in self.candidates)
        prefetch.providers.update(uuid for c in self.candidates for uuid in c.allocations)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        if (operation := steps.if_current(unit, self.operation)) is None:
            return []
        if unit.now >= operation.deadline:
            return Move(unit, self.limits, operation).expired()
        for rank, candidate in enumerate(self.candidates, 1):
            try:
                with unit.all_or_nothing():
                    self._claim(unit, unit.migrations[operation.uuid], candidate)
            except (ClaimRefused, NoValidHost):
                continue
            operation = replace(operation, alternates=tuple(self.candidates[rank:]))
            return Move(unit, self.limits, operation).start(Step.PREPARE)
        # Losing a race is no failure of the move, so the scheduler is simply asked again.
        ledger.release(unit, operation.server_uuid)
        return Move(unit, self.limits, replace(operation, alternates=())).start(Step.SCHEDULE)

    def _claim(self, unit: UnitOfWork, migration: Migration, candidate: Candidate) -> None:
        server = unit.servers[migration.server_uuid]
        node = unit.providers.get(candidate.root_uuid)
        host = unit.hosts.get(node.host_uuid) if node else None
        if not (node and host) or host.disabled or migration.kind not in host.hypervisor.moves:
            raise ClaimRefused("The host does not take this move.")
        source = unit.hosts.get(migration.source.host_uuid)
        obstacle = moves.between_hosts(migration.kind, source, host) if source else None
        if obstacle := obstacle or moves.in_driver(migration.state_after, host):
            raise ClaimRefused(f"The move cannot be made, as {obstacle.text}.")
        if group := self.group:
            groups.admit(unit, group, [server.uuid], [node.uuid])
        group_uuid = group.uuid if group else None
        consumer = Consumer(server.uuid, server.project_id, server.user_id, group_uuid)
        shared = move_claims.claim_destination(unit, migration, consumer, candidate, self.totals)
        end = MoveEnd(host.uuid, host.name, node.uuid, node.name)
        unit.migrations.put(replace(migration, destination=end, pooled=shared))


@dataclass(frozen=True, slots=True)
class DecideResize:
    """Confirms a resize or a cold migration, or reverts it."""

    limits: OperationLimits
    uuid: str
    server_uuid: str
    keep: bool
    requester: Requester
    silent_hosts: Collection[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.server_uuid])
        prefetch.actions.add(self.uuid)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        if unit.actions.get(self.uuid):
            return []  # the request has come twice, and must not decide a later resize
        server = existing_server(unit, self.server_uuid)
        cannot = f"Cannot {'confirm' if self.keep else 'revert'} the resize of {server.uuid}"
        operation = unit.operations.get(server.uuid)
        if operation is None or operation.step is not Step.WAIT:
            raise Conflict(f"{cannot}: it is in {server.status}, with no resize waiting.")
        move = Move(unit, self.limits, operation, self.silent_hosts)
        if self.keep:
            return move.confirm(self.uuid, self.requester)
        source = unit.migrations[operation.uuid].source
        if not steps.is_reachable(unit, source.host_uuid, self.silent_hosts):
            raise Conflict(f"{cannot}: its old host is down. Confirm it, or wait for that host.")
        return move.revert(self.uuid, self.requester)
