"""The changes that open a move, give it a destination, and confirm or revert it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from ...objects.errors import ClaimRefused, Conflict, InvalidRequest, NotFound, NoValidHost
from ...objects.messages.servers import MoveKind, Status
from ...objects.primitives import flavor_of
from ...providers.host import Host
from ...providers.inventory import Resources
from ...providers.request.model import Candidate
from ...providers.server_group import ServerGroup
from ...store import schema
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Books, Needs
from ...store.records import Consumer, End, Migration, Operation, Server, Step
from ...store.store import Store
from . import actions, move_claims, steps
from .actions import Asker
from .move_steps import Move
from .steps import Rules, Task


@dataclass(frozen=True, slots=True)
class _Kind:
    verb: str
    action: str  # Nova's name for it
    status: Status


_KINDS = {
    MoveKind.RESIZE: _Kind("resize", "resize", Status.RESIZE),
    MoveKind.COLD: _Kind("cold migrate", "migrate", Status.RESIZE),
    MoveKind.LIVE: _Kind("live migrate", "live-migration", Status.MIGRATING),
    MoveKind.EVACUATION: _Kind("evacuate", "evacuate", Status.REBUILD),
}


@dataclass(frozen=True, slots=True)
class OpenMove:
    """Hand the server's claim to a new migration, unless the move cannot work."""

    rules: Rules
    uuid: str
    server_uuid: str
    kind: MoveKind
    asker: Asker
    silent_hosts: Collection[str]
    agent_version: int  # the oldest service version whose agents take part in moves
    host: str | None = None
    flavor: str | None = None  # the new one's primitive, as JSON
    may_stay: bool = False

    def declare(self, needs: Needs) -> None:
        needs.for_work([self.server_uuid])
        needs.migrations.add(self.uuid)
        needs.host_names.update([self.host] if self.host else [])
        needs.every_agent = True

    def apply(self, books: Books) -> list[Task]:
        if books.migrations.get(self.uuid):
            return []  # the request has come twice
        running = books.operations.get(_living(books, self.server_uuid).uuid)
        if running and running.step is Step.RESTORE and self.kind is MoveKind.EVACUATION:
            Move(books, self.rules, running).give_up_restoring("The host went down.")
        server = books.servers[self.server_uuid]
        source = self._source(books, server)
        if self.host:
            self._check_destination(books, self.host, source)

        old_flavor, kind = flavor_of(server.request_spec), _KINDS[self.kind]
        migration = Migration(
            self.uuid,
            server.uuid,
            self.kind,
            "accepted",
            self.asker.project_id,
            self.asker.user_id,
            created_at=books.now,
            updated_at=books.now,
            source=source,
            old_flavor=old_flavor,
            new_flavor=self.flavor or old_flavor,
            status_before=server.status,
            requested_host=self.host,
            may_stay=self.may_stay,
        )
        move_claims.hand_to_migration(books, books.migrations.put(migration))
        actions.begin(books, server.uuid, self.uuid, kind.action, self.asker)
        steps.update(books, server.uuid, status=kind.status)
        operation = steps.opened(books, self.rules, server, self.uuid)
        return Move(books, self.rules, operation).go(Step.SCHEDULE)

    def _source(self, books: Books, server: Server) -> End:
        cannot = f"Cannot {_KINDS[self.kind].verb} the server {server.uuid}"
        host, node = books.hosts.get(server.host_uuid), books.providers.get(server.node_uuid)
        if running := books.operations.get(server.uuid):
            state = "being deleted" if running.step in steps.DELETING else f"in {server.status}"
            raise Conflict(f"{cannot} while it is {state}.")
        if host is None or node is None:
            raise Conflict(f"{cannot}: it is in {server.status}, on no host.")
        if server.status is Status.ERROR and self.kind is MoveKind.LIVE:
            raise Conflict(f"{cannot} while it is in ERROR.")
        if books.consumers.get(server.uuid) is None:
            raise Conflict(f"{cannot}: its allocations have been removed.")
        up = steps.is_reachable(books, host.uuid, self.silent_hosts)
        if up and self.kind is MoveKind.EVACUATION:
            raise InvalidRequest(f"{cannot}: its host is still up. Migrate it, or force it down.")
        if not up and self.kind is not MoveKind.EVACUATION:
            raise Conflict(f"{cannot}: its host is down. Evacuate it instead.")
        # A dead host is sent nothing, so only a driver that is known not to allow it matters.
        if up or self._version(books, host) >= self.agent_version:
            self._check_able(books, host, "its host")
        return End(host.uuid, host.name, node.uuid, node.name)

    def _check_destination(self, books: Books, name: str, source: End) -> None:
        if (host := books.hosts.first("name", name)) is None:
            raise InvalidRequest(f'There is no host "{name}".')
        if host.uuid == source.host_uuid and not self.may_stay:
            raise InvalidRequest(f'The server is on "{name}" already. Name another host.')
        if not steps.is_reachable(books, host.uuid, self.silent_hosts):
            raise InvalidRequest(f'The host "{name}" is down.')
        self._check_able(books, host, f'"{name}"')

    def _check_able(self, books: Books, host: Host, shown: str) -> None:
        cannot = f"Cannot {_KINDS[self.kind].verb} the server {self.server_uuid}"
        if 0 < (version := self._version(books, host)) < self.agent_version:
            raise Conflict(
                f"{cannot}: the agent of {shown} is at service version {version}, which is too "
                "old for moves (compute RPC 1.1). Upgrade it first."
            )
        if self.kind not in host.hypervisor.moves:
            raise InvalidRequest(f"{cannot}: the driver of {shown} does not support that.")

    def _version(self, books: Books, host: Host) -> int:
        """Return 0 if no agent has ever registered for the host."""
        agent = books.agents.get(host.uuid)
        return (agent.version or 0) if agent else 0


