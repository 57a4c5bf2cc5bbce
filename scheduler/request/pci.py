"""Resolving a query's PCI requests, and turning them into allocations.

A PCI pool's devices are inventory on its node, and are claimed like any other resource. Devices
that Nova sends as request groups are found by the search instead, after ``with_own_devices``.
"""

import functools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.spec_view import PciRequestView
from ...providers import FloatArray, Hosts, Mask
from ...providers.host import PciPool
from ...providers.index.index import Index
from ...providers.names import standard_classes
from ...providers.provider import Provider
from ...providers.request.model import Candidate, ResourceGroup, ResourceRequest
from ...settings import Settings
from ...settings.sections.scheduling import PciAlias
from .query import Query

OWNER_NOVA = "OWNER_NOVA"
ONE_DEVICE = re.compile(r"[0-9a-f-]{36}-[0-9]+")  # how Nova names a device's request group

_Spec = tuple[tuple[str, str | None], ...]
_PLACEMENT_KEYS = ("resource_class", "traits")
# A pool with one of these goes only to a request that names it.
_SCARCE = (("dev_type", "type-pf"), ("dev_type", "vdpa"), ("remote_managed", "true"))


def requests_of(query: Query, settings: Settings) -> tuple[PciRequestView, ...]:
    """Return the query's own requests, and those that its flavor's aliases stand for."""
    by_class = settings.filter_scheduler.pci_in_placement
    requests = list(query.pci_requests)
    for name, count in query.pci_aliases:
        specs = tuple(_spec_of(alias) for alias in settings.pci.alias if alias.name == name)
        if not specs:
            raise InvalidRequest(
                f"pci_passthrough:alias names {name[:64]!r}, which no [pci] alias defines."
            )
        requests.append(PciRequestView(count, specs, name, None, None))
    return tuple(
        replace(request, specs=tuple(_in_force(spec, by_class) for spec in request.specs))
        for request in requests
        if request.count
    )


def pool_sets(hosts: Hosts) -> list[tuple[PciPool, ...]]:
    """Return each distinct set of PCI pools that a host has."""
    return hosts.once(
        "pci layouts",
        lambda: list({pools for p in hosts.profiles() if (pools := p.hypervisor.pci_pools)}),
    )


def assign_devices(
    pools: Sequence[PciPool], requests: Sequence[PciRequestView], free: Mapping[str, FloatArray]
) -> tuple[Mask, dict[str, FloatArray]]:
    """Serve requests on hosts that have these pools. Return which can, and what each has left.

    As in Nova, each request in turn drains the pools that match it, the least tagged first.
    """
    left = dict(free)
    enough = np.ones(len(free[pools[0].resource_class]), np.bool_)
    for request in requests:
        short = np.full(len(enough), float(request.count))
        for pool in sorted(pools, key=lambda pool: len(pool.attributes)):
            if _serves(pool, request):
                taken = np.clip(left[pool.resource_class], 0, short)
                left[pool.resource_class] = left[pool.resource_class] - taken
                short -= taken
        enough &= short == 0
    return enough, left


def with_devices(
    index: Index, candidate: Candidate, requests: Sequence[PciRequestView]
) -> Candidate | None:
    """Add the devices to a candidate's allocations, or return None if its node lacks them."""
    if not requests:
        return candidate
    forest, root_uuid = index.forest, candidate.root_uuid
    host = index.host_of(root_uuid)
    if not (pools := host.hypervisor.pci_pools if host else ()):
        return None
    node, held = forest.providers[root_uuid], Counter(candidate.allocations.get(root_uuid, {}))
    classes = (pool.resource_class for pool in pools)
    free = {name: np.array([forest.free(node, name) - held[name]], float) for name in classes}
    enough, left = assign_devices(pools, requests, free)
    if not enough[0]:
        return None
    held += Counter({name: int(free[name][0] - left[name][0]) for name in free})
    return replace(candidate, allocations={**candidate.allocations, root_uuid: dict(held)})


def _serves(pool: PciPool, request: PciRequestView) -> bool:
    """Say whether a pool's devices match one of a request's specs."""
    has = {(key, value.lower()) for key, value in pool.attributes}
    unasked = has.intersection(_SCARCE).difference(*request.specs)
    has.add(("resource_class", pool.resource_class.lower()))
    keys = {key for key, _ in has}
    return not unasked and any(
        all(key not in keys if value is None else (key, value) in has for key, value in spec)
        for spec in request.specs
    )


def _spec_of(alias: PciAlias) -> _Spec:
    fields = alias.model_dump(exclude_none=True, exclude={"name", "numa_policy", "capability_type"})
    return tuple(("dev_type" if k == "device_type" else k, str(v)) for k, v in fields.items())


def _in_force(spec: _Spec, by_class: bool) -> _Spec:
    """Keep the keys that select a pool, with their values in lower case."""
    fields = dict(spec)
    if by_class and fields.get("traits"):
        raise NoValidHost("The request needs PCI devices by trait, which kilonova does not place.")
    name = fields.get("resource_class")
    for key in _PLACEMENT_KEYS:
        fields.pop(key, None)
    if name and (by_class or "vendor_id" not in fields):
        name = re.sub("[^0-9A-Z]+", "_", name.upper())
        is_whole = name in standard_classes() or name.startswith("CUSTOM_")
        fields["resource_class"] = name if is_whole else f"CUSTOM_{name}"
    return tuple((key, value and value.lower()) for key, value in fields.items())


def with_own_devices(request: ResourceRequest, node: Provider) -> ResourceRequest:
    """Confine a flavor's PCI devices to Nova's providers, on a node that marks them.

    A nova-compute that gives the trait to its node gives it to its devices as well.
    """
    return _confined(request) if OWNER_NOVA in node.traits else request


@functools.lru_cache(maxsize=1024)
def _confined(request: ResourceRequest) -> ResourceRequest:
    def confine(group: ResourceGroup) -> ResourceGroup:
        if not ONE_DEVICE.fullmatch(group.suffix):
            return group
        required = (*group.traits.required, frozenset([OWNER_NOVA]))
        return replace(group, traits=replace(group.traits, required=required))

    return replace(request, groups=tuple(map(confine, request.groups)))
