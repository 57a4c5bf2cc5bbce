"""The records that only the store defines. Providers, usages and hosts are in ``providers``."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..objects.messages.servers import GuestState, MoveKind, Status
from ..providers.provider import Allocations, Resources
from ..providers.request.model import Candidate

UNKNOWN_OWNER = "00000000-0000-0000-0000-000000000000"  # a project or user that nobody named
INSTANCE, MIGRATION = "INSTANCE", "MIGRATION"  # types of consumer
_VM_STATES = {
    Status.BUILD: "building",
    Status.ERROR: "error",
    Status.DELETED: "deleted",
    Status.VERIFY_RESIZE: "resized",
}


@dataclass(frozen=True, slots=True)
class Consumer:
    """A holder of allocations: one of our servers or migrations, or another caller's instance."""

    uuid: str
    project_id: str
    user_id: str
    group_uuid: str | None = None
    generation: int = 0
    # The request that last claimed for it, and that request's answer, to repeat if asked again.
    # A migration of ours has its server's UUID as the key.
    claim_key: str | None = None
    choices: tuple[Candidate, ...] = ()
    type: str | None = INSTANCE
    allocations: Allocations = field(default_factory=dict)

    @property
    def instance_uuid(self) -> str:
        """The instance that it holds for: itself, or the server of one of our migrations."""
        return (self.claim_key if self.type == MIGRATION else None) or self.uuid


@dataclass(frozen=True, slots=True)
class InstanceLocation:
    """The hosts on which Nova has one of its instances. Once it moves, its claim does not tell."""

    uuid: str
    cell_uuid: str
    hosts: frozenset[str]  # its own, and both ends of a move that is under way
    vacated: frozenset[str] = frozenset()  # those it was evacuated from, where a claim lingers


@dataclass(frozen=True, slots=True)
class Agent:
    """The compute agent that reports for a host."""

    host_uuid: str
    uuid: str | None = None  # None until one registers
    simulation: Mapping[str, Any] | None = None  # the fleet file's entry, for a simulated host
    version: int | None = None  # its service version
    host_ip: str | None = None
    booted_at: float | None = None
    holder: str | None = None  # tells it from another agent that has the same ``uuid``


@dataclass(frozen=True, slots=True)
class Server:
    """A server that kilonova's conductor builds, moves and deletes."""

    uuid: str
    name: str
    project_id: str
    user_id: str
    status: Status
    # A RequestSpec as JSON, with only the constraints that outlast one operation.
    request_spec: str
    created_at: float
    updated_at: float
    host_uuid: str | None = None
    node_uuid: str | None = None
    fault: str | None = None
    state: GuestState | None = None  # None for a guest that runs
    reservation_id: str | None = None  # shared by the servers of one request
    launch_index: int | None = None  # its place in that request
    launched_at: float | None = None
    address: str | None = None  # the IPv4 address that a simulated host gave it

    @property
    def is_shelved(self) -> bool:
        return self.state is GuestState.SHELVED

    @property
    def vm_state(self) -> str:
        """Nova's word for the state that it is in, or was in before the present operation."""
        return vm_state_of(self.status, self.state)

    @property
    def launch_time(self) -> float | None:
        """When it first ran. If that is not on record, a built server has its time of creation."""
        is_built = self.host_uuid is not None and self.status is not Status.BUILD
        return self.launched_at or (self.created_at if is_built else None)


def vm_state_of(status: Status, state: GuestState | None) -> str:
    """Return ``Server.vm_state``, given the two fields that it depends on."""
    return _VM_STATES.get(status) or state or "active"


class Step(enum.StrEnum):
    """The steps that a build, a move, a task or a delete goes through."""

    SCHEDULE = "schedule"
    SPAWN = "spawn"
    DESTROY = "destroy"
    # Service version 1 cannot read the steps below, so no server moves while it runs.
    PREPARE = "prepare"
    SEND = "send"
    RECEIVE = "receive"
    WAIT = "wait"  # to be confirmed or reverted
    RELEASE = "release"
    CLEAR = "clear"
    RESTORE = "restore"
    DISCARD = "discard"  # a delete's destroy on the other host of a move
    # Tasks and unshelves. Service version 2 cannot read them, so none starts while it runs.
    STOP = "stop"
    START = "start"
    REBOOT = "reboot"
    HARD_REBOOT = "hard_reboot"
    PAUSE = "pause"
    UNPAUSE = "unpause"
    SUSPEND = "suspend"
    RESUME = "resume"
    REBUILD = "rebuild"
    SHELVE = "shelve"
    DROP_COPY = "drop_copy"  # before an unshelve's spawn


@dataclass(frozen=True, slots=True)
class Failure:
    """A host that a build or a move was tried on, and what went wrong there."""

    host: str
    node: str
    reason: str


@dataclass(frozen=True, slots=True)
class Operation:
    """The next step for one server. Whoever finds the lease expired may repeat that step."""

    server_uuid: str
    uuid: str  # shared by the servers of one request; a move's is its migration's
    step: Step
    epoch: int  # raised at each step and each takeover, which fences off the previous holder
    step_epoch: int  # the epoch at which this step began: a result from before it is stale
    lease_until: float
    deadline: float
    forced_hosts: tuple[str, ...] = ()
    alternates: tuple[Candidate, ...] = ()
    failures: tuple[Failure, ...] = ()


@dataclass(frozen=True, slots=True)
class MoveEnd:
    """The source or the destination of a move. It keeps the names, as it may outlive the host."""

    host_uuid: str
    host: str
    node_uuid: str
    node: str


@dataclass(frozen=True, slots=True)
class Migration:
    """One move of a server, with the inputs that apply to this move only."""

    uuid: str
    server_uuid: str
    kind: MoveKind
    status: str  # Nova's migration status
    project_id: str  # who asked
    user_id: str
    created_at: float
    updated_at: float
    source: MoveEnd
    old_flavor: str  # a primitive, as JSON
    new_flavor: str
    status_before: Status
    requested_host: str | None = None
    may_stay: bool = False  # the source host may also be the destination
    destination: MoveEnd | None = None
    # What the server is to have on the sharing providers that it keeps, once the source is
    # released.
    pooled: Allocations = field(default_factory=dict)
    disturbed: bool = False  # the source has been told to send the guest, so may have stopped it
    fault: str | None = None
    state_after: GuestState | None = None  # how the guest is to be left on the destination
    source_stopped: bool | None = None  # an evacuation's source came back, and stopped its copy
    may_run_there: bool | None = None  # the destination has been told to run the guest


@dataclass(frozen=True, slots=True)
class Event:
    """One step of an action, as the Compute API shows it."""

    name: str
    host: str | None
    started_at: float
    finished_at: float | None = None
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class Action:
    """An entry in a server's history: one request, such as a create, and its events."""

    uuid: str
    server_uuid: str
    name: str
    request_id: str
    project_id: str
    user_id: str
    started_at: float
    updated_at: float
    open_for: str | None  # its server's UUID while it is open, and None once it has ended
    busy_roots: frozenset[str] = frozenset()  # the root providers whose io_ops count it
    events: tuple[Event, ...] = ()

    @property
    def failure(self) -> str | None:
        """Why its latest step failed. If the action has ended, this is why the action failed."""
        return self.events[-1].failure if self.events else None


@dataclass(frozen=True, slots=True)
class Overcommit:
    """How much of a provider's use is past its capacity because the capacity fell."""

    provider_uuid: str
    amounts: Resources
