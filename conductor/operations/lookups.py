"""Read-only lookups of servers, migrations and their operations."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...objects.errors import HostTaken, NoValidHost
from ...objects.messages.servers import Attempt, MigrationInfo, ServerInfo
from ...providers.index.forest import Forest
from ...providers.request.model import Candidate, ResourceRequest
from ...providers.search import candidates
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Operation, Step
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
        prefetch.servers.add(self.attempt.server_uuid)
        prefetch.every_agent |= self.holder is not None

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


@dataclass(frozen=True, slots=True)
class FitToNode:
    """Works out the allocations on a node, for a scheduler whose reply gives only its name."""

    operation: Operation
    node: str
    request: ResourceRequest
    needs_devices: bool = False

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.consumers.add(self.operation.server_uuid)
        prefetch.tree_names.add(self.node)

    def apply(self, unit: UnitOfWork) -> Sequence[Candidate] | None:
        """Return None if there is no such node, and no candidates if it is full."""
        consumer = unit.consumers.get(self.operation.server_uuid)
        if consumer and consumer.claim_key == self.operation.uuid:
            return consumer.choices
        if self.needs_devices:
            raise NoValidHost(
                "The request needs PCI devices (pci_passthrough:alias), which are claimed only "
                "from scheduler RPC 4.4. Raise [upgrade_levels] scheduler."
            )
        if (node := unit.providers.first("name", self.node)) is None:
            return None
        forest = Forest()
        for provider in unit.providers.where("root_uuid", node.root_uuid):
            forest.put(provider)
            forest.usages[provider.uuid] = unit.usage(provider.uuid)
        first = next(filter(None, candidates(forest, node.root_uuid, self.request)), None)
        return [first] if first else []
