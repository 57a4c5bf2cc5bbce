"""The results of the diagnostics: explain, capacity, drain and tree.

The names of their fields are the JSON keys of the routes and commands. A host with several nodes,
as a bare metal one is, counts once for each node.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .servers import MoveKind

HostState: TypeAlias = Literal["up", "disabled", "down"]  # down wins over disabled
MovedBy: TypeAlias = Literal["kilonova", "nova"]  # whose Compute API can make a plan's moves


@dataclass(frozen=True)
class FunnelStep:
    """How many hosts one filter removed."""

    code: str  # stable, for programs
    text: str  # finishes the sentence "A host was ruled out because ..."
    removed: int


@dataclass(frozen=True)
class Funnel:
    """How the filters narrowed down the hosts.

    A host counts only for the first filter that it fails, so the steps and ``left`` add up.
    """

    hosts: int
    steps: Sequence[FunnelStep]  # in the pipeline's order; omits a filter that removed none
    left: int


@dataclass(frozen=True)
class Score:
    """One weigher's part in a host's score."""

    weigher: str
    figure: float  # in the weigher's own unit
    scaled: float  # from 0 to 1, among the hosts that are left
    multiplier: float
    points: float


@dataclass(frozen=True)
class Winner:
    """The host that was chosen, and how it was scored."""

    host: str
    node: str
    score: float  # the sum of the points
    scores: Sequence[Score]


@dataclass(frozen=True)
class FailedFilter:
    """A filter that a node fails."""

    code: str
    text: str  # with the host's own figures


@dataclass(frozen=True)
class Verdict:
    """What the filters and weighers make of one node of the host that was asked about."""

    host: str
    node: str
    misses: Sequence[FailedFilter]  # every filter that it fails
    score: float | None = None  # if it fails none


@dataclass(frozen=True)
class Remedy:
    """A smallest change that would let some hosts take the request."""

    codes: Sequence[str]  # of the filters that those hosts fail
    text: str
    hosts: int
    examples: Sequence[str]  # a few of their names


@dataclass(frozen=True)
class RoomAdvice:
    """A few moves that would make room for a request which was refused."""

    slots: int  # how many more it needs
    moves: int


@dataclass(frozen=True)
class Explanation:
    """Where a request would be placed, or why it would be refused.

    The funnel is the first instance's or, in a refusal, that of the instance that found no host.
    """

    flavor: str | None
    count: int
    room_for: int  # how many of them found a host. Unless all do, none is placed
    funnel: Funnel
    winner: Winner | None = None  # the first instance's host
    hosts: Sequence[str] = ()  # each instance's host
    refusal: str | None = None
    remedies: Sequence[Remedy] = ()  # the smallest first
    verdicts: Sequence[Verdict] = ()
    make_room: RoomAdvice | None = None


@dataclass(frozen=True)
class ServerName:
    """A server's UUID and name."""

    uuid: str
    name: str | None  # None if it is another caller's instance


@dataclass(frozen=True)
class Decision:
    """A past ``select_destinations``, with what was true when it was answered."""

    at: float  # seconds since 1970
    request_id: str | None
    scheduler: str
    servers: Sequence[ServerName]  # in the order of ``explanation.hosts``
    explanation: Explanation


@dataclass(frozen=True)
class Decisions:
    """Some past decisions of the scheduler."""

    decisions: Sequence[Decision]  # the latest first


@dataclass(frozen=True)
class ResourceTotals:
    """The totals of one resource class in a scope."""

    total: int
    reserved: int
    capacity: int  # (total - reserved) * allocation_ratio, summed over the providers
    used: int
    free: int  # what can be claimed now
    stranded: int  # what is unclaimed, but only disabled or dead hosts can reach


@dataclass(frozen=True)
class Headroom:
    """How many more of one flavor fit, if nothing else is built."""

    flavor: str
    fits: int
    runs_out: str | None  # the resource class, or the filter's code, that stops the most hosts
    exact: bool = True  # False if the count depends on how ties between hosts break
    problem: str | None = None  # why no host would take it, however empty


