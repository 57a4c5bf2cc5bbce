"""The rows that only the store defines. Providers, usages and hosts are in ``providers``."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..objects.server import Status
from ..providers.inventory import Allocations
from ..providers.request import Candidate

UNKNOWN_OWNER = "00000000-0000-0000-0000-000000000000"  # a project or user that nobody named


@dataclass(frozen=True, slots=True)
class Consumer:
    """Whoever holds allocations: one of our servers, or another caller's instance."""

    uuid: str
    project_id: str
    user_id: str
    group_uuid: str | None = None
    generation: int = 0
    # The request that last claimed for it, and that request's answer, to repeat if asked again.
    claim_key: str | None = None
    choices: tuple[Candidate, ...] = ()
    type: str | None = "INSTANCE"
    allocations: Allocations = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Agent:
    """Which machine speaks for a host."""

    host_uuid: str
    uuid: str | None = None  # None until one registers
    simulation: Mapping[str, Any] | None = None  # the fleet file's entry, for a simulated host
    version: int | None = None  # its service version
    host_ip: str | None = None
    booted_at: float | None = None


@dataclass(frozen=True, slots=True)
class Server:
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


class Step(enum.StrEnum):
    SCHEDULE = "schedule"
    SPAWN = "spawn"
    DESTROY = "destroy"


@dataclass(frozen=True, slots=True)
class Failure:
    """A host that a build was tried on, and what went wrong there."""

    host: str
    node: str
    reason: str


@dataclass(frozen=True, slots=True)
class Operation:
    """The next step for one server. Whoever finds the lease expired may repeat that step."""

    server_uuid: str
    uuid: str  # shared by the servers of one request
    step: Step
    epoch: int  # raised at each step and each takeover, which fences off the previous holder
    step_epoch: int  # the epoch at which this step began: a result from before it is stale
    lease_until: float
    deadline: float
    forced_hosts: tuple[str, ...] = ()
    alternates: tuple[Candidate, ...] = ()
    failures: tuple[Failure, ...] = ()
