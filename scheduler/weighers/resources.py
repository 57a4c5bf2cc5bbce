"""Spread servers to where the most is free, or with a negative multiplier, pack them."""

from ...providers import FloatArray, Hosts
from ..request.query import Query
from .base import Weigher


class RAMWeigher(Weigher):
    """Prefer the most free memory."""

    option = "ram_weight_multiplier"
    floor = 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.idle("MEMORY_MB")


class CPUWeigher(Weigher):
    """Prefer the most free CPUs. As in Nova, the allocation ratio counts here and only here."""

    option = "cpu_weight_multiplier"
    floor = 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        idle = hosts.idle_oversold("VCPU")
        # Nova also counts pinned guests against the shared CPUs.
        return idle - hosts.used("PCPU") if "PCPU" in hosts.index.inventories else idle


class DiskWeigher(Weigher):
    """Prefer the most free disk."""

    option = "disk_weight_multiplier"
    floor = 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.idle("DISK_GB")
