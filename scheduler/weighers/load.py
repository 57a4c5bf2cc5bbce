"""How busy a host is, and how its last builds went."""

from ...providers import FloatArray, Hosts
from ..request.query import Query
from .base import Weigher


class IoOpsWeigher(Weigher):
    """Weigh hosts by their builds and moves under way. A negative multiplier avoids busy ones."""

    option = "io_ops_weight_multiplier"
    floor = 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.io_ops


class NumInstancesWeigher(Weigher):
    """Weigh hosts by their number of servers. A positive multiplier packs them."""

    option = "num_instances_weight_multiplier"

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.instances


class BuildFailureWeigher(Weigher):
    """Avoid hosts whose last builds failed. The option is positive, and is negated here."""

    option = "build_failure_weight_multiplier"

    def multiplier(self, hosts: Hosts) -> FloatArray | float:
        return -super().multiplier(hosts) if hosts.index.has_seen_failures else 0.0

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        return hosts.failed_builds
