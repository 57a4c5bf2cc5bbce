"""Resolving a query's PCI requests, and adding its devices to a candidate.

A node tells of its devices in its topology, as ``DevicePool``s. A host may instead list
``PciPool``s, which sit in no known cell, and whose devices are counted as inventory alone. Devices
that Nova sends as request groups are found by the search, after ``with_own_devices``.
"""

import functools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...providers import FloatArray, Hosts, Mask
from ...providers.host import PciPool
from ...providers.index.index import Index
from ...providers.numa.aliases import resolved
from ...providers.numa.devices import DevicePool, DeviceRequest, serves
from ...providers.numa.fit import assignment
from ...providers.numa.topology import NumaGuest, PendingNumaClaim
from ...providers.provider import Provider
from ...providers.request.model import Candidate, ResourceGroup, ResourceRequest
from ...settings import Settings
from .query import Query

OWNER_NOVA = "OWNER_NOVA"
ONE_DEVICE = re.compile(r"[0-9a-f-]{36}-[0-9]+")  # how Nova names a device's request group


def requests_of(query: Query, settings: Settings) -> tuple[DeviceRequest, ...]:
    """Return the query's own requests, and then those that its flavor's aliases stand for."""
    if not (query.pci_requests or query.pci_aliases):
        return ()
    return resolved(
        query.pci_requests,
        query.pci_aliases,
        query.pci_policy,
        settings.pci.alias if query.pci_aliases else (),
        settings.filter_scheduler.pci_in_placement,
    )


def pool_sets(hosts: Hosts) -> list[tuple[PciPool, ...]]:
    """Return each distinct set of ``PciPool``s that a host has."""
    return hosts.once(
        "pci layouts",
        lambda: list({pools for p in hosts.profiles() if (pools := p.hypervisor.pci_pools)}),
    )


def assign_inventory(
    pools: Sequence[PciPool], guest: NumaGuest, free: Mapping[str, FloatArray]
) -> tuple[Mask, dict[str, FloatArray]]:
    """Serve a guest on hosts that have these pools. Return which can, and what each has left.

    As in Nova, each request in turn drains the pools that match it, the least tagged first.
    """
    left = dict(free)
    enough = np.ones(len(free[pools[0].resource_class]), np.bool_)
    for request in guest.devices:
        if request.in_placement:
            continue
        short = np.full(len(enough), float(request.count))
        may_be_anywhere = guest.floats or request.policy in ("legacy", "preferred")
        for pool in sorted(pools, key=lambda pool: len(pool.attributes)):
            kind = DevicePool(0, pool.attributes, resource_class=pool.resource_class)
            if may_be_anywhere and serves(kind, request):
                taken = np.clip(left[pool.resource_class], 0, short)
                left[pool.resource_class] = left[pool.resource_class] - taken
                short -= taken
        enough &= short == 0
    return enough, left


def with_devices(index: Index, candidate: Candidate, claim: PendingNumaClaim) -> Candidate | None:
    """Add a guest's devices to a candidate's allocations, or return None if its node lacks them."""
    forest, root_uuid = index.forest, candidate.root_uuid
    node, held = forest.providers[root_uuid], Counter(candidate.allocations.get(root_uuid, {}))
    topology, wanted = index.numa.left(index.rows[root_uuid]), Counter[str]()
    if topology and topology.pools:
        if (found := assignment(topology, claim.served_by(candidate.mappings).checked)) is None:
            return None
        for pool, count in zip(topology.pools, found.devices, strict=True):
            if pool.resource_class and count:
                wanted[pool.resource_class] += count
        if any(forest.free(node, name) < held[name] + wanted[name] for name in wanted):
            return None
    elif not all(request.in_placement for request in claim.guest.devices):
        host = index.host_of(root_uuid)
        if not (pools := host.hypervisor.pci_pools if host else ()):
            return None
        classes = (pool.resource_class for pool in pools)
        free = {name: np.array([forest.free(node, name) - held[name]], float) for name in classes}
        enough, left = assign_inventory(pools, claim.guest, free)
        if not enough[0]:
            return None
        wanted.update({name: int(free[name][0] - left[name][0]) for name in free})
    if not wanted:
        return candidate
    return replace(candidate, allocations={**candidate.allocations, root_uuid: dict(held + wanted)})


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
