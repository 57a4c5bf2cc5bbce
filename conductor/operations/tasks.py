"""A task as a state machine: one step that a server's own host does, such as a stop or a rebuild.

The server's record changes when the host reports that the step is done.
"""

from collections.abc import Collection
from dataclasses import dataclass

from ...objects import SerializedSpec
from ...objects.errors import Conflict, InvalidRequest
from ...objects.messages.servers import GuestState, Status, Task
from ...objects.primitives import Json
from ...providers import moves
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Operation, Server, Step
from ...store.servers import shelved_images
from ...store.servers.details import existing_server
from . import actions, rebuild, steps
from .actions import Requester
from .steps import DueStep, OperationLimits

_ACTIVE, _ERROR = "active", "error"
_STOPPED, _PAUSED, _SUSPENDED = GuestState.STOPPED, GuestState.PAUSED, GuestState.SUSPENDED


@dataclass(frozen=True, slots=True)
class _Rule:
    starts_from: Collection[str]  # values of Server.vm_state
    leaves: GuestState | None = None
    is_risky: bool = False  # if it fails, the guest may be neither as it was nor as it should be


_RULES = {
    Task.STOP: _Rule({_ACTIVE, _ERROR}, _STOPPED),
    Task.START: _Rule({_STOPPED}),
    Task.REBOOT: _Rule({_ACTIVE}, is_risky=True),
    Task.HARD_REBOOT: _Rule({_ACTIVE, _STOPPED, _PAUSED, _SUSPENDED, _ERROR}, is_risky=True),
    Task.PAUSE: _Rule({_ACTIVE}, _PAUSED),
    Task.UNPAUSE: _Rule({_PAUSED}),
    Task.SUSPEND: _Rule({_ACTIVE}, _SUSPENDED),
    Task.RESUME: _Rule({_SUSPENDED}),
    Task.REBUILD: _Rule({_ACTIVE, _STOPPED, _ERROR}, is_risky=True),
    Task.SHELVE: _Rule({_ACTIVE, _STOPPED, _PAUSED, _SUSPENDED}, GuestState.SHELVED, True),
}


@dataclass(frozen=True, slots=True)
class OpenTask:
    """Checks that a server's state and its host allow a task, and starts it."""

    limits: OperationLimits
    uuid: str
    server_uuid: str
    task: Task
    requester: Requester
    silent_hosts: Collection[str]
    agent_version: int  # the oldest service version whose agents take tasks
    image: Json | None = None  # a rebuild's, as a primitive
    name: str | None = None  # a rebuild's new name for the server

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.server_uuid])
        prefetch.actions.add(self.uuid)
        prefetch.every_agent = True

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        if unit.actions.get(self.uuid):
            return []  # the request has come twice
        server = existing_server(unit, self.server_uuid)
        self._check(unit, server)
        action = Task.REBOOT if self.task is Task.HARD_REBOOT else self.task  # as Nova names it
        actions.begin(unit, server.uuid, self.uuid, action, self.requester)
        steps.update_server(unit, server.uuid, name=self.name or server.name)
        if self.image:
            spec = SerializedSpec.from_json(server.request_spec).replace(image=self.image)
            rebuild.check_fits_claim(unit, server, spec)
            steps.update_server(unit, server.uuid, request_spec=spec.to_json())
        operation = steps.new_operation(unit, self.limits, server, self.uuid)
        return [steps.begin(unit, self.limits, operation, Step(self.task))]

    def _check(self, unit: UnitOfWork, server: Server) -> None:
        cannot = f"Cannot {self.task.verb} the server {server.uuid}"
        steps.check_idle(unit, server, cannot)
        if server.vm_state not in _RULES[self.task].starts_from:
            raise Conflict(f"{cannot} while it is in vm_state {server.vm_state}.")
        if (host := unit.hosts.get(server.host_uuid)) is None:
            raise Conflict(f"{cannot}: it is in {server.status}, on no host.")
        if not steps.is_reachable(unit, host.uuid, self.silent_hosts):
            raise Conflict(f"{cannot}: its host is down.")
        agent = unit.agents.get(host.uuid)
        if agent and agent.version and agent.version < self.agent_version:
            raise Conflict(
                f"{cannot}: the agent of its host is at service version {agent.version}, which is "
                "too old for that (compute RPC 1.2). Upgrade it first."
            )
        if self.task not in host.hypervisor.tasks:
            raise InvalidRequest(f"{cannot}: the driver of its host does not support that.")
        spec = SerializedSpec.from_json(server.request_spec).view()
        if obstacle := moves.in_task(self.task, spec):
            raise InvalidRequest(f"{cannot}: {obstacle.text}.")


@dataclass(frozen=True, slots=True)
class ServerTask:
    """The transitions of a task. Each method takes an event, and returns the steps now due."""

    unit: UnitOfWork
    limits: OperationLimits
    operation: Operation
    silent_hosts: Collection[str]

    def succeeded(self) -> list[DueStep]:
        unit, server = self.unit, self.unit.servers[self.operation.server_uuid]
        state = server.state if self._task is Task.REBUILD else _RULES[self._task].leaves
        if state is GuestState.SHELVED:
            steps.close(unit, server.uuid, Status.ACTIVE)
            shelved_images.add(unit, server)
        unit.operations.delete(server.uuid)
        steps.update_server(unit, server.uuid, status=Status.ACTIVE, state=state, fault=None)
        actions.end(unit, server.uuid)
        return []

    def failed(self, reason: str) -> list[DueStep]:
        # An earlier try, whose result was lost, may have changed the guest.
        is_repeated = self.operation.epoch > self.operation.step_epoch
        return self._give_up(reason, is_error=_RULES[self._task].is_risky or is_repeated)

    def expired(self) -> list[DueStep]:
        """Handle an expired lease: repeat the step, or give up on a host that is down or slow."""
        unit, operation = self.unit, self.operation
        host_uuid, _ = steps.target_of(unit, operation)
        # The host may have done the step or not, so the guest's state is no longer known.
        if not steps.is_reachable(unit, host_uuid, self.silent_hosts):
            return self._give_up("The host went down.", is_error=True)
        if unit.now >= operation.deadline:
            return self._give_up("The host did not finish in time.", is_error=True)
        return [steps.repeat(unit, self.limits, operation)]

    def _give_up(self, reason: str, *, is_error: bool) -> list[DueStep]:
        """End the task as a failure. The server keeps its host and its claim."""
        unit, uuid = self.unit, self.operation.server_uuid
        node = steps.save(unit, self.operation).node
        unit.operations.delete(uuid)
        actions.fail(unit, uuid, reason)
        if is_error:
            fault = f"Could not {self._task.verb} the server. Tried {node}: {reason}"
            steps.update_server(unit, uuid, status=Status.ERROR, state=None, fault=fault)
        return []

    @property
    def _task(self) -> Task:
        return Task(self.operation.step)
