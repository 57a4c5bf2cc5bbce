"""What kilonova's services tell each other about a server. Each change needs a new RPC version."""

import base64
import enum
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


class Status(enum.StrEnum):
    """A server's status, as Nova's API names it."""

    BUILD = "BUILD"
    ACTIVE = "ACTIVE"
    ERROR = "ERROR"
    DELETED = "DELETED"
    # Service version 1 cannot read these, so moves are refused while it runs.
    RESIZE = "RESIZE"
    VERIFY_RESIZE = "VERIFY_RESIZE"
    REVERT_RESIZE = "REVERT_RESIZE"
    MIGRATING = "MIGRATING"
    REBUILD = "REBUILD"  # it is being evacuated


MOVING = frozenset(Status) - {Status.BUILD, Status.ACTIVE, Status.ERROR, Status.DELETED}


class GuestState(enum.StrEnum):
    """How a guest that does not run was left. The values are Nova's ``vm_state``.

    It is kept apart from ``Status``, so that service version 2 can still read every server.
    """

    STOPPED = "stopped"
    PAUSED = "paused"
    SUSPENDED = "suspended"
    SHELVED = "shelved_offloaded"  # it is on no host, and holds no claim


@dataclass(frozen=True, slots=True)
class ServerDetails:
    """What a server's owner says about it. Scheduling reads none of this."""

    description: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    hostname: str | None = None
    key_name: str | None = None
    user_data: str | None = None  # in Base64
    access_ipv4: str = ""
    access_ipv6: str = ""
    disk_config: str = "MANUAL"
    locked_by: str | None = None  # "owner" or "admin"
    locked_reason: str | None = None


class MoveKind(enum.StrEnum):
    """A kind of move. The values are Nova's types of migration."""

    RESIZE = "resize"
    COLD = "migration"
    LIVE = "live-migration"
    EVACUATION = "evacuation"


COLD_MOVES = frozenset({MoveKind.RESIZE, MoveKind.COLD})


# The moves that a guest which does not run may make. One that runs may make any.
MOVES_FROM = {
    GuestState.STOPPED: COLD_MOVES | {MoveKind.EVACUATION},
    GuestState.PAUSED: frozenset({MoveKind.LIVE, MoveKind.EVACUATION}),
    GuestState.SUSPENDED: frozenset({MoveKind.EVACUATION}),
    GuestState.SHELVED: frozenset(),
}


class Task(enum.StrEnum):
    """What a host can be asked to do to one of its guests. ``ComputeDriver.run_task`` says more."""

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

    @property
    def verb(self) -> str:
        return self.replace("_", " ")

    @classmethod
    def to_leave(cls, state: GuestState | None) -> "Task | None":
        """Return the task that puts a guest back in its state, once it was moved or rebuilt."""
        return (
            {GuestState.STOPPED: cls.STOP, GuestState.PAUSED: cls.PAUSE}[state] if state else None
        )


class Stage(enum.StrEnum):
    """The steps of a move that agents do. ``ComputeDriver`` says what each means."""

    PREPARE = "prepare"
    SEND = "send"
    RECEIVE = "receive"
    RELEASE = "release"
    CLEAR = "clear"
    RESTORE = "restore"


@dataclass(frozen=True, slots=True)
class Route:
    """A move's UUID, kind and two hosts, as both agents are told them."""

    uuid: str
    kind: MoveKind
    source: str  # host names
    destination: str

    @property
    def in_place(self) -> bool:
        """Whether the server stays on its host, as it may in a resize."""
        return self.source == self.destination


@dataclass(frozen=True, slots=True)
class OldCopy:
    """The guest that an evacuation has left on its source, as that host's driver is told of it."""

    name: str
    node: str
    request_spec: dict[str, Any]
    allocations: Mapping[str, Mapping[str, int]]


@dataclass(frozen=True, slots=True)
class MigrationInfo:
    """The state of a migration, as the conductor reports it."""

    uuid: str
    server_uuid: str
    kind: MoveKind
    status: str  # as Nova's API names it
    source: str
    destination: str | None = None
    fault: str | None = None  # why it failed, or is being undone


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """The state of a server, as the conductor reports it."""

    uuid: str
    name: str
    status: Status
    host: str | None = None
    node: str | None = None
    fault: str | None = None  # why it is in ERROR
    busy: bool = False  # a step is under way; waiting to be confirmed does not count
    state: GuestState | None = None


def reservation_id_of(first_uuid: str) -> str:
    """Return the id that the servers of one request share, from the UUID of the first."""
    return "r-" + base64.b32encode(uuid.UUID(first_uuid).bytes[-5:]).decode().lower()


@dataclass(frozen=True, slots=True)
class Attempt:
    """Names one step of one operation. An agent hands it back with the result."""

    server_uuid: str
    operation: str
    epoch: int