@dataclass(frozen=True)
class Scope:
    """The capacity of the fleet, a zone or an aggregate.

    A sharing provider counts once in each scope that reaches it.
    """

    name: str
    hosts: int
    available: int  # enabled and up
    resources: Mapping[str, ResourceTotals]
    flavors: Sequence[Headroom]


@dataclass(frozen=True)
class Capacity:
    """The capacity of the fleet, and of each zone and aggregate."""

    fleet: Scope
    zones: Sequence[Scope]
    aggregates: Sequence[Scope]
    # The fleet's figures, if one flavor was asked about.
    fits: int | None = None
    runs_out: str | None = None


@dataclass(frozen=True)
class PlannedMove:
    """One move of a plan."""

    server: ServerName
    kind: MoveKind
    source: str
    destination: str


@dataclass(frozen=True)
class UnmovableServer:
    """A server that a plan cannot move, and the reason."""

    server: ServerName
    source: str
    code: str
    reason: str


@dataclass(frozen=True)
class DrainPlan:
    """The moves that would empty some hosts, and the servers that cannot be moved."""

    hosts: Sequence[str]
    moves: Sequence[PlannedMove]  # in the order in which to make them
    stuck: Sequence[UnmovableServer]
    moved_by: MovedBy = "kilonova"


@dataclass(frozen=True)
class InventoryUsage:
    """A provider's inventory of one resource class, and how much of it is used."""

    total: int
    reserved: int
    allocation_ratio: float
    min_unit: int
    max_unit: int
    step_size: int
    capacity: int
    used: int


@dataclass(frozen=True)
class TreeProvider:
    """One provider of a tree."""

    uuid: str
    name: str
    parent_uuid: str | None
    inventories: Mapping[str, InventoryUsage]
    traits: Sequence[str]
    aggregates: Sequence[str]  # names, or UUIDs for those that only Placement knows


@dataclass(frozen=True)
class TreePages:
    """A NUMA cell's memory pages of one size."""

    size_kb: int
    total: int
    free: int


@dataclass(frozen=True)
class TreeCell:
    """A node's NUMA cell. Guests that are on their way to it are counted as there."""

    id: int
    socket: int | None
    memory_mb: int
    memory_used: int
    shared_cpus: int
    shared_used: int  # which the allocation ratio may let pass shared_cpus
    dedicated_free: int
    threads: int  # of its largest core
    pages: Sequence[TreePages]


@dataclass(frozen=True)
class TreeDevices:
    """A node's pool of PCI devices."""

    attributes: Mapping[str, str]  # vendor_id, product_id, dev_type, and tags
    cell: int | None
    free: int
    total: int | None  # nova-compute reports only those that are free
    resource_class: str | None


@dataclass(frozen=True)
class Tree:
    """A provider tree, with the host that reports it."""

    providers: Sequence[TreeProvider]  # the root first, and each parent before its children
    pools: Sequence[str]  # the names of the sharing providers that it reaches
    servers: int
    # A tree that no agent reports, such as shared storage, has none of these.
    host: str | None = None
    zone: str | None = None
    state: HostState | None = None
    disabled_reason: str | None = None
    cells: Sequence[TreeCell] = ()
    devices: Sequence[TreeDevices] = ()


@dataclass(frozen=True)
class Trees:
    """One page of trees. A host's are followed by those of the sharing providers it reaches."""

    trees: Sequence[Tree]
    marker: str | None = None  # if there are more, ask again with this


@dataclass(frozen=True)
class FleetMap:
    """The use of every node, as columns in order of name.

    Sharing providers are not counted.
    """

    hosts: Sequence[str]
    nodes: Sequence[str]
    zones: Sequence[str]
    states: Sequence[HostState]
    servers: Sequence[int]
    used: Mapping[str, Sequence[int]]  # for VCPU, MEMORY_MB and DISK_GB
    capacity: Mapping[str, Sequence[int]]
