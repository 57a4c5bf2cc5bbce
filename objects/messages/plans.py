"""The requests and results of rebalancing, rolling maintenance and the survival check.

The names of the results' fields are the JSON keys of the routes and commands.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .diagnostics import DrainPlan, FleetMap, MovedBy, PlannedMove, UnmovableServer

MAX_MOVES = 20_000

Goal: TypeAlias = Literal["consolidate", "spread", "make-room"]
DomainKind: TypeAlias = Literal["host", "aggregate", "zone"]


@dataclass(frozen=True)
class RebalanceOptions:
    """What a rebalance is to achieve, and within which limits."""

    goal: Goal
    count: int | None = None  # the slots to gain, or None for as many as it can
    zone: str | None = None
    aggregate: str | None = None
    max_moves: int = MAX_MOVES
    allow_cold: bool = False  # a running server may be stopped to be moved
    maps: bool = False


@dataclass(frozen=True)
class Balance:
    """How servers lie on the hosts of a rebalance, which are those that are enabled and up."""

    hosts_in_use: int
    empty_hosts: int
    fullest: float  # the highest share of its CPUs, memory or disk that a host has in use
    slots: int | None = None  # how many more of the flavor fit, when making room


@dataclass(frozen=True)
class RebalancePlan:
    """The moves of a rebalance, and what they change."""

    goal: Goal
    moves: Sequence[PlannedMove]  # in the order in which to make them
    stuck: Sequence[UnmovableServer]  # those that were wanted elsewhere, but may not move
    before: Balance
    after: Balance
    emptied: Sequence[str]
    moved_by: MovedBy
    map_before: FleetMap | None = None
    map_after: FleetMap | None = None


@dataclass(frozen=True, kw_only=True)
class MappedDrainPlan(DrainPlan):
    """A drain plan, with the fleet as it is and as the moves would leave it."""

    map_before: FleetMap
    map_after: FleetMap


@dataclass(frozen=True)
class Wave:
    """Hosts that can be empty at the same time, and the moves that empty them."""

    hosts: Sequence[str]
    moves: Sequence[PlannedMove]


@dataclass(frozen=True)
class RollingPlan:
    """The waves in which some hosts can be emptied, each enabled again before the next."""

    hosts: Sequence[str]  # all that were asked about
    waves: Sequence[Wave]
    blocked: Sequence[str]  # the hosts that cannot be emptied, even alone
    stuck: Sequence[UnmovableServer]  # the servers that block them
    moved_by: MovedBy


@dataclass(frozen=True)
class Loss:
    """A host, aggregate or zone whose loss would strand servers."""

    kind: DomainKind
    name: str
    servers: int
    stranded_count: int
    stranded: Sequence[UnmovableServer]  # all of them, until an answer has named its limit


@dataclass(frozen=True)
class Survival:
    """Whether every server could be evacuated after the loss of any one failure domain."""

    survives: bool
    checked: dict[DomainKind, int]  # how many of each kind were tried
    losses: Sequence[Loss]  # within each kind, the worst first
