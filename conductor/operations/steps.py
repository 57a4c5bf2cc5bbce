"""What all operations share: starting, repeating and ending steps.

A step may be lost, or done twice. Its lease covers the first case: when the lease expires, any
conductor repeats the step. Its epoch covers the second: the epoch rises at each step and each
repeat, so that work from an earlier one can be recognised and ignored.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ...objects.errors import Conflict
from ...objects.messages.servers import Attempt, Status, Task
from ...providers.provider import Allocations
from ...settings import Settings
from ...store.allocations import ledger
from ...store.engine.unit_of_work import UnitOfWork
from ...store.records import Migration, Operation, Server, Step
from . import actions

CONFIRM_SECONDS = 24 * 3600.0
AT_SOURCE = frozenset({Step.SEND, Step.RELEASE, Step.RESTORE})
AT_DESTINATION = frozenset({Step.PREPARE, Step.RECEIVE, Step.CLEAR})
DELETING = frozenset({Step.DISCARD, Step.DESTROY})
TASKS = frozenset(map(Step, Task))


@dataclass(frozen=True, slots=True)
class DueStep:
    """An operation's next step, with all that is needed to carry it out."""

    operation: Operation
    server: Server
    host: str = ""  # the name of the host that is to do the step
    node: str = ""
    allocations: Allocations | None = None  # the guest's allocations on that host
    migration: Migration | None = None


@dataclass(frozen=True, slots=True)
class OperationLimits:
    """How long an operation and its steps may take, in seconds, and how many hosts it may try."""

    lease_time: float
    timeout: float
    max_attempts: int
    confirm_time: float = CONFIRM_SECONDS  # after this, a resize confirms itself

    @classmethod
    def of(cls, settings: Settings) -> "OperationLimits":
        conductor = settings.conductor
        return cls(
            conductor.lease_time,
            conductor.build_timeout,
            settings.scheduler.max_attempts,
            conductor.confirm_time,
        )


def new_operation(
    unit: UnitOfWork, limits: OperationLimits, server: Server, uuid: str
) -> Operation:
    """Return an operation that has not begun its first step, and is not yet stored."""
    return Operation(server.uuid, uuid, Step.SCHEDULE, 0, 0, unit.now, unit.now + limits.timeout)


def check_idle(unit: UnitOfWork, server: Server, cannot: str) -> None:
    """Raise ``Conflict`` if the server has an operation. ``cannot`` begins the message."""
    if running := unit.operations.get(server.uuid):
        if running.step in DELETING:
            raise Conflict(f"{cannot} while it is being deleted.")
        if running.step in TASKS or server.is_shelved:
            raise Conflict(f"{cannot} until its {running.step} step has ended.")
        raise Conflict(f"{cannot} while it is in {server.status}.")


def if_current(unit: UnitOfWork, known: Operation) -> Operation | None:
    """Return the stored operation, unless it has moved on or been taken over since ``known``."""
    stored = unit.operations.get(known.server_uuid)
    return stored if stored and (stored.uuid, stored.epoch) == (known.uuid, known.epoch) else None


def awaiting_result(unit: UnitOfWork, attempt: Attempt, host_uuid: str) -> Operation | None:
    """Return the operation, if it still waits for this host to do this step.

    A result from before a takeover counts, as long as it is for the same step.
    """
    operation = unit.operations.get(attempt.server_uuid)
    if (
        operation
        and operation.uuid == attempt.operation
        and operation.step_epoch <= attempt.epoch <= operation.epoch
        and target_of(unit, operation)[0] == host_uuid
    ):
        return operation
    return None


def is_displaced(unit: UnitOfWork, host_uuid: str, holder: str | None) -> bool:
    """Return whether another agent than this holder has taken a host over."""
    agent = unit.agents.get(host_uuid)
    return bool(holder and agent and agent.holder not in (None, holder))


def target_of(unit: UnitOfWork, operation: Operation) -> tuple[str | None, str | None]:
    """Return the UUIDs of the host that is to do the current step, and of its node."""
    server, step = unit.servers[operation.server_uuid], operation.step
    migration = unit.migrations.get(operation.uuid)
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


def begin(unit: UnitOfWork, limits: OperationLimits, operation: Operation, step: Step) -> DueStep:
    """Move an operation to a new step, with a new epoch and lease, and record the step's event."""
    epoch, until = operation.epoch + 1, unit.now + limits.lease_time
    operation = replace(operation, step=step, epoch=epoch, step_epoch=epoch, lease_until=until)
    due = save(unit, operation)
    actions.start_event(unit, operation.server_uuid, step, due.host or None)
    actions.set_busy(unit, operation.server_uuid, _busy_roots(due))
    return due


def repeat(unit: UnitOfWork, limits: OperationLimits, operation: Operation) -> DueStep:
    """Issue the current step again, with a new epoch and lease."""
    until = unit.now + limits.lease_time
    return save(unit, replace(operation, epoch=operation.epoch + 1, lease_until=until))


def save(unit: UnitOfWork, operation: Operation) -> DueStep:
    """Store an operation, and return its current step with all that is needed to carry it out."""
    unit.operations.put(operation)
    host_uuid, node_uuid = target_of(unit, operation)
    host, node = unit.hosts.get(host_uuid), unit.providers.get(node_uuid)
    migration = unit.migrations.get(operation.uuid)
    leaving = migration and operation.step in (Step.SEND, Step.RELEASE)
    consumer = unit.consumers.get(operation.uuid if leaving else operation.server_uuid)
    allocations = consumer.allocations if consumer else None
    if migration and not leaving:
        allocations = ledger.overlaid(allocations or {}, migration.pooled)
    return DueStep(
        operation,
        unit.servers[operation.server_uuid],
        host.name if host else "",
        node.name if node else "",
        allocations,
        migration,
    )


def close(unit: UnitOfWork, server_uuid: str, status: Status, fault: str | None = None) -> None:
    """End a server's operation, and leave the server with no host and no claim."""
    ledger.release(unit, server_uuid)
    unit.operations.delete(server_uuid)
    update_server(unit, server_uuid, launched_at=unit.servers[server_uuid].launch_time)
    update_server(unit, server_uuid, status=status, fault=fault, host_uuid=None, node_uuid=None)


def update_server(unit: UnitOfWork, server_uuid: str, **fields: Any) -> None:
    unit.servers.put(replace(unit.servers[server_uuid], updated_at=unit.now, **fields))


def is_reachable(unit: UnitOfWork, host_uuid: str | None, silent_hosts: Collection[str]) -> bool:
    """Return whether a host exists, is not forced down, and still sends heartbeats."""
    host = unit.hosts.get(host_uuid)
    return host is not None and not host.forced_down and host.uuid not in silent_hosts


def with_failures(reason: str, operation: Operation) -> str:
    """Add to a reason each host that was tried, and what went wrong there."""
    return reason + "".join(f" Tried {each.node}: {each.reason}" for each in operation.failures)


def _busy_roots(due: DueStep) -> list[str]:
    """Return the root providers in whose ``io_ops`` a step counts."""
    step, migration = due.operation.step, due.migration
    if migration and step not in DELETING:
        return [end.node_uuid for end in (migration.source, migration.destination) if end]
    return (
        [due.server.node_uuid]
        if step in (Step.SPAWN, Step.REBUILD) and due.server.node_uuid
        else []
    )
