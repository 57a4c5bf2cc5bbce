"""A delete: destroy the guest on every host that may have any of it, then free the claims."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...objects.errors import NotFound
from ...objects.messages.servers import Status
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Operation, Step
from . import actions, steps
from .actions import Requester
from .steps import DueStep, OperationLimits


@dataclass(frozen=True, slots=True)
class OpenDelete:
    """A delete takes the place of whatever else was under way."""

    rules: OperationLimits
    uuid: str
    server_uuid: str
    silent_hosts: Collection[str]
    asker: Requester = field(default_factory=Requester)

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.server_uuid])

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        if (server := unit.servers.get(self.server_uuid)) is None:
            raise NotFound(f"There is no server {self.server_uuid}.")
        running = unit.operations.get(server.uuid)
        if server.status is Status.DELETED or (running and running.step in steps.DELETING):
            return []
        actions.begin(unit, server.uuid, self.uuid, actions.DELETE, self.asker)
        operation = steps.opened(unit, self.rules, server, self.uuid)
        if running and unit.migrations.get(running.uuid):
            # It goes on under the migration's UUID, which leads to the other host and claim.
            operation = replace(running, deadline=operation.deadline, alternates=())
            return Delete(unit, self.rules, operation, self.silent_hosts).start(Step.DISCARD)
        return Delete(unit, self.rules, operation, self.silent_hosts).start(Step.DESTROY)


@dataclass(frozen=True, slots=True)
class Delete:
    """What follows each thing that can happen to a delete.

    A host that cannot be reached is passed over. Its agent clears up when it is back.
    """

    unit: UnitOfWork
    rules: OperationLimits
    operation: Operation
    silent_hosts: Collection[str]

    def start(self, step: Step) -> list[DueStep]:
        deadline = self.unit.now + self.rules.timeout
        ready = replace(self, operation=replace(self.operation, step=step, deadline=deadline))
        if not ready._is_heard():
            return ready.succeeded()
        return [steps.begin(self.unit, self.rules, ready.operation, step)]

    def succeeded(self) -> list[DueStep]:
        unit, operation = self.unit, self.operation
        if operation.step is Step.DISCARD:
            return self.start(Step.DESTROY)
        if migration := unit.migrations.get(operation.uuid):
            ledger.release(unit, migration.uuid)
            unit.migrations.put(replace(migration, status="cancelled", updated_at=unit.now))
        steps.close(unit, operation.server_uuid, Status.DELETED)
        actions.end_as_it_turned_out(unit, unit.servers[operation.server_uuid])
        return []

    def failed(self, reason: str) -> list[DueStep]:
        return []  # it is tried again when its lease expires

    def expired(self) -> list[DueStep]:
        if self.unit.now >= self.operation.deadline or not self._is_heard():
            return self.succeeded()
        return [steps.repeat(self.unit, self.rules, self.operation)]

    def _is_heard(self) -> bool:
        host_uuid, _ = steps.addressee(self.unit, self.operation)
        return steps.is_reachable(self.unit, host_uuid, self.silent_hosts)
