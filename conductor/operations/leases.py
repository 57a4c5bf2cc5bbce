"""The changes that apply to any operation: a refusal, a result, a renewal and a takeover."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...objects.messages.servers import Attempt, MoveKind
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Migration, MoveEnd, Operation, Step
from ...store.servers import addresses, shelved_images
from . import steps
from .build import Build
from .delete import Delete
from .move_steps import Move
from .steps import DueStep, OperationLimits
from .tasks import ServerTask


@dataclass(frozen=True, slots=True)
class Refuse:
    """Ends builds and moves that cannot be scheduled."""

    limits: OperationLimits
    operations: Sequence[Operation]
    reason: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work(operation.server_uuid for operation in self.operations)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        due = []
        for operation in self.operations:
            if current := steps.if_current(unit, operation):
                kind = Move if unit.migrations.get(current.uuid) else Build
                due += kind(unit, self.limits, current).refused(self.reason)
        return due


@dataclass(frozen=True, slots=True)
class Renew:
    """Extends the leases of the steps that are still current, and returns those steps."""

    limits: OperationLimits
    operations: Sequence[Operation]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.update(operation.server_uuid for operation in self.operations)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        until = unit.now + self.limits.lease_time
        current = (steps.if_current(unit, operation) for operation in self.operations)
        return [steps.save(unit, replace(each, lease_until=until)) for each in current if each]


@dataclass(frozen=True, slots=True)
class RecordResult:
    """Applies an agent's result, unless the operation no longer waits for it.

    It returns the steps that are now due, and whether the server is on that agent's host.
    """

    limits: OperationLimits
    host_uuid: str
    attempt: Attempt
    failure: str | None
    silent_hosts: Collection[str] = ()
    holder: str | None = None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.attempt.server_uuid])
        prefetch.every_agent |= self.holder is not None
        addresses.declare(prefetch)
        shelved_images.declare(prefetch)

    def apply(self, unit: UnitOfWork) -> tuple[list[DueStep], bool]:
        if steps.is_displaced(unit, self.host_uuid, self.holder):
            return [], False
        uuid, due = self.attempt.server_uuid, []
        if operation := steps.awaiting_result(unit, self.attempt, self.host_uuid):
            machine = _state_machine(unit, self.limits, operation, self.silent_hosts)
            due = machine.succeeded() if self.failure is None else machine.failed(self.failure)
        server = unit.servers.get(uuid)
        elsewhere = server is not None and server.host_uuid != self.host_uuid
        return due, not (elsewhere or is_disowned(unit, uuid, self.host_uuid))


@dataclass(frozen=True, slots=True)
class TakeOver:
    """Repeats an operation's steps whose lease has expired, or gives up on their host."""

    limits: OperationLimits
    uuid: str
    silent_hosts: Collection[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.operations.add(self.uuid)
        prefetch.for_work(())
        shelved_images.declare(prefetch)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        return [
            due
            for operation in unit.operations.where("uuid", self.uuid)
            if operation.lease_until <= unit.now
            for due in _state_machine(unit, self.limits, operation, self.silent_hosts).expired()
        ]


def is_disowned(unit: UnitOfWork, server_uuid: str, host_uuid: str) -> bool:
    """Return whether a host must remove a guest. One that the store never knew is left alone."""
    server, operation = unit.servers.get(server_uuid), unit.operations.get(server_uuid)
    if server is None:
        return False
    if operation and (operation.step in steps.DELETING or operation.step is Step.DROP_COPY):
        return True
    owners = {server.host_uuid}
    if operation and (migration := unit.migrations.get(operation.uuid)):
        owners |= {end.host_uuid for end in _ends_with_a_copy(migration, operation.step) if end}
    return host_uuid not in owners


def _ends_with_a_copy(migration: Migration, step: Step) -> list[MoveEnd | None]:
    """Return the ends of a move whose copies it needs. A guest at another end is a stale one."""
    nothing_arrived = step in (Step.PREPARE, Step.CLEAR) and not migration.disturbed
    if nothing_arrived or step is Step.RESTORE:
        return [migration.source]
    if migration.kind is MoveKind.EVACUATION and step is Step.RELEASE:
        return [migration.destination]
    return [migration.source, migration.destination]


def _state_machine(
    unit: UnitOfWork, limits: OperationLimits, operation: Operation, silent_hosts: Collection[str]
) -> Build | Move | ServerTask | Delete:
    if operation.step in steps.DELETING:
        return Delete(unit, limits, operation, silent_hosts)
    if operation.step in steps.TASKS:
        return ServerTask(unit, limits, operation, silent_hosts)
    kind = Move if unit.migrations.get(operation.uuid) else Build
    return kind(unit, limits, operation, silent_hosts)
