"""Forests and requests for the search's tests: written in a line or two, or drawn at random."""

from kilonova.providers import Inventory, Provider
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.index.index import Index
from kilonova.providers.provider import SHARING_TRAIT, Usage
from kilonova.providers.request.model import Constraints, ResourceGroup, ResourceRequest

CLASSES = ("VCPU", "DISK_GB", "VGPU")
TRAITS = ("CUSTOM_A", "CUSTOM_B", "CUSTOM_C")
AGGREGATES = ("east", "north", "west")


def provider(path, traits=(), aggregates=(), **totals):
    """A provider's UUID is its path in its tree, such as ``host/numa0/gpu``."""
    return Provider(
        path,
        path,
        root_uuid=path.partition("/")[0],
        parent_uuid=path.rpartition("/")[0] or None,
        inventories={n: t if isinstance(t, Inventory) else Inventory(t) for n, t in totals.items()},
        traits=frozenset(traits),
        aggregates=frozenset(aggregates),
    )


def sharing_provider(path, aggregates, **totals):
    return provider(path, [SHARING_TRAIT], aggregates, **totals)


def index_of(providers, usages=()):
    index = Index()
    index.apply(IndexDelta(0, providers={p.uuid: p for p in providers}, usages=usages))
    return index


def having(*names):
    return Constraints(tuple(frozenset([name]) for name in names))


def group(suffix="", traits=(), **resources):
    return ResourceGroup(str(suffix), tuple(resources.items()), having(*traits))


def random_index(random):
    paths = []
    for tree in range(random.randint(1, 4)):
        members = [f"t{tree}"]
        for child in range(random.choice([0, 0, 1, 2, 3, 4])):
            members.append(f"{random.choice(members)}/c{child}")
        paths += members
    sharing = random.choice([0, 0.2, 0.5])
    uniform = random.random() < 0.3  # like providers are what the search takes short cuts on
    providers = [
        provider(
            path,
            _some(random, TRAITS, 0.9 if uniform else 0.4)
            + _some(random, [SHARING_TRAIT], sharing),
            _some(random, AGGREGATES, 0.4),
            **{
                name: Inventory(2) if uniform else _random_inventory(random)
                for name in _some(random, CLASSES, 0.9 if uniform else 0.7)
            },
        )
        for path in paths
    ]
    usages = [
        Usage(p.uuid, {name: random.randint(1, 2) for name in _some(random, p.inventories, 0.2)})
        for p in providers
    ]
    return index_of(providers, usages)


def random_request(random, index):
    suffixes = [str(number) for number in range(random.choice([0, 1, 2, 2, 3, 4]))]
    subtrees = [
        frozenset(random.sample(suffixes, random.randint(1, len(suffixes))))
        for _ in range(random.choice([0, 0, 1, 2]) if suffixes else 0)
    ]
    if not suffixes or random.random() < 0.4:
        suffixes.insert(0, "")
    groups = [
        random_group(
            random,
            index,
            suffix,
            resourceless=suffix != suffixes[0]
            and any(suffix in subtree for subtree in subtrees)
            and random.random() < 0.3,
        )
        for suffix in suffixes
    ]
    root_traits = Constraints(
        having(*_some(random, TRAITS, 0.05)).required, frozenset(_some(random, TRAITS, 0.05))
    )
    return ResourceRequest(tuple(groups), random.random() < 0.4, tuple(subtrees), root_traits)


def random_group(random, index, suffix="", resourceless=False):
    names = [] if resourceless else random.sample(CLASSES, random.choice([1, 1, 2]))
    return ResourceGroup(
        suffix,
        tuple((name, random.choice([1, 1, 2, 2, 3])) for name in names),
        _random_constraints(random, TRAITS),
        _random_constraints(random, AGGREGATES),
        random.choice([*index.forest.providers, "unknown"]) if random.random() < 0.08 else None,
    )


def _random_inventory(random):
    total = random.randint(1, 6)
    if random.random() < 0.7:
        return Inventory(total)
    return Inventory(
        total,
        reserved=random.randint(0, 1),
        allocation_ratio=random.choice([1.0, 1.5]),
        min_unit=random.randint(1, 2),
        max_unit=random.randint(2, 4),
        step_size=random.randint(1, 2),
    )


def _random_constraints(random, names):
    required = [
        frozenset(random.sample(names, random.randint(1, 2)))
        for _ in range(random.choice([0, 0, 0, 0, 1, 1, 2]))
    ]
    return Constraints(tuple(required), frozenset(_some(random, names, 0.05)).difference(*required))


def _some(random, names, chance):
    return [name for name in names if random.random() < chance]
