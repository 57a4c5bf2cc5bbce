"""What kilonova's own services tell each other about a server. RPC versions govern these."""

import enum
from dataclasses import dataclass


class Status(enum.StrEnum):
    BUILD = "BUILD"
    ACTIVE = "ACTIVE"
    ERROR = "ERROR"
    DELETED = "DELETED"


@dataclass(frozen=True, slots=True)
class ServerInfo:
    uuid: str
    name: str
    status: Status
    host: str | None = None
    node: str | None = None
    fault: str | None = None  # why it is in ERROR
    busy: bool = False  # an operation on it is still open


@dataclass(frozen=True, slots=True)
class Attempt:
    """Names one step of one operation. An agent hands it back with the result."""

    server_uuid: str
    operation: str
    epoch: int
