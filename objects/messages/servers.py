"""What kilonova's own services tell each other about a server. RPC versions govern these."""

import enum
from dataclasses import dataclass


class Status(enum.StrEnum):
    BUILD = "BUILD"
    ACTIVE = "ACTIVE"
    ERROR = "ERROR"
    DELETED = "DELETED"
    # Service version 1 cannot read these, so nothing moves while it runs.
    RESIZE = "RESIZE"
    VERIFY_RESIZE = "VERIFY_RESIZE"
    REVERT_RESIZE = "REVERT_RESIZE"
    MIGRATING = "MIGRATING"
    REBUILD = "REBUILD"  # it is being evacuated


MOVING = frozenset(Status) - {Status.BUILD, Status.ACTIVE, Status.ERROR, Status.DELETED}


class MoveKind(enum.StrEnum):
    """The values are Nova's types of migration."""

    RESIZE = "resize"
    COLD = "migration"
    LIVE = "live-migration"
    EVACUATION = "evacuation"


COLD_MOVES = frozenset({MoveKind.RESIZE, MoveKind.COLD})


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
    """One move, as both of its hosts are told of it."""

    uuid: str
    kind: MoveKind
    source: str  # host names
    destination: str

    @property
    def in_place(self) -> bool:
        return self.source == self.destination


@dataclass(frozen=True, slots=True)
class MigrationInfo:
    uuid: str
    server_uuid: str
    kind: MoveKind
    status: str  # Nova's word for it
    source: str
    destination: str | None = None
    fault: str | None = None  # why it failed, or is being undone


@dataclass(frozen=True, slots=True)
class ServerInfo:
    uuid: str
    name: str
    status: Status
    host: str | None = None
    node: str | None = None
    fault: str | None = None  # why it is in ERROR
    busy: bool = False  # a step is under way, which waiting to be confirmed is not


@dataclass(frozen=True, slots=True)
class Attempt:
    """Names one step of one operation. An agent hands it back with the result."""

    server_uuid: str
    operation: str
    epoch: int
