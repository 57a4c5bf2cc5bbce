"""A delete as a state machine: destroy the guest wherever it may be, then free its claims."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...objects.errors import NotFound
from ...objects.messages.servers import Status
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Operation, Step
from ...store.servers import shelved_images
from . import actions, steps
from .actions import Requester
from .steps import DueStep, OperationLimits


@dataclass(frozen=True, slots=True)
class OpenDelete:
    """Starts a delete, which replaces any other operation of the server."""

    limits: OperationLimits
    uuid: str
    server_uuid: str
    silent_hosts: Collection[str]
    requester: Requester = field(default_factory=Requester)

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.server_uuid])
        shelved_images.declare(prefetch)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        if (server := unit.servers.get(self.server_uuid)) is None:
            raise NotFound(f"There is no server {self.server_uuid}.")
        running = unit.operations.get(server.uuid)
        if server.status is Status.DELETED or (running and running.step in steps.DELETING):
            return []
        actions.begin(unit, server.uuid, self.uuid, actions.DELETE, self.requester)
        operation = steps.new_operation(unit, self.limits, server, self.uuid)
        if running and unit.migrations.get(running.uuid):
            # The delete keeps the migration's UUID, by which it finds the other host and claim.
            operation = replace(running, deadline=operation.deadline, alternates=())
            return Delete(unit, self.limits, operation, self.silent_hosts).start(Step.DISCARD)
        return Delete(unit, self.limits, operation, self.silent_hosts).start(Step.DESTROY)


@dataclass(frozen=True, slots=True)
class Delete:
    """The transitions of a delete. Each method takes an event, and returns the steps now due.

    A host that cannot be reached is skipped. Its agent removes the guest when it is back.
    """

    unit: UnitOfWork
    limits: OperationLimits
    operation: Operation
    silent_hosts: Collection[str]

    def start(self, step: Step) -> list[DueStep]:
        """Begin a step, or skip it if its host cannot be reached."""
        deadline = self.unit.now + self.limits.timeout
        ready = replace(self, operation=replace(self.operation, step=step, deadline=deadline))
        if not ready._is_host_reachable():
            return ready.succeeded()
        return [steps.begin(self.unit, self.limits, ready.operation, step)]

    def succeeded(self) -> list[DueStep]:
        unit, operation = self.unit, self.operation
        if operation.step is Step.DISCARD:
            return self.start(Step.DESTROY)
        if migration := unit.migrations.get(operation.uuid):
            ledger.release(unit, migration.uuid)
            unit.migrations.put(replace(migration, status="cancelled", updated_at=unit.now))
        shelved_images.remove(unit, unit.servers[operation.server_uuid])
        steps.close(unit, operation.server_uuid, Status.DELETED)
        steps.update_server(unit, operation.server_uuid, state=None, address=None)
        actions.end_by_server_status(unit, unit.servers[operation.server_uuid])
        return []

    def failed(self, reason: str) -> list[DueStep]:
        return []  # it is tried again when its lease expires

    def expired(self) -> list[DueStep]:
        """Handle an expired lease: repeat the step, or skip a host that is down or too slow."""
        if self.unit.now >= self.operation.deadline or not self._is_host_reachable():
            return self.succeeded()
        return [steps.repeat(self.unit, self.limits, self.operation)]

    def _is_host_reachable(self) -> bool:
        host_uuid, _ = steps.target_of(self.unit, self.operation)
        return steps.is_reachable(self.unit, host_uuid, self.silent_hosts)
