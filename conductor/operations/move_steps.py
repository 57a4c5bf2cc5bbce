"""A move as a state machine.

    schedule -> prepare -> send -> receive -> (wait) -> release    when all goes well
    clear -> schedule                                              to try another host
    clear -> restore                                               to go back to the source

``prepare``, ``receive`` and ``clear`` run on the destination, and ``send``, ``release`` and
``restore`` on the source. An evacuation has no ``send``. Only a resize or a cold migration has
``wait``, which lasts until it is confirmed or reverted.
"""

import uuid
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ...objects.messages.servers import COLD_MOVES, MoveKind, Status
from ...objects.primitives import with_flavor
from ...store.allocations import ledger
from ...store.engine.unit_of_work import UnitOfWork
from ...store.records import Failure, Migration, MoveEnd, Operation, Server, Step
from . import actions, move_claims, steps
from .actions import Requester
from .steps import DueStep, OperationLimits

CONFIRM, REVERT = "confirmResize", "revertResize"

# Nova's status of a migration at each step, which differs by the kind of move.
_COLD_STATUSES = {
    Step.SCHEDULE: "pre-migrating",
    Step.PREPARE: "pre-migrating",
    Step.SEND: "migrating",
    Step.RECEIVE: "post-migrating",
    Step.RELEASE: "confirming",
}
_STATUSES = {
    MoveKind.RESIZE: _COLD_STATUSES,
    MoveKind.COLD: _COLD_STATUSES,
    MoveKind.LIVE: {Step.SCHEDULE: "accepted", Step.PREPARE: "preparing", Step.SEND: "running"},
    MoveKind.EVACUATION: {Step.SCHEDULE: "accepted", Step.PREPARE: "pre-migrating"},
}
_NOT_STARTED = "The guest did not start on its new host."
_FINAL_STATUSES = {MoveKind.LIVE: "completed", MoveKind.EVACUATION: "done"}


