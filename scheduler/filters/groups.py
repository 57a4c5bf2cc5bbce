"""The hard policies of server groups. The claim's transaction checks them again."""

from ...providers import Hosts, Mask
from ...providers.server_group import AFFINITY, ANTI_AFFINITY
from ..request.query import Query
from .base import Filter, Reason


class ServerGroupAntiAffinityFilter(Filter):
    """Hosts with fewer of the group's servers than it allows on one host."""

    reason = Reason("group.anti_affinity", "the host already has its share of the group's servers")
    follows_usage = True

    def applies(self, query: Query) -> bool:
        return query.group is not None and query.group.policy == ANTI_AFFINITY

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        assert query.neighbours and query.group
        return hosts.per_host(query.neighbours.members) < query.group.max_per_host


class ServerGroupAffinityFilter(Filter):
    """Hosts that have the group's other servers, or any host if there are none."""

    reason = Reason("group.affinity", "the group's servers are on another host")
    follows_usage = True

    def applies(self, query: Query) -> bool:
        return query.group is not None and query.group.policy == AFFINITY

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        assert query.neighbours
        members = query.neighbours.members
        return (hosts.per_host(members) > 0) | (not members)
