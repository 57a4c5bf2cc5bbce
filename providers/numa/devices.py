"""A node's pools of PCI devices, and which of them serve a guest's requests.

Devices are counted, not named. The pools are narrowed and drained in nova-compute's order, so
that what is left is what it will report.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

DevicePolicy: TypeAlias = Literal["required", "legacy", "preferred", "socket"]
DeviceSpec: TypeAlias = tuple[tuple[str, str | None], ...]  # in lower case; None means absent

# A pool with one of these goes only to a request that names it.
_SCARCE = frozenset([("dev_type", "type-pf"), ("dev_type", "vdpa"), ("remote_managed", "true")])
_FUNCTIONS = ("type-vf", "type-pf", "vdpa")


@dataclass(frozen=True, slots=True)
class DevicePool:
    """A node's free PCI devices of one kind, in one place."""

    free: int
    attributes: tuple[tuple[str, str], ...]  # sorted: vendor_id, product_id, dev_type, and tags
    numa_node: int | None = None  # the id of the cell that they are wired to, if that is known
    # Nova's pci_in_placement gives a pool a provider of its own, which the search chooses.
    provider_uuid: str | None = None
    # A kilonova agent may count the devices as inventory of its node too, so they are claimed.
    resource_class: str | None = None


@dataclass(frozen=True, slots=True)
class DeviceRequest:
    """``count`` devices, each of which matches any one of ``specs``."""

    count: int
    specs: tuple[DeviceSpec, ...]
    policy: DevicePolicy = "legacy"  # how near to the guest's cells they must be
    name: str | None = None  # of the alias; a port's request has none
    in_placement: bool = False  # each device is also a request group
    providers: tuple[str, ...] = ()  # of each device, once the search has chosen them


@dataclass(frozen=True, slots=True)
class Locality:
    """The ids of a guest's cells on a node, and of all cells on the same sockets."""

    cells: frozenset[int]
    sockets: frozenset[int]


def take(
    pools: Sequence[DevicePool], requests: Iterable[DeviceRequest], near: Locality | None = None
) -> tuple[int, ...] | None:
    """Return how many devices the requests take from each pool, or None if they cannot be served.

    ``near`` is None for a guest without NUMA cells, to which every device is equally near.
    """
    free = [pool.free for pool in pools]
    for request in requests:
        if request.in_placement and all(pool.provider_uuid is None for pool in pools):
            continue  # the node's providers alone count these devices
        usable = _usable(pools, free, request, near)
        if sum(free[at] for at in usable) < request.count:
            return None
        if request.in_placement:
            by_provider = {pools[at].provider_uuid: at for at in usable}
            for uuid, count in Counter(request.providers).items():
                if uuid not in by_provider or free[by_provider[uuid]] < count:
                    return None
                free[by_provider[uuid]] -= count
            continue
        short = request.count
        for at in usable:
            taken = min(free[at], short)
            free[at] -= taken
            short -= taken
    return tuple(pool.free - left for pool, left in zip(pools, free, strict=True))


def without(pools: Sequence[DevicePool], taken: Sequence[int]) -> tuple[DevicePool, ...]:
    """Return the pools as they are once ``take``'s devices have gone."""
    return tuple(
        replace(pool, free=pool.free - count) if count else pool
        for pool, count in zip(pools, taken, strict=True)
    )


def gone_since(before: Sequence[DevicePool], after: Sequence[DevicePool]) -> tuple[DevicePool, ...]:
    """Return the devices that were free in one report and are not in the next."""
    left = {replace(pool, free=0): pool.free for pool in after}
    return without(before, [min(p.free, left.get(replace(p, free=0), 0)) for p in before])


def serves(pool: DevicePool, request: DeviceRequest) -> bool:
    """Say whether a pool's devices are of a kind that a request may have, wherever they are."""
    return all(_judge(pool.attributes, pool.resource_class, request.specs))


def _usable(
    pools: Sequence[DevicePool], free: Sequence[int], request: DeviceRequest, near: Locality | None
) -> list[int]:
    """Return the positions of the pools that may serve a request, in the order of draining."""
    verdicts = [_judge(pool.attributes, pool.resource_class, request.specs) for pool in pools]
    matching = [at for at, (matches, _) in enumerate(verdicts) if matches]
    matching.sort(key=lambda at: len(pools[at].attributes) + (pools[at].provider_uuid is not None))
    if near:
        matching = _near_enough({at: pools[at].numa_node for at in matching}, free, request, near)
    # Scarce devices are left out only now, as in Nova: near ones keep the search from widening.
    return [at for at in matching if verdicts[at][1]]


def _near_enough(
    places: Mapping[int, int | None], free: Sequence[int], request: DeviceRequest, near: Locality
) -> list[int]:
    """Return the nearest pools that have enough devices, going as far as the policy allows."""
    local = [at for at, cell in places.items() if cell in near.cells]
    if request.policy == "required" or sum(free[at] for at in local) >= request.count:
        return local
    if request.policy == "socket":
        return [at for at, cell in places.items() if cell in near.sockets]
    not_far = [at for at, cell in places.items() if cell is None or cell in near.cells]
    if request.policy == "legacy" or sum(free[at] for at in not_far) >= request.count:
        return not_far
    return not_far + [at for at in places if at not in not_far]


@functools.lru_cache(maxsize=4096)
def _judge(
    attributes: tuple[tuple[str, str], ...], resource_class: str | None, specs: Sequence[DeviceSpec]
) -> tuple[bool, bool]:
    """Say whether a pool matches one of the specs, and whether they name what is scarce in it."""
    has = {key: value.lower() for key, value in attributes}
    if has.get("dev_type") in _FUNCTIONS:
        has.setdefault("remote_managed", "false")

    def meets(key: str, wanted: str | None) -> bool:
        if key not in ("resource_class", "traits"):
            return has.get(key) == wanted
        if resource_class is None:  # Nova leaves these two to Placement
            return True
        if key == "resource_class":
            return resource_class.lower() == wanted
        return _traits(wanted or "") <= _traits(has.get("traits", ""))

    matches = any(all(meets(*pair) for pair in spec) for spec in specs)
    return matches, not _SCARCE.intersection(has.items()).difference(*specs)


def _traits(listed: str) -> set[str]:
    """Read a list of traits, in which a custom one may lack its prefix."""
    names = (name.strip().replace("-", "_").replace(" ", "_") for name in listed.split(","))
    return {name.removeprefix("custom_") for name in names if name}
