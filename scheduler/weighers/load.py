"""How busy a host is, and how its last builds went."""

from ...providers import FloatArray, Hosts
from ..request.query import Query
from .base import Weigher


class IoOpsWeigher(Weigher):
    option = "io_ops_weight_multiplier"
    floor = 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.io_ops


class NumInstancesWeigher(Weigher):
    option = "num_instances_weight_multiplier"

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.instances


class BuildFailureWeigher(Weigher):
    """The option is positive, and failures count against a host."""

    option = "build_failure_weight_multiplier"

    def multiplier(self, hosts: Hosts) -> FloatArray | float:
        return -super().multiplier(hosts) if hosts.index.has_seen_failures else 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.failed_builds
