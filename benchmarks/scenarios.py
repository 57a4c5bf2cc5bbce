"""What is measured. A new case is a new row."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from .fleet import PINNED_FLAVORS, REQUESTED_FLAVORS, TRAIT_ODDS, ZONES

# A request for more would outlast the whole run.
MAX_INSTANCES_FOR_STOCK = 100
CALLS_TO_FILL_A_GROUP = 5


@dataclass(frozen=True)
class RequestShape:
    """A request, less its ids."""

    flavor: str
    zone: str | None = None
    trait: str | None = None
    instances: int = 1
    anti_affinity: bool = False
    # With members, every request joins the same group. With none, each has a new one.
    members: int = 0
    # Nova's conductor sends a group's members and their hosts. Ours sends only its UUID.
    lists_members: bool = True

    @property
    def listed_members(self) -> int:
        return self.members if self.lists_members else 0


@dataclass(frozen=True)
class Scenario:
    """A fleet, and the requests that are sent to it."""

    name: str
    about: str
    shapes: tuple[RequestShape, ...] = tuple(RequestShape(flavor) for flavor in REQUESTED_FLAVORS)
    fullness: float | None = None
    gpus: bool = False
    # Its hosts have NUMA cells and SR-IOV functions, which kilonova learns of through the bridge.
    nfv: bool = False
    # Stock always has two workers, so this counts kilonova's processes.
    schedulers: int = 1
    # kilonova's weight_classes, where they are not the default. Stock always has its default.
    weighers: str | None = None
    # Providers, hosts and aggregates are edited while the calls are made.
    changing: bool = False
    # A phase stops at this many placements per host, to leave room for the next.
    placements_per_host: float = 5
    under_load: bool = True
    most_in_flight: int | None = None
    # Measured for twice as long, at every concurrency, and beside tuned stock and the floor.
    headline: bool = False
    # The scenario that this one is compared with, in place of stock.
    baseline: str | None = None
    only_a_baseline: bool = False

    def fitted_to(self, hosts: int) -> "Scenario":
        """Leave a small fleet some hosts that a request, or its group, has not used."""
        shapes = (replace(s, members=min(s.members, hosts // 2)) for s in self.shapes)
        return replace(self, shapes=tuple(shapes)).at_most(hosts // 10)

    def at_most(self, instances: int) -> "Scenario":
        shapes = (replace(s, instances=min(s.instances, instances)) for s in self.shapes)
        return replace(self, shapes=tuple(shapes))

    @property
    def fleet(self) -> tuple[float | None, bool, bool]:
        """The arguments that generate its fleet, after the number of hosts."""
        return self.fullness, self.gpus, self.nfv

    @property
    def beside_stock(self) -> bool:
        return not (self.baseline or self.only_a_baseline)

    @property
    def preparation(self) -> tuple[RequestShape, ...]:
        """The calls that give a group its members, where the requests do not list them."""
        shape = self.shapes[0]
        if shape.lists_members or not shape.members:
            return ()
        filling = replace(shape, instances=shape.members // CALLS_TO_FILL_A_GROUP)
        return (filling,) * CALLS_TO_FILL_A_GROUP

    @property
    def instances(self) -> int:
        return max(shape.instances for shape in self.shapes)


def _joining(kind: str, about: str, lists_members: bool) -> tuple[Scenario, Scenario]:
    """Return the scenario of an empty group, and that of a large one."""
    shape = RequestShape("small", anti_affinity=True, lists_members=lists_members)
    empty = Scenario(
        f"empty-{kind}",
        f"each request joins an empty anti-affinity group, {about}",
        (shape,),
        placements_per_host=0.1,  # as each placement makes the large group larger
        most_in_flight=32,
    )
    large = replace(
        empty,
        name=f"large-{kind}",
        about="the same, with one group of 5,000 (at most half the hosts)",
        shapes=(replace(shape, members=5000),),
        baseline=empty.name,
    )
    return replace(empty, only_a_baseline=True), large


DEFAULT = Scenario("default", "three flavors", headline=True)

SCENARIOS = (
    DEFAULT,
    Scenario(
        "mixed",
        "each mix of three flavors, three zones or none, and three traits or none",
        tuple(
            RequestShape(flavor, zone, trait)
            for flavor in REQUESTED_FLAVORS
            for zone in (None, *ZONES)
            for trait in (None, *TRAIT_ODDS)
        ),
        placements_per_host=2,
    ),
    Scenario(
        "anti-affinity",
        "each request is a new group of three",
        tuple(
            RequestShape(flavor, instances=3, anti_affinity=True) for flavor in REQUESTED_FLAVORS
        ),
    ),
    Scenario(
        "many-instances",
        "one request for 1,000 instances (for stock 100; for both at most a tenth of the hosts)",
        (RequestShape("small", instances=1000),),
        placements_per_host=10,
        under_load=False,
    ),
    Scenario(
        "changing",
        "three flavors, with a write to a provider, host or aggregate for every 16 calls",
        changing=True,
        baseline=DEFAULT.name,
    ),
    *_joining("group", "as kilonova's conductor sends it", lists_members=False),
    *_joining("nova-group", "with its members listed, as Nova sends it", lists_members=True),
    Scenario(
        "two-schedulers", "three flavors, on 2 processes", schedulers=2, baseline=DEFAULT.name
    ),
    Scenario(
        "four-schedulers", "three flavors, on 4 processes", schedulers=4, baseline=DEFAULT.name
    ),
    Scenario(
        "keep-room",
        "three flavors, by FragmentationWeigher",
        weighers="FragmentationWeigher",
        baseline=DEFAULT.name,
    ),
    Scenario(
        "nested-gpu",
        "one VGPU from either of a host's two GPUs",
        (RequestShape("gpu"),),
        gpus=True,
        placements_per_host=2,
    ),
    Scenario("nearly-full", "a fleet that is 95% full", fullness=0.95, placements_per_host=0.5),
    Scenario(
        "pinned-sriov",
        "three pinned flavors, each with an SR-IOV port in the guest's NUMA cell",
        tuple(map(RequestShape, PINNED_FLAVORS)),
        nfv=True,
        placements_per_host=1,
    ),
)

# Each size has a fleet to itself, which leaves room for a longer run on the small ones.
GROWTH = replace(DEFAULT, placements_per_host=10)


def with_baselines(names: Collection[str]) -> list[Scenario]:
    """Return the scenarios of these names, and those that they are compared with."""
    baselines = {scenario.baseline for scenario in SCENARIOS if scenario.name in names}
    return [each for each in SCENARIOS if each.name in names or each.name in baselines]