class Move:
    """The transitions of a move. Each method takes an event, and returns the steps now due."""

    def __init__(
        self,
        unit: UnitOfWork,
        limits: OperationLimits,
        operation: Operation,
        silent_hosts: Collection[str] = (),
    ) -> None:
        self._unit = unit
        self._limits = limits
        self._operation = operation
        self._silent_hosts = silent_hosts
        self._uuid = operation.server_uuid

    def start(self, step: Step) -> list[DueStep]:
        """Begin a step, and set the migration's status to match."""
        migration = self._migration
        # All tries to find a working host share one deadline. Each later step has its own.
        if migration.disturbed or migration.fault or step is Step.RELEASE:
            deadline = self._unit.now + self._limits.timeout
            self._operation = replace(self._operation, deadline=deadline)
        if migration.fault is None:
            self._update_migration(status=_STATUSES[migration.kind].get(step, migration.status))
        if step is Step.RECEIVE:
            self._update_migration(may_run_there=True)
        return [steps.begin(self._unit, self._limits, self._operation, step)]

    def succeeded(self) -> list[DueStep]:
        kind = self._migration.kind
        match self._operation.step:
            case Step.PREPARE if kind is MoveKind.EVACUATION:
                return self.start(Step.RECEIVE)
            case Step.PREPARE if not self._is_up(self._migration.source):
                return self._undo("The source host went down.")
            case Step.PREPARE:
                self._update_migration(disturbed=True)
                return self.start(Step.SEND)
            case Step.SEND if not self._is_up(self._migration.destination):
                return self._undo("The destination host went down.")
            case Step.SEND:
                self._arrive()
                return self.start(Step.RECEIVE)
            case Step.RECEIVE:
                self._arrive()
                return self._wait() if kind in COLD_MOVES else self._release()
            case Step.RELEASE:
                return self._complete()
            case Step.CLEAR:
                return self._cleared()
            case _:
                return self._end_at_source(Status.ACTIVE, None)

    def failed(self, reason: str) -> list[DueStep]:
        step = self._operation.step
        is_sent = self._migration.disturbed or self._migration.may_run_there
        if step is Step.RELEASE or (step is Step.CLEAR and is_sent):
            return []  # a guest may be left there, so it is tried again when its lease expires
        actions.fail_event(self._unit, self._uuid, reason)
        match step:
            case Step.CLEAR:
                return self._cleared()
            case Step.SEND:
                return self._undo(self._fault_naming_node("The guest could not be sent.", reason))
            case Step.RESTORE:
                return self.give_up_restoring(reason)
            case Step.RECEIVE if self._migration.disturbed:
                # The record names the destination, so that is where the claim has to stay.
                self._update_migration(fault=self._fault_naming_node(_NOT_STARTED, reason))
                return self._release()
            case _:
                return self._try_elsewhere(reason)

    def expired(self) -> list[DueStep]:
        """Handle an expired lease: repeat the step, or give up on a host that is down or slow."""
        unit, operation, step = self._unit, self._operation, self._operation.step
        late = unit.now >= operation.deadline
        host_uuid, _ = steps.target_of(unit, operation)
        gone = not steps.is_reachable(unit, host_uuid, self._silent_hosts)
        # No other host can restore a guest, so a source that is down is given until the deadline.
        if not late and (not gone or step in (Step.SCHEDULE, Step.RESTORE)):
            return [steps.repeat(unit, self._limits, operation)]
        if step is Step.WAIT:
            own = str(uuid.uuid5(uuid.UUID(operation.uuid), CONFIRM))
            return self.confirm(own, Requester("", self._server.project_id, self._server.user_id))
        if step is Step.SCHEDULE:
            return self.refused("The move timed out while it waited for the scheduler.")
        reason = "The host went down." if gone else f"The host did not finish its {step} in time."
        if step is Step.RELEASE:  # the agent removes its copy when it is back
            return self._complete()
        if step is Step.CLEAR and self._migration.may_run_there and not gone:
            self._return_to_source()  # but to start it there, or elsewhere, could make two copies
            return self.give_up_restoring("The new copy may still run, as it was not removed.")
        if step is Step.CLEAR:
            return self._cleared()
        actions.fail_event(unit, self._uuid, reason)
        # A cold move has left a whole copy at its source, which a live one has not.
        if step is Step.RECEIVE and self._migration.kind in COLD_MOVES:
            return self._undo(self._fault_naming_node(_NOT_STARTED, reason))
        return self.failed(reason)

    def refused(self, reason: str) -> list[DueStep]:
        """Give up on finding a destination, and leave the server on its source."""
        fault = steps.with_failures(reason, self._operation)
        actions.fail_event(self._unit, self._uuid, fault)
        self._update_migration(fault=fault)
        return self._go_back()

    def confirm(self, action_uuid: str, requester: Requester) -> list[DueStep]:
        actions.begin(self._unit, self._uuid, action_uuid, CONFIRM, requester)
        return self._release()

    def revert(self, action_uuid: str, requester: Requester) -> list[DueStep]:
        actions.begin(self._unit, self._uuid, action_uuid, REVERT, requester)
        steps.update_server(self._unit, self._uuid, status=Status.REVERT_RESIZE)
        self._update_migration(status="reverting")
        return self._clear()

    def give_up_restoring(self, reason: str) -> list[DueStep]:
        """End the move with the server in ERROR on its source, or on no host if that is gone."""
        fault = self._fault_naming_node("The guest could not be restored on its old host.", reason)
        self._update_migration(fault=" ".join(filter(None, (fault, self._migration.fault))))
        due = self._end_at_source(Status.ERROR, self._migration.fault)
        if self._is_source_removed():
            steps.close(self._unit, self._uuid, Status.ERROR, self._server.fault)
        return due

    def _arrive(self) -> None:
        """Record the server as being on the destination, with its new flavor."""
        migration = self._migration
        assert migration.destination is not None
        self._put_server(migration.destination, migration.new_flavor)
        steps.update_server(self._unit, self._uuid, state=migration.state_after)

    def _wait(self) -> list[DueStep]:
        unit, epoch = self._unit, self._operation.epoch + 1
        until = unit.now + self._limits.confirm_time
        waiting = replace(self._operation, step=Step.WAIT, epoch=epoch, step_epoch=epoch)
        unit.operations.put(replace(waiting, lease_until=until, deadline=until))
        steps.update_server(unit, self._uuid, status=Status.VERIFY_RESIZE, fault=None)
        self._update_migration(status="finished")
        actions.end(unit, self._uuid)
        return []

    def _release(self) -> list[DueStep]:
        return self.start(Step.RELEASE) if self._is_up(self._migration.source) else self._complete()

    def _complete(self) -> list[DueStep]:
        migration = self._migration
        move_claims.release_source(self._unit, migration)
        status = Status.ERROR if migration.fault else Status.ACTIVE
        return self._end(status, migration.fault, _FINAL_STATUSES.get(migration.kind, "confirmed"))

    def _try_elsewhere(self, reason: str) -> list[DueStep]:
        end = self._migration.destination
        assert end is not None
        failures = (*self._operation.failures, Failure(end.host, end.node, reason))
        self._operation = replace(self._operation, failures=failures)
        if self._unit.now >= self._operation.deadline:
            return self._undo("The move timed out.")
        if self._migration.requested_host or len(failures) >= self._limits.max_attempts:
            return self._undo(f"The move failed on every host that it may try ({len(failures)}).")
        return self._clear()

    def _undo(self, reason: str) -> list[DueStep]:
        """Record why the move failed, and start to take the server back to its source."""
        self._update_migration(fault=steps.with_failures(reason, self._operation))
        return self._clear()

    def _clear(self) -> list[DueStep]:
        return (
            self.start(Step.CLEAR) if self._is_up(self._migration.destination) else self._cleared()
        )

    def _cleared(self) -> list[DueStep]:
        """Once the destination is clear, go back to the source or schedule again."""
        if self._migration.fault or self._migration.disturbed:
            return self._go_back()
        ledger.release(self._unit, self._uuid)
        self._update_migration(destination=None, pooled={}, may_run_there=False)
        return self.start(Step.SCHEDULE)

    def _go_back(self) -> list[DueStep]:
        """Put the server back on its source, and restore a guest that was stopped there."""
        migration = self._migration
        self._return_to_source()
        if self._is_source_removed():
            return self.give_up_restoring("The host has been removed.")
        if migration.disturbed or migration.source_stopped:
            return self.start(Step.RESTORE)
        return self._end_at_source(migration.status_before, self._server.fault)

    def _return_to_source(self) -> None:
        """Give the server its old claim, host and flavor."""
        migration = self._migration
        move_claims.hand_back(self._unit, migration)
        self._update_migration(pooled={})
        self._put_server(migration.source, migration.old_flavor)

    def _is_source_removed(self) -> bool:
        return self._unit.providers.get(self._migration.source.node_uuid) is None

    def _end_at_source(self, status: Status, fault: str | None) -> list[DueStep]:
        return self._end(status, fault, "reverted")

    def _end(self, status: Status, fault: str | None, migration_status: str) -> list[DueStep]:
        unit, failure = self._unit, self._migration.fault
        unit.operations.delete(self._uuid)
        steps.update_server(unit, self._uuid, status=status, fault=fault)
        self._update_migration(status="error" if failure else migration_status)
        if failure:
            actions.fail_after_cleanup(unit, self._uuid, failure)
        else:
            actions.end(unit, self._uuid)
        return []

    def _put_server(self, end: MoveEnd, flavor: str) -> None:
        spec = with_flavor(self._server.request_spec, flavor)
        where = {"host_uuid": end.host_uuid, "node_uuid": end.node_uuid}
        steps.update_server(self._unit, self._uuid, request_spec=spec, **where)

    def _fault_naming_node(self, problem: str, reason: str) -> str:
        """Word a fault as a build's is worded, so that only admins are shown the part on hosts."""
        _, node_uuid = steps.target_of(self._unit, self._operation)
        node = self._unit.providers.get(node_uuid)
        return f"{problem} Tried {node.name if node else 'its host'}: {reason}"

    def _update_migration(self, **fields: Any) -> None:
        self._unit.migrations.put(replace(self._migration, updated_at=self._unit.now, **fields))

    def _is_up(self, end: MoveEnd | None) -> bool:
        host_uuid = end.host_uuid if end else None
        return steps.is_reachable(self._unit, host_uuid, self._silent_hosts)

    @property
    def _migration(self) -> Migration:
        return self._unit.migrations[self._operation.uuid]

    @property
    def _server(self) -> Server:
        return self._unit.servers[self._uuid]
