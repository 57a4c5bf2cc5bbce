"""The soft policies of server groups."""

from ...providers import FloatArray, Hosts
from ...providers.server_group import SOFT_AFFINITY, SOFT_ANTI_AFFINITY
from ..request.query import Query
from .base import Weigher


class ServerGroupSoftAffinityWeigher(Weigher):
    """Prefer the hosts with the most of the group's servers."""

    option = "soft_affinity_weight_multiplier"

    def applies(self, query: Query) -> bool:
        return query.group is not None and query.group.policy == SOFT_AFFINITY

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        assert query.neighbours
        return hosts.per_host(query.neighbours.members)


class ServerGroupSoftAntiAffinityWeigher(Weigher):
    """Prefer the hosts with the fewest of the group's servers."""

    option = "soft_anti_affinity_weight_multiplier"

    def applies(self, query: Query) -> bool:
        return query.group is not None and query.group.policy == SOFT_ANTI_AFFINITY

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        assert query.neighbours
        return -hosts.per_host(query.neighbours.members)
