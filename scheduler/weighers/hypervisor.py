"""Weighers for a host's hypervisor version, PCI devices and cell."""

import numpy as np

from ...providers import FloatArray, Hosts, Mask
from ..request.pci import pool_sets
from ..request.query import Query
from .base import Weigher

_MAX_DEVICES = 99  # Nova tells no greater numbers apart


class HypervisorVersionWeigher(Weigher):
    """Prefer the newest hypervisors."""

    option = "hypervisor_version_weight_multiplier"
    follows_usage = False

    def multiplier(self, hosts: Hosts) -> FloatArray | float:
        versions = hosts.once("versions", lambda: {p.hypervisor.version for p in hosts.profiles()})
        return super().multiplier(hosts) if len(versions) > 1 else 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.figures(lambda host: host.hypervisor.version, HypervisorVersionWeigher)


class PCIWeigher(Weigher):
    """Prefer the fewest free devices, which leaves hosts with many to those who need them."""

    option = "pci_weight_multiplier"

    def multiplier(self, hosts: Hosts) -> FloatArray | float:
        has_devices = pool_sets(hosts) or hosts.index.numa.has_pools.any()
        return super().multiplier(hosts) if has_devices else 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        free = np.zeros(len(hosts))
        for name in {pool.resource_class for pools in pool_sets(hosts) for pool in pools}:
            free += hosts.free(name) * _has_pool(hosts, name)
        numa = hosts.index.numa
        free = np.where(numa.has_pools[hosts.rows], numa.free_devices[hosts.rows], free)
        return -np.minimum(free, _MAX_DEVICES)


class CrossCellWeigher(Weigher):
    """Prefer the server's own cell, in a move that may leave it."""

    option = "cross_cell_move_weight_multiplier"
    follows_usage = False

    def applies(self, query: Query) -> bool:
        wanted = query.destination
        return bool(wanted and wanted.cell_uuid and wanted.allow_cross_cell_move)

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        assert query.destination is not None
        cell = query.destination.cell_uuid
        return hosts.figures(lambda host: host.cell_uuid == cell, (CrossCellWeigher, cell))


def _has_pool(hosts: Hosts, name: str) -> Mask:
    return hosts.where(
        lambda host: any(pool.resource_class == name for pool in host.hypervisor.pci_pools),
        (PCIWeigher, name),
    )
