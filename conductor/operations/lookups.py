"""Read-only lookups of servers, migrations and their operations."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...objects.errors import HostTaken
from ...objects.messages.servers import Attempt, MigrationInfo, ServerInfo
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Step
from .leases import is_disowned
from .steps import awaiting_result, is_displaced


@dataclass(frozen=True, slots=True)
class DescribeServers:
    """Returns the state of some servers. Those that the store never had are left out."""

    uuids: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.update(self.uuids)

    def apply(self, unit: UnitOfWork) -> list[ServerInfo]:
        found = []
        for server in filter(None, map(unit.servers.get, self.uuids)):
            host, node = unit.hosts.get(server.host_uuid), unit.providers.get(server.node_uuid)
            operation = unit.operations.get(server.uuid)
            found.append(
                ServerInfo(
                    server.uuid,
                    server.name,
                    server.status,
                    host=host.name if host else None,
                    node=node.name if node else None,
                    fault=server.fault,
                    busy=operation is not None and operation.step is not Step.WAIT,
                    state=server.state,
                )
            )
        return found


@dataclass(frozen=True, slots=True)
class DescribeMigrations:
    """Returns the state of some migrations. Those that the store never had are left out."""

    uuids: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.migrations.update(self.uuids)

    def apply(self, unit: UnitOfWork) -> list[MigrationInfo]:
        return [
            MigrationInfo(
                each.uuid,
                each.server_uuid,
                each.kind,
                each.status,
                each.source.host,
                each.destination.host if each.destination else None,
                each.fault,
            )
            for each in filter(None, map(unit.migrations.get, self.uuids))
        ]


@dataclass(frozen=True, slots=True)
class IsDue:
    """Returns whether an operation still waits for a host to do a step."""

    host_uuid: str
    attempt: Attempt
    holder: str | None = None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.steps.add(self.attempt.server_uuid)
        if self.holder is not None:
            prefetch.agents_of.add(self.host_uuid)

    def apply(self, unit: UnitOfWork) -> bool:
        if is_displaced(unit, self.host_uuid, self.holder):
            return False
        return awaiting_result(unit, self.attempt, self.host_uuid) is not None


@dataclass(frozen=True, slots=True)
class CheckHolder:
    """Raises ``HostTaken`` if another agent than this holder has taken a host over."""

    host_uuid: str
    holder: str | None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.hosts.add(self.host_uuid)
        prefetch.every_agent = True

    def apply(self, unit: UnitOfWork) -> None:
        if is_displaced(unit, self.host_uuid, self.holder):
            raise HostTaken.for_host(unit.hosts[self.host_uuid].name)


@dataclass(frozen=True, slots=True)
class FindDisowned:
    """Returns those of its guests that a host must remove."""

    host_uuid: str
    guests: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.update(self.guests)

    def apply(self, unit: UnitOfWork) -> list[str]:
        return [uuid for uuid in self.guests if is_disowned(unit, uuid, self.host_uuid)]
