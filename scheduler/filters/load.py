"""Limits on how many servers a host has, and on how many it is building or moving."""

from ...providers import FloatArray, Hosts, Mask
from ..request.query import Query
from .base import Filter, Reason
from .overrides import per_aggregate


class NumInstancesFilter(Filter):
    """Hosts with fewer servers than ``max_instances_per_host``."""

    reason = Reason("host.instances", "the host has reached max_instances_per_host")
    follows_usage = True

    def limit(self, hosts: Hosts) -> FloatArray | float:
        return self.options.max_instances_per_host

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.instances < self.limit(hosts)

    def miss(self, host: Hosts, query: Query) -> str:
        return f"it has {host.instances[0]:.0f} servers, and max_instances_per_host allows no more"


class AggregateNumInstancesFilter(NumInstancesFilter):
    """A NumInstancesFilter whose limit an aggregate may set for its hosts."""

    def limit(self, hosts: Hosts) -> FloatArray | float:
        default = self.options.max_instances_per_host
        return per_aggregate(hosts, "max_instances_per_host", default, int)


class IoOpsFilter(Filter):
    """Hosts with fewer builds and moves under way than ``max_io_ops_per_host``."""

    reason = Reason("host.io_ops", "the host has reached max_io_ops_per_host")
    follows_usage = True

    def limit(self, hosts: Hosts) -> FloatArray | float:
        return self.options.max_io_ops_per_host

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.io_ops < self.limit(hosts)

    def miss(self, host: Hosts, query: Query) -> str:
        busy = f"{host.io_ops[0]:.0f} builds and moves"
        return f"it has {busy} under way, and max_io_ops_per_host allows no more"


class AggregateIoOpsFilter(IoOpsFilter):
    """An IoOpsFilter whose limit an aggregate may set for its hosts."""

    def limit(self, hosts: Hosts) -> FloatArray | float:
        return per_aggregate(hosts, "max_io_ops_per_host", self.options.max_io_ops_per_host, int)
