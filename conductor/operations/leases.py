"""The changes that apply to any operation. Each returns the steps that are now due."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...objects.messages.servers import Attempt
from ...store.engine.unit_of_work import Books, Needs
from ...store.records import Operation, Step
from . import steps
from .build import Assign, Build, OpenBuild
from .delete import Delete, OpenDelete
from .move_steps import Move
from .steps import Rules, Task

__all__ = [
    "Assign",
    "Finish",
    "OpenBuild",
    "OpenDelete",
    "Refuse",
    "Renew",
    "Rules",
    "TakeOver",
    "Task",
    "is_disowned",
]


@dataclass(frozen=True, slots=True)
class Refuse:
    """End builds and moves that cannot be scheduled."""

    rules: Rules
    operations: Sequence[Operation]
    reason: str

    def declare(self, needs: Needs) -> None:
        needs.for_work(operation.server_uuid for operation in self.operations)

    def apply(self, books: Books) -> list[Task]:
        due = []
        for operation in self.operations:
            if current := steps.unchanged(books, operation):
                kind = Move if books.migrations.get(current.uuid) else Build
                due += kind(books, self.rules, current).refused(self.reason)
        return due


@dataclass(frozen=True, slots=True)
class Renew:
    """Keep the lease on steps that are still being worked on, and return those."""

    rules: Rules
    operations: Sequence[Operation]

    def declare(self, needs: Needs) -> None:
        needs.servers.update(operation.server_uuid for operation in self.operations)

    def apply(self, books: Books) -> list[Task]:
        until = books.now + self.rules.lease_time
        current = (steps.unchanged(books, operation) for operation in self.operations)
        return [steps.task(books, replace(each, lease_until=until)) for each in current if each]


@dataclass(frozen=True, slots=True)
class Finish:
    """Take an agent's result. Return what is due next, and whether the server is on that host."""

    rules: Rules
    host_uuid: str
    attempt: Attempt
    failure: str | None
    silent_hosts: Collection[str] = ()

    def declare(self, needs: Needs) -> None:
        needs.for_work([self.attempt.server_uuid])

    def apply(self, books: Books) -> tuple[list[Task], bool]:
        uuid, due = self.attempt.server_uuid, []
        if operation := steps.awaiting(books, self.attempt, self.host_uuid):
            course = _course(books, self.rules, operation, self.silent_hosts)
            due = course.succeeded() if self.failure is None else course.failed(self.failure)
        server = books.servers.get(uuid)
        elsewhere = server is not None and server.host_uuid != self.host_uuid
        return due, not (elsewhere or is_disowned(books, uuid, self.host_uuid))


@dataclass(frozen=True, slots=True)
class TakeOver:
    """Repeat the steps whose lease has expired, or give up on their host."""

    rules: Rules
    uuid: str
    silent_hosts: Collection[str]

    def declare(self, needs: Needs) -> None:
        needs.operations.add(self.uuid)
        needs.for_work(())

    def apply(self, books: Books) -> list[Task]:
        return [
            task
            for operation in books.operations.where("uuid", self.uuid)
            if operation.lease_until <= books.now
            for task in _course(books, self.rules, operation, self.silent_hosts).expired()
        ]


def is_disowned(books: Books, server_uuid: str, host_uuid: str) -> bool:
    """Say whether a host must keep nothing of a guest. One that the store never knew is left."""
    server, operation = books.servers.get(server_uuid), books.operations.get(server_uuid)
    if server is None:
        return False
    if operation and operation.step in steps.DELETING:
        return True
    owners = {server.host_uuid}
    migration = books.migrations.get(operation.uuid) if operation else None
    if operation and migration and operation.step is not Step.RESTORE:
        owners |= {end.host_uuid for end in (migration.source, migration.destination) if end}
    return host_uuid not in owners


def _course(
    books: Books, rules: Rules, operation: Operation, silent_hosts: Collection[str]
) -> Build | Move | Delete:
    if operation.step in steps.DELETING:
        return Delete(books, rules, operation, silent_hosts)
    kind = Move if books.migrations.get(operation.uuid) else Build
    return kind(books, rules, operation, silent_hosts)
