"""A delete as a state machine: destroy the guest wherever it may be, then free its claims."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...objects.errors import NotFound
from ...objects.messages.servers import Status
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Failure, Operation, Step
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
            operation = replace(running, deadline=operation.deadline, alternates=(), failures=())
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
        """Note the failure. The step is tried again when its lease expires."""
        # After an interrupted move, the server and its claim may not be on one host.
        if not self.unit.migrations.get(self.operation.uuid):
            host_uuid, node_uuid = steps.target_of(self.unit, self.operation)
            host, node = self.unit.hosts.get(host_uuid), self.unit.providers.get(node_uuid)
            failure = Failure(host.name if host else "", node.name if node else "", reason)
            self.unit.operations.put(replace(self.operation, failures=(failure,)))
        return []

    def expired(self) -> list[DueStep]:
        """Handle an expired lease: repeat the step, or skip a host that is down or too slow."""
        if not self._is_host_reachable():
            return self.succeeded()
        if self.unit.now < self.operation.deadline:
            return [steps.repeat(self.unit, self.limits, self.operation)]
        return self._give_up() if self.operation.failures else self.succeeded()

    def _give_up(self) -> list[DueStep]:
        """Leave the server in ERROR with its host and claim, as its guest is still there."""
        unit, uuid = self.unit, self.operation.server_uuid
        unit.operations.delete(uuid)
        fault = f"The server could not be deleted. {self.operation.failures[-1].reason}"
        steps.update_server(unit, uuid, status=Status.ERROR, fault=fault)
        actions.end_by_server_status(unit, unit.servers[uuid])
        return []

    def _is_host_reachable(self) -> bool:
        host_uuid, _ = steps.target_of(self.unit, self.operation)
        return steps.is_reachable(self.unit, host_uuid, self.silent_hosts)