@dataclass(frozen=True, slots=True)
class AssignMove:
    """Send a move to the first of its candidates that can still be claimed."""

    rules: Rules
    operation: Operation
    candidates: Sequence[Candidate]
    group: ServerGroup | None
    totals: Resources  # all that the server needs, which a candidate lacks if a pool is kept

    def declare(self, needs: Needs) -> None:
        ledger.declare_group(needs, self.group)
        needs.for_work([self.operation.server_uuid])
        needs.nodes.update(candidate.root_uuid for candidate in self.candidates)
        needs.providers.update(uuid for c in self.candidates for uuid in c.allocations)

    def apply(self, books: Books) -> list[Task]:
        if (operation := steps.unchanged(books, self.operation)) is None:
            return []
        if books.now >= operation.deadline:
            return Move(books, self.rules, operation).expired()
        for rank, candidate in enumerate(self.candidates, 1):
            try:
                with books.all_or_nothing():
                    self._claim(books, books.migrations[operation.uuid], candidate)
            except (ClaimRefused, NoValidHost):
                continue
            operation = replace(operation, alternates=tuple(self.candidates[rank:]))
            return Move(books, self.rules, operation).go(Step.PREPARE)
        # Losing a race is no failure of the move, so the scheduler is simply asked again.
        ledger.release(books, operation.server_uuid)
        return Move(books, self.rules, replace(operation, alternates=())).go(Step.SCHEDULE)

    def _claim(self, books: Books, migration: Migration, candidate: Candidate) -> None:
        server, node = (
            books.servers[migration.server_uuid],
            books.providers.get(candidate.root_uuid),
        )
        host = books.hosts.get(node.host_uuid) if node else None
        if not (node and host) or host.disabled or migration.kind not in host.hypervisor.moves:
            raise ClaimRefused("The host does not take this move.")
        if group := self.group:
            members = ledger.members_to_join(books, group, [server.uuid])
            ledger.admit(books, group, members, node.uuid)
        group_uuid = group.uuid if group else None
        consumer = Consumer(server.uuid, server.project_id, server.user_id, group_uuid)
        pooled = move_claims.claim_destination(books, migration, consumer, candidate, self.totals)
        end = End(host.uuid, host.name, node.uuid, node.name)
        books.migrations.put(replace(migration, destination=end, pooled=pooled))


@dataclass(frozen=True, slots=True)
class Decide:
    """Confirm a resize or a cold migration, or revert it."""

    rules: Rules
    uuid: str
    server_uuid: str
    keep: bool
    asker: Asker
    silent_hosts: Collection[str]

    def declare(self, needs: Needs) -> None:
        needs.for_work([self.server_uuid])
        needs.actions.add(self.uuid)

    def apply(self, books: Books) -> list[Task]:
        if books.actions.get(self.uuid):
            return []  # the request has come twice, and must not decide a later resize
        server = _living(books, self.server_uuid)
        cannot = f"Cannot {'confirm' if self.keep else 'revert'} the resize of {server.uuid}"
        operation = books.operations.get(server.uuid)
        if operation is None or operation.step is not Step.WAIT:
            raise Conflict(f"{cannot}: it is in {server.status}, with no resize waiting.")
        move = Move(books, self.rules, operation, self.silent_hosts)
        if self.keep:
            return move.confirm(self.uuid, self.asker)
        source = books.migrations[operation.uuid].source
        if not steps.is_reachable(books, source.host_uuid, self.silent_hosts):
            raise Conflict(f"{cannot}: its old host is down. Confirm it, or wait for that host.")
        return move.revert(self.uuid, self.asker)


async def hosts_unable_to(store: Store, kind: MoveKind) -> list[str]:
    """Name the hosts that cannot take part in a kind of move. Old agents declare none."""
    query = sa.select(schema.hosts.c.name, schema.hosts.c.hypervisor)
    rows = await store.database.read(lambda connection: connection.execute(query))
    return [name for name, hypervisor in rows if kind not in hypervisor.moves]


def _living(books: Books, uuid: str) -> Server:
    server = books.servers.get(uuid)
    if server is None or server.status is Status.DELETED:
        raise NotFound(f"There is no server {uuid}.")
    return server
