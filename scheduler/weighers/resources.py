"""Spread servers to where the most is free, or with a negative multiplier, pack them."""

from ...providers import Figures, Hosts
from ..query import Query
from .base import Weigher


class RAMWeigher(Weigher):
    floor = 0.0

    def multiplier(self, hosts: Hosts) -> float:
        return self.options.ram_weight_multiplier

    def weigh(self, hosts: Hosts, query: Query) -> Figures:
        return hosts.total("MEMORY_MB") - hosts.reserved("MEMORY_MB") - hosts.used("MEMORY_MB")


class CPUWeigher(Weigher):
    """Unlike the other two, Nova counts the allocation ratio here."""

    floor = 0.0

    def multiplier(self, hosts: Hosts) -> float:
        return self.options.cpu_weight_multiplier

    def weigh(self, hosts: Hosts, query: Query) -> Figures:
        return hosts.oversold("VCPU") - hosts.reserved("VCPU") - hosts.used("VCPU")


class DiskWeigher(Weigher):
    floor = 0.0

    def multiplier(self, hosts: Hosts) -> float:
        return self.options.disk_weight_multiplier

    def weigh(self, hosts: Hosts, query: Query) -> Figures:
        return hosts.total("DISK_GB") - hosts.reserved("DISK_GB") - hosts.used("DISK_GB")
