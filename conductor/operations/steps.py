"""What every operation shares: its steps, with their leases and epochs, and its ending.

A step may be lost, or done twice. Its lease and its epoch make both harmless.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ...objects.messages.servers import Attempt, Status
from ...providers.inventory import Allocations
from ...settings import Settings
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Books
from ...store.records import Migration, Operation, Server, Step
from . import actions

CONFIRM_SECONDS = 24 * 3600.0
AT_SOURCE = frozenset({Step.SEND, Step.RELEASE, Step.RESTORE})
AT_DESTINATION = frozenset({Step.PREPARE, Step.RECEIVE, Step.CLEAR})
DELETING = frozenset({Step.DISCARD, Step.DESTROY})


@dataclass(frozen=True, slots=True)
class Task:
    """An operation's next step, with all that is needed to carry it out."""

    operation: Operation
    server: Server
    host: str = ""  # the one that is to do it
    node: str = ""
    allocations: Allocations | None = None  # what the guest has there
    migration: Migration | None = None


@dataclass(frozen=True, slots=True)
class Rules:
    lease_time: float
    timeout: float
    max_attempts: int
    confirm_time: float = CONFIRM_SECONDS  # after this, a resize confirms itself

    @classmethod
    def of(cls, settings: Settings) -> "Rules":
        conductor = settings.conductor
        return cls(
            conductor.lease_time,
            conductor.build_timeout,
            settings.scheduler.max_attempts,
            conductor.confirm_time,
        )


def opened(books: Books, rules: Rules, server: Server, uuid: str) -> Operation:
    return Operation(server.uuid, uuid, Step.SCHEDULE, 0, 0, books.now, books.now + rules.timeout)


def unchanged(books: Books, known: Operation) -> Operation | None:
    """Return the stored operation, unless it has moved on or been taken over."""
    stored = books.operations.get(known.server_uuid)
    return stored if stored and (stored.uuid, stored.epoch) == (known.uuid, known.epoch) else None


def awaiting(books: Books, attempt: Attempt, host_uuid: str) -> Operation | None:
    """Return the operation, if it still waits for this host to do this step."""
    operation = books.operations.get(attempt.server_uuid)
    if (
        operation
        and operation.uuid == attempt.operation
        and operation.step_epoch <= attempt.epoch <= operation.epoch
        and addressee(books, operation)[0] == host_uuid
    ):
        return operation
    return None


def addressee(books: Books, operation: Operation) -> tuple[str | None, str | None]:
    """Return the UUIDs of the host that a step is for, and of its node."""
    server, step = books.servers[operation.server_uuid], operation.step
    migration = books.migrations.get(operation.uuid)
    if migration is None or step is Step.DESTROY:
        return server.host_uuid, server.node_uuid
    if step is Step.DISCARD:
        has_left = server.host_uuid != migration.source.host_uuid
        end = migration.source if has_left else migration.destination
    elif step in AT_SOURCE:
        end = migration.source
    else:
        end = migration.destination if step in AT_DESTINATION else None
    return (end.host_uuid, end.node_uuid) if end else (None, None)


def begin(books: Books, rules: Rules, operation: Operation, step: Step) -> Task:
    epoch, until = operation.epoch + 1, books.now + rules.lease_time
    operation = replace(operation, step=step, epoch=epoch, step_epoch=epoch, lease_until=until)
    due = task(books, operation)
    actions.start_event(books, operation.server_uuid, step, due.host or None)
    actions.set_busy(books, operation.server_uuid, _roots_at_work(due))
    return due


def repeat(books: Books, rules: Rules, operation: Operation) -> Task:
    until = books.now + rules.lease_time
    return task(books, replace(operation, epoch=operation.epoch + 1, lease_until=until))


def task(books: Books, operation: Operation) -> Task:
    books.operations.put(operation)
    host_uuid, node_uuid = addressee(books, operation)
    host, node = books.hosts.get(host_uuid), books.providers.get(node_uuid)
    migration = books.migrations.get(operation.uuid)
    leaving = migration and operation.step in (Step.SEND, Step.RELEASE)
    consumer = books.consumers.get(operation.uuid if leaving else operation.server_uuid)
    allocations = consumer.allocations if consumer else None
    if migration and not leaving:
        allocations = ledger.overlaid(allocations or {}, migration.pooled)
    return Task(
        operation,
        books.servers[operation.server_uuid],
        host.name if host else "",
        node.name if node else "",
        allocations,
        migration,
    )


def close(books: Books, server_uuid: str, status: Status, fault: str | None = None) -> None:
    """End a server's operation with nothing claimed."""
    ledger.release(books, server_uuid)
    books.operations.delete(server_uuid)
    update(books, server_uuid, status=status, fault=fault, host_uuid=None, node_uuid=None)


def update(books: Books, server_uuid: str, **fields: Any) -> None:
    books.servers.put(replace(books.servers[server_uuid], updated_at=books.now, **fields))


def is_reachable(books: Books, host_uuid: str | None, silent_hosts: Collection[str]) -> bool:
    host = books.hosts.get(host_uuid)
    return host is not None and not host.forced_down and host.uuid not in silent_hosts


def with_failures(reason: str, operation: Operation) -> str:
    return reason + "".join(f" Tried {each.node}: {each.reason}" for each in operation.failures)


def _roots_at_work(due: Task) -> list[str]:
    step, migration = due.operation.step, due.migration
    if migration and step not in DELETING:
        return [end.node_uuid for end in (migration.source, migration.destination) if end]
    return [due.server.node_uuid] if step is Step.SPAWN and due.server.node_uuid else []
