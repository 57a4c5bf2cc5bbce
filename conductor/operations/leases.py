"""The changes that apply to any operation. Each returns the steps that are now due."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...objects.messages.servers import Attempt
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Operation, Step
from . import steps
from .build import Assign, Build, OpenBuild
from .delete import Delete, OpenDelete
from .move_steps import Move
from .steps import DueStep, OperationLimits

__all__ = [
    "Assign",
    "DueStep",
    "Finish",
    "OpenBuild",
    "OpenDelete",
    "OperationLimits",
    "Refuse",
    "Renew",
    "TakeOver",
    "is_disowned",
]


@dataclass(frozen=True, slots=True)
class Refuse:
    """End builds and moves that cannot be scheduled."""

    rules: OperationLimits
    operations: Sequence[Operation]
    reason: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work(operation.server_uuid for operation in self.operations)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        due = []
        for operation in self.operations:
            if current := steps.unchanged(unit, operation):
                kind = Move if unit.migrations.get(current.uuid) else Build
                due += kind(unit, self.rules, current).refused(self.reason)
        return due


@dataclass(frozen=True, slots=True)
class Renew:
    """Keep the lease on steps that are still being worked on, and return those."""

    rules: OperationLimits
    operations: Sequence[Operation]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.update(operation.server_uuid for operation in self.operations)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        until = unit.now + self.rules.lease_time
        current = (steps.unchanged(unit, operation) for operation in self.operations)
        return [steps.task(unit, replace(each, lease_until=until)) for each in current if each]


@dataclass(frozen=True, slots=True)
class Finish:
    """Take an agent's result. Return what is due next, and whether the server is on that host."""

    rules: OperationLimits
    host_uuid: str
    attempt: Attempt
    failure: str | None
    silent_hosts: Collection[str] = ()

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.attempt.server_uuid])

    def apply(self, unit: UnitOfWork) -> tuple[list[DueStep], bool]:
        uuid, due = self.attempt.server_uuid, []
        if operation := steps.awaiting(unit, self.attempt, self.host_uuid):
            course = _course(unit, self.rules, operation, self.silent_hosts)
            due = course.succeeded() if self.failure is None else course.failed(self.failure)
        server = unit.servers.get(uuid)
        elsewhere = server is not None and server.host_uuid != self.host_uuid
        return due, not (elsewhere or is_disowned(unit, uuid, self.host_uuid))


@dataclass(frozen=True, slots=True)
class TakeOver:
    """Repeat the steps whose lease has expired, or give up on their host."""

    rules: OperationLimits
    uuid: str
    silent_hosts: Collection[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.operations.add(self.uuid)
        prefetch.for_work(())

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        return [
            task
            for operation in unit.operations.where("uuid", self.uuid)
            if operation.lease_until <= unit.now
            for task in _course(unit, self.rules, operation, self.silent_hosts).expired()
        ]


def is_disowned(unit: UnitOfWork, server_uuid: str, host_uuid: str) -> bool:
    """Say whether a host must keep nothing of a guest. One that the store never knew is left."""
    server, operation = unit.servers.get(server_uuid), unit.operations.get(server_uuid)
    if server is None:
        return False
    if operation and operation.step in steps.DELETING:
        return True
    owners = {server.host_uuid}
    migration = unit.migrations.get(operation.uuid) if operation else None
    if operation and migration and operation.step is not Step.RESTORE:
        owners |= {end.host_uuid for end in (migration.source, migration.destination) if end}
    return host_uuid not in owners


def _course(
    unit: UnitOfWork, rules: OperationLimits, operation: Operation, silent_hosts: Collection[str]
) -> Build | Move | Delete:
    if operation.step in steps.DELETING:
        return Delete(unit, rules, operation, silent_hosts)
    kind = Move if unit.migrations.get(operation.uuid) else Build
    return kind(unit, rules, operation, silent_hosts)
