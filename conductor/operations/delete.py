"""A delete: destroy the guest on every host that may have any of it, then free the claims."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...objects.errors import NotFound
from ...objects.messages.servers import Status
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Books, Needs
from ...store.records import Operation, Step
from . import actions, steps
from .actions import Asker
from .steps import Rules, Task


@dataclass(frozen=True, slots=True)
class OpenDelete:
    """A delete takes the place of whatever else was under way."""

    rules: Rules
    uuid: str
    server_uuid: str
    silent_hosts: Collection[str]
    asker: Asker = field(default_factory=Asker)

    def declare(self, needs: Needs) -> None:
        needs.for_work([self.server_uuid])

    def apply(self, books: Books) -> list[Task]:
        if (server := books.servers.get(self.server_uuid)) is None:
            raise NotFound(f"There is no server {self.server_uuid}.")
        running = books.operations.get(server.uuid)
        if server.status is Status.DELETED or (running and running.step in steps.DELETING):
            return []
        actions.begin(books, server.uuid, self.uuid, actions.DELETE, self.asker)
        operation = steps.opened(books, self.rules, server, self.uuid)
        if running and books.migrations.get(running.uuid):
            # It goes on under the migration's UUID, which leads to the other host and claim.
            operation = replace(running, deadline=operation.deadline, alternates=())
            return Delete(books, self.rules, operation, self.silent_hosts).start(Step.DISCARD)
        return Delete(books, self.rules, operation, self.silent_hosts).start(Step.DESTROY)


@dataclass(frozen=True, slots=True)
class Delete:
    """What follows each thing that can happen to a delete.

    A host that cannot be reached is passed over. Its agent clears up when it is back.
    """

    books: Books
    rules: Rules
    operation: Operation
    silent_hosts: Collection[str]

    def start(self, step: Step) -> list[Task]:
        deadline = self.books.now + self.rules.timeout
        ready = replace(self, operation=replace(self.operation, step=step, deadline=deadline))
        if not ready._is_heard():
            return ready.succeeded()
        return [steps.begin(self.books, self.rules, ready.operation, step)]

    def succeeded(self) -> list[Task]:
        books, operation = self.books, self.operation
        if operation.step is Step.DISCARD:
            return self.start(Step.DESTROY)
        if migration := books.migrations.get(operation.uuid):
            ledger.release(books, migration.uuid)
            books.migrations.put(replace(migration, status="cancelled", updated_at=books.now))
        steps.close(books, operation.server_uuid, Status.DELETED)
        actions.end_as_it_turned_out(books, books.servers[operation.server_uuid])
        return []

    def failed(self, reason: str) -> list[Task]:
        return []  # it is tried again when its lease expires

    def expired(self) -> list[Task]:
        if self.books.now >= self.operation.deadline or not self._is_heard():
            return self.succeeded()
        return [steps.repeat(self.books, self.rules, self.operation)]

    def _is_heard(self) -> bool:
        host_uuid, _ = steps.addressee(self.books, self.operation)
        return steps.is_reachable(self.books, host_uuid, self.silent_hosts)
