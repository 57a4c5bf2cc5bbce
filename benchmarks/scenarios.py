"""What is measured. A new case is a new row."""

from dataclasses import dataclass, replace

from .fleet import PINNED_FLAVORS, REQUESTED_FLAVORS, TRAIT_ODDS, ZONES

# A request for more would outlast the whole run.
MAX_INSTANCES_FOR_STOCK = 100


@dataclass(frozen=True)
class RequestShape:
    """A request, less its ids."""

    flavor: str
    zone: str | None = None
    trait: str | None = None
    instances: int = 1
    anti_affinity: bool = False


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
    # Claims are kept, so a phase stops at this many placements per host and leaves room.
    placements_per_host: float = 2
    under_load: bool = True
    # Measured for twice as long, at every concurrency asked for, and beside the floor.
    headline: bool = False

    def at_most(self, instances: int) -> "Scenario":
        shapes = (replace(s, instances=min(s.instances, instances)) for s in self.shapes)
        return replace(self, shapes=tuple(shapes))

    @property
    def fleet(self) -> tuple[float | None, bool, bool]:
        """The arguments that generate its fleet, after the number of hosts."""
        return self.fullness, self.gpus, self.nfv

    @property
    def instances(self) -> int:
        return max(shape.instances for shape in self.shapes)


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
        placements_per_host=1,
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
        placements_per_host=4,
        under_load=False,
    ),
    Scenario("two-schedulers", "three flavors, on two processes", schedulers=2),
    Scenario(
        "keep-room", "three flavors, by FragmentationWeigher", weighers="FragmentationWeigher"
    ),
    Scenario(
        "nested-gpu", "one VGPU from either of a host's two GPUs", (RequestShape("gpu"),), gpus=True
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
